"""What is stored in the topics. Every value is a magic number, a version byte, and MessagePack."""

from typing import NamedTuple, Protocol

import msgspec
from msgspec import Struct

from gateway.events.model import Summary

VERSION = 1
"""Of the state topic and the checkpoints. Events have their own: see event_record.py."""
MAGIC = b"\xffLGW"
_PREFIX = MAGIC + bytes([VERSION])


class NewerFormat(Exception):
    def __init__(self, what: str, version: int, newest: int = VERSION) -> None:
        super().__init__(
            f"{what} has format {version} and this gateway reads up to {newest}: upgrade it"
        )


class Message(Protocol):
    """A record as the client library gives it."""

    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None


class UnverifiedMessage(Struct, gc=False):
    """A record of a batch that fails Kafka's own checksum."""

    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None


class Place(NamedTuple):
    """Where an event is, which is also its id."""

    partition: int
    offset: int

    def __str__(self) -> str:
        return f"{self.partition}-{self.offset}"


class _Fact(Struct, frozen=True, kw_only=True, tag_field="type", gc=False):
    """An entry of the state topic. Tags, keys and field names are the stored format."""


class Layout(_Fact, frozen=True, tag="Layout"):
    partitions: int
    """How many the topic first had. Using ones added later would move jobs, and reorder them."""


class Registration(_Fact, frozen=True, tag="Enrolment"):
    """Which events are meant for a target. Each list has an offset for each partition."""

    target: str
    starts: list[int]
    absences: list[tuple[list[int], list[int]]] = []
    """From where to where the target was out of the config, before it came back."""
    removed_at: list[int] | None = None
    idle_from: list[int] | msgspec.UnsetType = msgspec.UNSET
    """Where a replica began to run without targets. Any replica that has this one clears it."""


class SavedCommits(_Fact, frozen=True, tag="Parked"):
    """A copy of a group's checkpoints, since brokers forget an unused group within days."""

    target: str
    commits: dict[int, tuple[int, str]]


class OwedJobs(_Fact, frozen=True, tag="Owed"):
    """Part of a checkpoint. It alone is kept in the dead-letter topic: see long_checkpoints.py."""

    target: str
    partition: int
    part: int
    firsts: dict[int, int]


class Pause(_Fact, frozen=True, tag="Pause"):
    target: str


class Letter(_Fact, frozen=True, tag="Letter"):
    target: str
    event: Place
    body: int
    """The event's offset in the dead-letter topic, which is also the letter's id."""
    body_key: str
    size: int
    summary: Summary
    status: int | None
    reason: str
    detail: str
    at: float


class Purged(_Fact, frozen=True, tag="Purged"):
    """What is left of a purged dead letter, until its event has left the topic."""

    target: str
    event: Place
    at: float


class ExpiredLetter(Struct, frozen=True, gc=False):
    """A dead letter to be sent again whose event has left the topic: only its copy remains."""

    offset: int
    job: str
    body: int
    body_key: str


class Rewind(_Fact, frozen=True, tag="Rewind"):
    """Asks whoever owns a partition to send jobs again. Its offset in the state topic is its id."""

    target: str
    partition: int
    token: str
    jobs: dict[str, int]
    """The first offset to send, by job. The owner adds what is related to these events."""
    end: int
    """The partition's end when the replay was asked for."""
    added: int
    """How many events this adds to the backlog."""
    expired: list[ExpiredLetter] = msgspec.field(default_factory=list, name="revived")


Fact = Layout | Registration | SavedCommits | OwedJobs | Pause | Letter | Purged | Rewind

_encode = msgspec.msgpack.Encoder().encode
_facts: "msgspec.msgpack.Decoder[Fact]" = msgspec.msgpack.Decoder(Fact)


def encode(fact: Fact) -> bytes:
    return _PREFIX + _encode(fact)


def decode_fact(value: bytes | None) -> Fact | None:
    """Return None for what no gateway wrote, and for an unknown kind. Raises `NewerFormat`."""
    if value is None:
        return None
    if not value.startswith(_PREFIX):
        if value.startswith(MAGIC) and len(value) > len(MAGIC) and value[len(MAGIC)] > VERSION:
            raise NewerFormat("a record of the state topic", value[len(MAGIC)])
        return None
    try:
        return _facts.decode(memoryview(value)[len(_PREFIX) :])
    except (msgspec.DecodeError, UnicodeDecodeError):
        return None


def key_of(fact: Fact) -> str:
    """Name a fact, so that a later one of the same name replaces it."""
    match fact:
        case Layout():
            return "layout"
        case Letter():
            return f"letter/{fact.body}"
        case Purged():
            return f"purged/{fact.target}/{fact.event}"
        case Rewind():
            return f"rewind/{fact.token}/{fact.target}/{fact.partition}"
        case Registration():
            return f"enrolment/{fact.target}"
        case SavedCommits():
            return f"parked/{fact.target}"
        case OwedJobs():
            return f"owed/{fact.target}/{fact.partition}/{fact.part}"
        case Pause():
            return f"pause/{fact.target}"
