import pytest
import zstandard

from gateway.events import packing
from gateway.events.packing import pack, pack_quickly, unpack, unpack_or_empty
from gateway.events.verdicts import Damaged

BODY = b",".join(b'{"name": "column_%d"}' % (n * n) for n in range(60))


@pytest.mark.parametrize("packed", [pack(BODY), pack(BODY[:100]), pack_quickly(BODY)], ids=len)
def test_no_flipped_bit_alters_a_body(packed):
    body, whole = unpack(packed), 0
    for bit in range(8 * len(packed)):
        flipped = bytearray(packed)
        flipped[bit // 8] ^= 1 << bit % 8
        try:
            assert unpack(bytes(flipped)) == body
            whole += 1  # a frame has a few bits without meaning
        except Damaged:
            pass
    assert whole < len(packed)


@pytest.mark.parametrize(
    "packed",
    [
        b"",
        pack(BODY)[:-1],
        pack(BODY) + b"x",
        b"\x28\xb5\x2f\xfd\xc4\x00" + (1 << 60).to_bytes(8, "little") + pack(BODY)[7:],
    ],
    ids=["empty", "cut", "extended", "huge declared size"],
)
def test_a_frame_of_the_wrong_length_is_damaged(packed):
    with pytest.raises(Damaged):
        unpack(packed)
    assert unpack_or_empty(packed) == b""


def test_a_body_without_a_checksum_opens():
    assert unpack(zstandard.ZstdCompressor(level=1).compress(BODY)) == BODY


def test_a_body_over_the_trusted_size_opens(monkeypatch):
    monkeypatch.setattr(packing, "_LARGEST_TRUSTED_BYTES", 10)
    assert unpack(pack(BODY)) == BODY
