import json
import time
import unicodedata

import click
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.cli.options import moment, search_text
from gateway.cli.settings import listener_url
from gateway.cli.text import one_line, printable, span


@given(st.text(st.characters(max_codepoint=0x2100)))
def test_no_control_character_reaches_a_line_and_json_keeps_its_value(text):
    assert not [each for each in one_line(text) if unicodedata.category(each) == "Cc"]
    assert json.loads(printable(json.dumps(text, ensure_ascii=False))) == text


@pytest.mark.parametrize(
    ("text", "seconds"), [("90s", 90), ("2h", 7200), ("1h30m", 5400), ("1.5d", 129_600)]
)
def test_an_age_counts_back_from_now(text, seconds):
    before = time.time()
    assert before - seconds <= moment(text) <= time.time() - seconds


@pytest.mark.parametrize(
    "text", ["2026-03-04", "2026-03-04 00:00", "2026-03-04t00:00:00z", "2026-03-04T02:00+02:00"]
)
def test_a_time_is_utc_unless_it_says_otherwise(text):
    assert moment(text) == 1_772_582_400


@pytest.mark.parametrize("text", ["", "2", "2M", "-2h", "yesterday", "04/03/2026"])
def test_what_is_ambiguous_is_refused_with_examples(text):
    with pytest.raises(click.BadParameter, match="such as 90s"):
        moment(text)


def test_a_name_typed_under_an_ascii_locale_is_read_as_utf8():
    assert search_text("poiré".encode().decode("ascii", "surrogateescape")) == "poiré"
    with pytest.raises(click.BadParameter, match="UTF-8"):
        search_text("\udcff")


def test_spans_keep_two_units():
    assert [span(s) for s in (0.4, 61, 3600, 90_061)] == ["0s", "1m 1s", "1h", "1d 1h"]


def test_a_wildcard_host_means_loopback():
    assert listener_url("0.0.0.0", 1) == "http://127.0.0.1:1"
    assert listener_url("::", 1, "https") == "https://[::1]:1"
