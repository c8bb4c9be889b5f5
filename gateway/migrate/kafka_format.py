"""What releases c87caba and a6b05aa stored in Kafka.

    <topic>                events, keyed by job; a target's progress is in the group <topic>.<name>
    <topic>.state          facts: targets, pauses, replays, dead letters; and learned locations
    <topic>.dead-letters   copies of the dead letters' events, long checkpoints, states of runs

Tags, field names and the order of array-like fields are the stored format. Fields that a migration
has no use for are left out.
"""

import zlib
from typing import NamedTuple

import msgspec
from msgspec import Struct

from gateway.buffer.protocol import Record
from gateway.events.footprint import footprint_in
from gateway.events.model import Kind, Summary
from gateway.events.packing import unpack_or_empty
from gateway.migrate.source import CannotMigrate

LOCATION_KEY = b"claim-1/"
RUN_STATE_KEY = b"run-1/"
_MAGIC = b"\xffLGW"
_PREFIXES = _MAGIC + b"\x01", _MAGIC + b"\x02"
_PREFIX_BYTES = 5
_UNREADABLE = msgspec.DecodeError, UnicodeDecodeError
_LOST_BODY = b"damaged"
"""No zstd frame, so that delivery makes a dead letter of it."""


class KafkaMessage(NamedTuple):
    offset: int
    timestamp: int
    key: bytes
    value: bytes | None
    is_verified: bool
    """Whether its batch passed Kafka's own checksum."""


class _Event(Struct, array_like=True, gc=False):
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
    targets: tuple[str, ...] | None = None
    checksum: bytes | None = None
    """CRC-32 of all that comes before it. The first release wrote none."""


class _Fact(Struct, frozen=True, kw_only=True, tag_field="type", tag=True):
    target: str = ""


class Layout(_Fact, frozen=True):
    partitions: int
    """How many the topic first had. Those that were added later hold no events."""


class Enrolment(_Fact, frozen=True):
    """Which events are meant for a target. Each list has an offset for each partition."""

    starts: list[int]
    absences: list[tuple[list[int], list[int]]] = []
    """From where to where the target was out of the config, before it came back."""
    removed_at: list[int] | None = None
    idle_from: list[int] | None = None
    """Where the gateway began to run without any target."""


class Parked(_Fact, frozen=True):
    """A copy of a group's commits, since brokers forget an unused group within days."""

    commits: dict[int, tuple[int, str]]


class Owed(_Fact, frozen=True):
    """Part of a checkpoint's `owed`."""

    firsts: dict[int, int]


class Pause(_Fact, frozen=True):
    pass


class Letter(_Fact, frozen=True):
    event: tuple[int, int]
    """A partition and an offset."""
    body: int
    """The offset of the event's copy in the dead-letter topic."""
    summary: Summary
    status: int | None
    reason: str
    detail: str
    at: float


class Purged(_Fact, frozen=True):
    event: tuple[int, int]
    at: float


class Revived(Struct, frozen=True):
    """A dead letter that is being replayed, and of which only the copy is left."""

    offset: int
    job: str
    body: int


class Rewind(_Fact, frozen=True):
    """A replay in one partition. Its offset in the state topic is its id."""

    partition: int
    token: str
    jobs: dict[str, int]
    """The first offset to send, by job."""
    end: int
    revived: list[Revived] = []


Fact = Layout | Enrolment | Parked | Owed | Pause | Letter | Purged | Rewind


class Checkpoint(Struct, kw_only=True):
    """Every event from `frontier` on is pending, and before it those of the jobs in `owed`."""

    lineage_gateway: int
    frontier: int
    owed: dict[int, int] = {}
    """The first pending offset, by the CRC-32 of the job's name."""
    rewinds_done: int = -1
    rewinds_begun: int = -1
    rewound_to: int = 0
    """The replays that have begun are complete before this offset, but for the jobs in `owed`."""
    rewound_end: int = 0
    widened: bool = False
    """The replays have reached related events that they do not name."""
    delivered: int = 0
    dropped: int = 0
    overflow: tuple[list[int], dict[int, int], int, int] | None = None
    """With over 120 jobs: the offsets of `Owed` records, the changes since, and the true frontier
    and backlog. Without those records the checkpoint is still safe, but repeats events."""
    states: tuple[int, int] | None = None
    """Stored states are valid from the first of these owners on, unless it is above the second."""


class KeptState(Struct, array_like=True, gc=False):
    state: bytes
    partition: int
    at: float = 0
    is_shared: bool = False
    version: tuple[int, int] = (0, 0)
    """The owner that wrote it, and the number of that owner's write."""


_decode_event = msgspec.msgpack.Decoder(_Event).decode


def event_in(message: KafkaMessage, *, is_copy: bool = False) -> tuple[float, Record] | None:
    """Return the time of acceptance and the event; None if it was refused, or is no gateway's."""
    value = message.value or b""
    prefix, fields = value[:_PREFIX_BYTES], memoryview(value)[_PREFIX_BYTES:]
    # Trying each known prefix also tells a damaged one from a newer or a foreign one.
    is_whole = any(
        zlib.crc32(fields[:-4], zlib.crc32(each)).to_bytes(4) == value[-4:] for each in _PREFIXES
    )
    if message.is_verified and not is_whole and prefix not in _PREFIXES:
        _refuse_newer(value, 2)
        return None
    try:
        event = _decode_event(fields)
    except _UNREADABLE:
        event = None
    if event is None or not (is_whole or (event.checksum is None and message.is_verified)):
        job = message.key.decode(errors="replace")
        return message.timestamp / 1000, lost_record(Summary("run", job, "", None, None, ""))
    if message.timestamp > event.deadline and message.is_verified and not is_copy:
        return None
    summary = Summary(
        event.kind, event.job, event.namespace, event.run_id, event.event_type, event.event_time
    )
    footprint = (event.footprint and unpack_or_empty(event.footprint)) or footprint_in(event.packed)
    return event.accepted_at, Record(
        summary,
        event.packed,
        event.size,
        event.key_name,
        digest=b"",
        replay=event.replay,
        footprint=footprint,
        targets=event.targets,
    )


def lost_record(summary: Summary) -> Record:
    return Record(summary, _LOST_BODY, len(_LOST_BODY), key_name="", digest=b"")


def fact_in(value: bytes | None) -> Fact | None:
    if not value or not value.startswith(_PREFIXES[0]):
        _refuse_newer(value or b"", 1)
        return None
    try:
        fact: Fact = msgspec.msgpack.decode(value[_PREFIX_BYTES:], type=Fact)
    except _UNREADABLE:
        return None
    return fact


def checkpoint_in(offset: int, metadata: str) -> Checkpoint:
    """An offset that was set with Kafka's own tools has no metadata, and stands alone."""
    try:
        return msgspec.json.decode(metadata, type=Checkpoint)
    except msgspec.DecodeError:
        return Checkpoint(lineage_gateway=1, frontier=offset)


def kept_state_in(value: bytes | None) -> KeptState | None:
    try:
        return msgspec.msgpack.decode(value or b"", type=KeptState)
    except _UNREADABLE:
        return None


def _refuse_newer(value: bytes, newest: int) -> None:
    if value.startswith(_MAGIC) and (version := int.from_bytes(value[4:5])) > newest:
        raise CannotMigrate(f"a Kafka record has format {version}, which no known release wrote")
