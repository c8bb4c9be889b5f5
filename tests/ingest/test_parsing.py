import gzip
import json
from collections import Counter
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.events.codec import decode, encode
from gateway.ingest.parsing import inflate, split_batch
from gateway.ingest.refusal import Refusal
from tests.ingest.helpers import (
    admit,
    content_of,
    damaged_bodies,
    holding,
    holding_raw,
    refusal,
    stored,
)
from tests.support.events import sample

FACET_CONTENT_DEPTH = 4


@pytest.mark.parametrize(
    "content",
    [
        b"9" * 5000,
        b"[1e999, 0.1234567890123456789012345, -0.0, 18446744073709551616]",
        '"梨 груша 🍐"'.encode(),
        rb'"\ud83c\udf50 \u003a \\u0000 \\ud800"',
        b'"NaN, \\"Infinity\\""',
        b'"' + b"[" * 1000 + b'\\"' + b"{" * 1000 + b'"',
    ],
    ids=lambda content: repr(content[:16]),
)
@pytest.mark.parametrize("validation", ["repair", "strict"])
def test_valid_json_is_stored_as_the_bytes_received(content, validation):
    body = holding_raw(content)
    admitted = admit(body, validation=validation)
    assert (admitted.body, admitted.repairs) == (body, {})


@pytest.mark.parametrize(
    ("content", "expected", "repairs"),
    [
        (b"[NaN, Infinity, -Infinity]", [None] * 3, {"non_finite_number": 3}),
        (b'["NaN\\\\", NaN, "\\" NaN"]', ["NaN\\", None, '" NaN'], {"non_finite_number": 1}),
        (rb'{"a\u0000": "b\u0000"}', {"a\ufffd": "b\ufffd"}, {"nul": 2}),
        (b'"a\0b"', "a\ufffdb", {"nul": 1}),
        (rb'"\ud83c \uDF50 \ud83c\udf50"', "\ufffd \ufffd 🍐", {"lone_surrogate": 2}),
        (rb'"\ud83c\ud83c\udf50"', "\ufffd🍐", {"lone_surrogate": 1}),
        (b'"\xed\xa0\xbc!"', "\ufffd!", {"lone_surrogate": 1}),
        (b'"\xed\xa0\xbc\xed\xbd\x90"', "🍐", {"encoding": 1}),
        (b'{"a": 1, "a": 2}', {"a": 2}, {"duplicate_key": 1}),
    ],
)
def test_what_almost_is_json_is_mended_and_counted(content, expected, repairs):
    admitted = admit(holding_raw(content))
    assert content_of(decode(admitted.body)) == expected
    assert admitted.repairs == repairs


def test_the_nan_sample_gets_nulls():
    facets = stored(sample("nan")[0])["inputs"][0]["inputFacets"]
    assert facets["dataQualityMetrics"]["columnMetrics"] == {"kg": {"sum": None, "max": None}}


def test_a_repair_keeps_the_numbers_beside_it():
    numbers = b"1e999, 0.1234567890123456789012345, " + b"7" * 5000
    body = admit(holding_raw(b"[" + numbers + rb', NaN, "\ud800"]')).body
    kept = content_of(json.loads(body, parse_float=Decimal, parse_int=Decimal))
    assert kept == [*(Decimal(n.decode()) for n in numbers.split(b", ")), None, "\ufffd"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_other_unicode_encodings_become_utf8(encoding):
    event = holding("груша 🍐")
    admitted = admit(json.dumps(event, ensure_ascii=False).encode(encoding))
    assert (decode(admitted.body), admitted.repairs) == (event, {"encoding": 1})


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"", "empty"),
        (b" \r\n", "empty"),
        (b"hello", "not JSON"),
        (b'{"job": ', "truncated"),
        (b"{}\n{}", "trailing"),
        (holding_raw('"café"'.encode("latin-1")), "not valid UTF-8"),
        (holding_raw(b"[" + b"9" * 5000 + b",]"), "not JSON"),
        (gzip.compress(b"{}"), "Content-Encoding: gzip"),
        (b"[]", "/api/v1/lineage/batch"),
        (b"5", "must be an object"),
        (b"null", "must be an object"),
    ],
    ids=range(11),
)
def test_what_is_no_event_is_refused_with_the_cause(body, cause):
    refused = refusal(body)
    assert refused.status == 400
    assert cause in refused.detail


def _nested(depth):
    levels = depth - FACET_CONTENT_DEPTH
    return holding_raw(b'{"a":' * levels + b'"db://u:pw@h"' + b"}" * levels)


@pytest.mark.parametrize("validation", ["repair", "strict"])
def test_two_hundred_levels_are_taken(validation):
    assert admit(_nested(200), validation=validation).redactions == {"url_password": 1}


@pytest.mark.parametrize("depth", [201, 100_000])
def test_more_levels_are_refused(depth):
    refused = refusal(_nested(depth))
    assert (refused.status, refused.reason) == (400, "too_deep")
    assert "200" in refused.detail


def test_a_million_empty_containers_are_refused_before_they_fill_the_memory():
    refused = refusal(holding_raw(b"[" + b"{}," * 1_000_000 + b"{}]"))
    assert (refused.status, "objects and arrays" in refused.detail) == (413, True)


def test_a_batch_is_split_into_the_bytes_of_its_elements():
    body = b'[ {"a": 1e999}, null ,\n[1,2], ' + b"9" * 5000 + b"]"
    expected = [b'{"a": 1e999}', b"null", b"[1,2]", b"9" * 5000]
    assert split_batch(body, 4, Counter(), strict=True) == expected


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (b"[1,2,3]", 413, "server.max_batch_events (2)"),
        (b"{}", 400, "must be a JSON array"),
        (b"[{},", 400, "not JSON"),
        (b"[" * 100_000, 400, "nested"),
        (b"[NaN,2,3]", 413, "server.max_batch_events (2)"),
        (b"[{} {}]", 400, "comma is missing"),
        (b"[{},]", 400, "stray comma"),
        (b"[{}] x", 400, "trailing"),
        (b'[{"a": NaN}, {"b": "c}]', 400, "truncated"),
        (b"[[NaN" + b",[]" * 1_000_000 + b"]]", 413, "objects and arrays"),
        (gzip.compress(b"[]"), 400, "Content-Encoding: gzip"),
    ],
    ids=range(11),
)
def test_a_bad_batch_is_refused_whole(body, status, cause):
    with pytest.raises(Refusal) as raised:
        split_batch(body, 2, Counter(), strict=False)
    assert raised.value.status == status
    assert cause in raised.value.detail


def test_every_gzip_member_is_inflated_up_to_the_cap():
    body = gzip.compress(b"a" * 100_000) + gzip.compress(b"") + gzip.compress(b"b")
    assert inflate(body, 100_001) == b"a" * 100_000 + b"b"
    assert inflate(body, 100_000) is None


@pytest.mark.parametrize(
    "body",
    [b"", b"{}", gzip.compress(b"{}")[:-1], gzip.compress(b"{}") + b"x", gzip.compress(b"") * 2000],
    ids=["empty", "plain", "cut", "trailing", "endless"],
)
def test_broken_gzip_is_refused(body):
    with pytest.raises(Refusal, match="not the gzip"):
        inflate(body, 100)


_values = st.recursive(
    st.text('[]{},"\\ a') | st.integers(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text('[]{},"\\'), inner),
    max_leaves=8,
)


@given(st.lists(_values, max_size=4))
def test_an_element_that_is_not_json_moves_no_boundary(values):
    elements = [b"NaN", *(json.dumps(value).encode() for value in values)]
    body = b" [" + b" ,\n".join(elements) + b"]\r\n"
    assert split_batch(body, 5, Counter(), strict=True) == elements


@settings(max_examples=500)
@given(damaged_bodies, st.sampled_from(["repair", "strict"]))
def test_any_bytes_are_refused_or_can_be_delivered(body, validation):
    try:
        admitted = admit(body, validation=validation)
    except Refusal as refused:
        status = refused.status
    else:
        assert json.loads(encode(decode(admitted.body))) == json.loads(admitted.body)
        return
    assert status == 400


@pytest.mark.parametrize(
    ("first", "second", "is_same"),
    [
        (b'"a"', rb'"\u0061"', True),
        (b'{"x": [1.5, null], "y": {}}', b'{"y":{},"x":[1.5,null],"y":{}}', True),
        (b"1", b"true", False),
        (b"1", b'"1"', False),
        (b"0.10000000000000000001", b"0.10000000000000000002", False),
        (b"[1, 2]", b"[2, 1]", False),
        (b'{"x": {"y": 1}}', b'{"x": {"y": 2}}', False),
        (b'{"x": 1, "x": 2}', b'{"x": 2}', False),
    ],
)
def test_strict_refuses_a_repeated_key_only_if_its_values_differ(first, second, is_same):
    body = holding_raw(b'{"k": %b, "other": 0, "k": %b}' % (first, second))
    if is_same:
        assert stored(body, validation="strict") == json.loads(body)
    else:
        assert "same key twice, with different values" in refusal(body, validation="strict").detail
