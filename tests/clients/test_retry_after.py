import time
from email.utils import formatdate

import pytest

from gateway.clients.replies import retry_after


@pytest.mark.parametrize(
    ("value", "seconds"),
    [
        ("7", 7),
        ("0.5", 0.5),
        ("9" * 400, 3600),
        ("Wed, 04 Mar 2026 10:01:30 GMT", 90),
        ("Wednesday, 04-Mar-26 10:01:30 GMT", 90),
        ("Wed Mar  4 10:01:30 2026", 90),
        ("Wed, 04 Mar 2026 09:00:00 GMT", 0),
        ("Wed, 04 Mar 2027 09:00:00 GMT", 3600),
        ("Wed, 04 Mar 99999999999 09:00:00 GMT", None),
        *((junk, None) for junk in ("", "-1", "nan", "inf", "soon", "²", ".")),
    ],
)
def test_seconds_or_a_date_on_the_servers_clock(value, seconds):
    assert retry_after({"Retry-After": value, "Date": "Wed, 04 Mar 2026 10:00:00 GMT"}) == seconds


def test_our_clock_serves_when_the_server_shows_none():
    assert 900 < retry_after({"Retry-After": formatdate(time.time() + 1000, usegmt=True)}) <= 1000
