"""An event as the topics hold it.

A reader ignores trailing fields that it does not know, so a record has the lowest version whose
readers do no harm by that: 1, or 2 if it is meant for some targets only.
"""

import zlib
from functools import lru_cache
from typing import Self

import msgspec
from msgspec import Struct

from gateway.buffer.kafka.records import MAGIC, Message, NewerFormat, UnverifiedMessage
from gateway.buffer.protocol import Record
from gateway.events.footprint import footprint_in
from gateway.events.model import Kind, Summary
from gateway.events.packing import pack, unpack_or_empty
from gateway.events.relations import LARGEST_FOOTPRINT, EventHead, run_key

_FOR_ALL, _FOR_SOME = _PREFIXES = MAGIC + b"\x01", MAGIC + b"\x02"
_NEWEST = _FOR_SOME[-1]
_CHECKSUM_BYTES = 4
_CHECKSUM_MARK = b"\xc4\x04"
_LARGEST_CACHED = 4096
_LARGEST_OPENED = 1024 * 1024
"""An event without a footprint is not opened for one above this: it would stall the event loop."""
_NO_DEADLINE = 2**62
_LOST_BODY = b"damaged"
"""No zstd frame, so that delivery makes a dead letter of it."""


class EventRecord(Struct, frozen=True, array_like=True, gc=False):
    """The order of the fields is the stored format."""

    deadline: int
    """Milliseconds on the broker's clock. Written later than this, the event was refused."""
    accepted_at: float
    key_name: str
    size: int
    replay: str | None
    kind: Kind
    job: str
    namespace: str
    run_id: str | None
    event_type: str | None
    event_time: str
    packed: bytes
    footprint: bytes | None = b""
    """Packed. None if it is over LARGEST_FOOTPRINT; empty if it must be made from the body."""
    targets: tuple[str, ...] | None = None
    checksum: bytes = bytes(_CHECKSUM_BYTES)
    """CRC-32 of all that comes before it in the value, which `encode_event` fills in."""

    @classmethod
    def of(cls, record: Record, accepted_at: float, deadline: int) -> Self:
        summary = record.summary
        return cls(
            deadline,
            accepted_at,
            record.key_name,
            record.size,
            record.replay,
            summary.kind,
            summary.job,
            summary.namespace,
            summary.run_id,
            summary.event_type,
            summary.event_time,
            record.packed,
            _packed_footprint(record.footprint),
            record.targets,
        )

    @property
    def summary(self) -> Summary:
        return Summary(
            self.kind, self.job, self.namespace, self.run_id, self.event_type, self.event_time
        )

    @property
    def run(self) -> str | None:
        return run_key(self.run_id, self.namespace, self.job)

    def without_body(self) -> Self:
        footprint = self.footprint
        if footprint == b"" and (footprint := self._plain_footprint()):
            footprint = _packed_footprint(footprint)
        return msgspec.structs.replace(self, packed=b"", footprint=footprint)

    def head(self, partition: int, offset: int) -> EventHead:
        return EventHead(
            offset,
            self.job,
            self.run,
            self.event_type,
            self.key_name,
            self.targets,
            self._plain_footprint(),
            partition,
        )

    def _plain_footprint(self) -> bytes | None:
        if self.footprint:
            small = self.size <= _LARGEST_OPENED and len(self.footprint) <= _LARGEST_CACHED // 4
            return (_unpack_cached if small else unpack_or_empty)(self.footprint)
        if self.footprint is None or self.size > _LARGEST_OPENED:
            return None
        made = footprint_in(self.packed)
        return made if len(made) <= LARGEST_FOOTPRINT else None


# Most of a job's events have the same footprint.
_pack_cached = lru_cache(512)(pack)
_unpack_cached = lru_cache(512)(unpack_or_empty)
_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(EventRecord).decode


def encode_event(record: EventRecord) -> bytes:
    prefix = _FOR_ALL if record.targets is None else _FOR_SOME
    fields = memoryview(_encode(record))[:-_CHECKSUM_BYTES]
    return b"".join((prefix, fields, _checksum(prefix, fields)))


def event_in(message: Message) -> EventRecord | None:
    """Return None for what no gateway wrote. Raises `NewerFormat`.

    A damaged record gives an event whose body does not unpack, with what is left of its summary.
    """
    value = message.value or b""
    prefix, fields = value[: len(_FOR_ALL)], memoryview(value)[len(_FOR_ALL) :]
    covered, stated = fields[:-_CHECKSUM_BYTES], value[-_CHECKSUM_BYTES:]
    has_checksum = covered[-len(_CHECKSUM_MARK) :] == _CHECKSUM_MARK
    # Trying each known prefix also tells a damaged one from a newer or a foreign one.
    is_whole = has_checksum and any(_checksum(each, covered) == stated for each in _PREFIXES)
    is_doubted = isinstance(message, UnverifiedMessage)
    if not (is_whole or is_doubted or prefix in _PREFIXES):
        if prefix[:-1] == MAGIC and prefix[-1] > _NEWEST:
            raise NewerFormat("an event", prefix[-1], _NEWEST)
        return None
    try:
        record = _decode(fields)
    except (msgspec.DecodeError, UnicodeDecodeError):
        return _damaged(message, None)
    predates_checksums = record.footprint == b"" and not any(record.checksum)
    return (
        record if is_whole or (predates_checksums and not is_doubted) else _damaged(message, record)
    )


def accepted_event(message: Message) -> EventRecord | None:
    """Return the event, unless it is foreign or came too late. Raises `NewerFormat`."""
    record = event_in(message)
    if record and (message.timestamp <= record.deadline or isinstance(message, UnverifiedMessage)):
        return record
    return None


def _damaged(message: Message, read: EventRecord | None) -> EventRecord:
    return EventRecord(
        deadline=_NO_DEADLINE,
        accepted_at=message.timestamp / 1000,
        key_name=read.key_name if read else "",
        size=len(_LOST_BODY),
        replay=None,
        kind=read.kind if read else "run",
        job=(message.key or b"").decode(errors="replace"),
        namespace=read.namespace if read else "",
        run_id=read.run_id if read else None,
        event_type=read.event_type if read else None,
        event_time=read.event_time if read else "",
        packed=_LOST_BODY,
    )


def _checksum(prefix: bytes, fields: memoryview) -> bytes:
    return zlib.crc32(fields, zlib.crc32(prefix)).to_bytes(_CHECKSUM_BYTES)


def _packed_footprint(footprint: bytes) -> bytes | None:
    if len(footprint) > LARGEST_FOOTPRINT:
        return None
    return footprint and (_pack_cached if len(footprint) <= _LARGEST_CACHED else pack)(footprint)
