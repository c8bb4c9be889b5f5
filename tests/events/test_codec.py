import json
import pickle
from decimal import Decimal

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from gateway.events.codec import LARGEST_CACHED_BODY, decode, decode_cached, encode


def exactly(body):
    return json.loads(body, parse_float=Decimal, parse_int=Decimal)


@given(
    st.from_regex(r"-?(0|[1-9][0-9]{0,30})(\.[0-9]{1,30})?([eE][+-]?[0-9]{1,3})?", fullmatch=True)
)
@example("1e999")
@example("1e-999")
@example("4.9e-324")
@example("9007199254740993.0")
@example("-9223372036854775809")
@example("9" * 10_000)
def test_any_number_keeps_its_value(number):
    body = b'{"n": [%s, 0.1]}' % number.encode()
    assert exactly(encode(decode(body))) == exactly(body)


@given(st.dictionaries(st.text(), st.text()), st.booleans())
def test_any_script_survives(value, escaped):
    assert json.loads(encode(decode(json.dumps(value, ensure_ascii=escaped).encode()))) == value


def test_ordinary_numbers_are_ordinary_values():
    assert decode(b'{"n": [1.10, 1.0E7, 0.0, 0.30000000000000004, 5]}') == {
        "n": [1.1, 1e7, 0.0, 0.1 + 0.2, 5]
    }


def test_exact_numbers_can_cross_to_another_process():
    assert encode(pickle.loads(pickle.dumps(decode(b'{"n":1e999}')))) == b'{"n":1e999}'


def test_a_huge_integer_does_not_let_nan_in():
    with pytest.raises(ValueError, match="NaN"):
        decode(b'{"n": [%s, NaN]}' % (b"9" * 5000))


def test_only_small_and_recent_decodings_are_kept():
    small, large = (encode({"text": "x" * size}) for size in (1, LARGEST_CACHED_BODY))
    first = decode_cached(small)
    assert decode_cached(small) is first
    assert decode_cached(large) == decode(large)
    assert decode_cached(large) is not decode_cached(large)
    for number in range(100):
        decode_cached(encode({"number": number}))
    assert decode_cached(small) is not first
