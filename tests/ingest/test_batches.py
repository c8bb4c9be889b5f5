import pytest

from tests.ingest.helpers import as_bytes, holding, holding_raw

BATCH = "/api/v1/lineage/batch"
FIRST, LAST = holding("first"), holding("груша 🍐")


def around(odd):
    return b"[%b, %b, %b]" % (as_bytes(FIRST), holding_raw(odd), as_bytes(LAST))


@pytest.mark.parametrize(
    ("validation", "odd", "cause"),
    [
        ("repair", b'[NaN, "caf\xe9"]', "not valid UTF-8"),
        ("repair", b'"caf\xe9"', "not valid UTF-8"),
        ("repair", b"[" * 2000 + b"]" * 2000, "nested"),
        ("repair", b'{"a": oops}', "not JSON"),
        ("repair", b'"a\tb\\x"', "not JSON"),
        ("strict", rb'"\ud800"', "surrogate"),
        ("strict", b"NaN", "NaN"),
        ("strict", b'"a\0b"', "NUL"),
    ],
    ids=range(8),
)
async def test_an_odd_event_fails_alone(port, validation, odd, cause):
    p = await port(ingest={"validation": validation})
    status, answer = await p.post(around(odd), path=BATCH)
    [failure] = answer["failed_events"]
    assert (status, failure["index"], p.events) == (200, 1, [FIRST, LAST])
    assert cause in failure["reason"]


async def test_a_byte_order_mark_does_not_make_the_others_share_a_bad_byte(port):
    p = await port()
    await p.post(b"\xef\xbb\xbf" + around(b'"caf\xe9"'), path=BATCH)
    assert p.events == [FIRST, LAST]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
async def test_the_events_of_a_batch_are_repaired_in_any_unicode_encoding(port, encoding):
    p = await port()
    text = around(b'[NaN, "HALF"]').decode().replace("HALF", "\ud800")
    await p.post(text.encode(encoding, "surrogatepass"), path=BATCH)
    assert p.events == [FIRST, holding([None, "\ufffd"]), LAST]
    for repair in ("encoding", "non_finite_number", "lone_surrogate"):
        assert p.metric("repairs_total", reason=repair) == 1
