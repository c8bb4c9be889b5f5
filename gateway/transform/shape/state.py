"""What a target remembers of a run, between its events.

A mark holds the buffer position of the event that set it, and binds only events at greater
positions. So an event that comes again, in a retry or a replay, never meets its own mark.
"""

import zlib
from hashlib import blake2b

import msgspec
from msgspec import Struct

_VERSION = b"\x01"
_HEADER_BYTES = 5


class Running(Struct, frozen=True, array_like=True):
    """The last RUNNING event that was sent."""

    position: int
    time: float
    lineage: dict[str, bytes]
    """A digest of each side that has had datasets."""


class Ended(Struct, frozen=True, array_like=True):
    """The first end that was sent."""

    position: int
    event_type: str
    event_time: str


class Parent(Struct, frozen=True, array_like=True):
    position: int
    facets: bytes
    """The run's parent facets, as JSON."""


class Held(Struct, frozen=True, array_like=True):
    """An event that is not sent unless its run is."""

    position: int
    event_type: str
    time: float | None
    lineage: dict[str, bytes]
    """A digest of each side that has datasets for the target."""
    packed: bytes
    """The event before its names were changed, so that it is sent under the settings of the day."""
    footprint: bytes


class Opened(Struct, array_like=True):
    """Says that a run is being sent."""

    first: int
    """The position of its first event, which may have been held."""
    position: int
    time: float | None
    """That of its first event."""
    lineage: list[bytes] = []
    ended: bool = False
    renamed: tuple[str, str] | None = None
    """The job's name before and after it was named for its outputs."""
    outputs: bytes = b""
    """The footprint of those outputs."""


class LastRun(Struct, frozen=True, array_like=True):
    """What was last sent of a job's runs."""

    position: int
    opened: int
    time: float | None
    lineage: list[bytes]


class Children(Struct, frozen=True, array_like=True):
    """Says that a run which names this one as its parent or root was sent."""

    position: int
    sent_through: int
    """The position of the last held event that was sent ahead of a child; -1 for none."""


class RunState(Struct, omit_defaults=True):
    """A release ignores the fields that it does not know, so adding one is no new format."""

    carried: dict[str, bytes] = {}
    """For each side, the latest datasets as JSON, packed if large. No mark: a rewind needs them."""
    running: Running | None = None
    ended: Ended | None = None
    sent: dict[bytes, int] = {}
    """For a digest of each dataset that was sent, the position of the first event with it."""
    parent: Parent | None = None
    held: list[Held] = []
    ancestors: dict[str, str] = {}
    """The run id by state key, of each parent and root that the held events name."""
    opened: Opened | None = None
    owes_end: bool = False
    """The target has the run as open, and a replay has begun to judge it anew."""
    run_before: LastRun | None = None
    """The job's `last_run` when this run began, which a replay goes back to."""
    last_run: LastRun | None = None
    """Only under a `job_key`."""
    children: Children | None = None
    """Only under a `children_key`."""


def job_key(namespace: str, name: str) -> str:
    return "job:" + blake2b(msgspec.json.encode((namespace, name)), digest_size=16).hexdigest()


def children_key(run: str) -> str:
    """Apart from the run's own state, since its children are not always ordered with its events."""
    return f"children:{run}"


_decoder = msgspec.msgpack.Decoder(RunState)
_encoder = msgspec.msgpack.Encoder()
_NOTHING = _encoder.encode(RunState())


def load_state(stored: bytes | None) -> RunState:
    """What is damaged or from a newer release counts as lost, which errs toward sending."""
    content = (stored or b"")[_HEADER_BYTES:]
    if content and stored == _sealed(content):
        return _decoder.decode(content)
    return RunState()


def dump_state(state: RunState, stored: bytes | None) -> bytes | None:
    """Return the state's bytes, or None if there is nothing new to store."""
    content = _encoder.encode(state)
    if content == _NOTHING and not stored:
        return None
    dumped = _sealed(content)
    return None if dumped == stored else dumped


def _sealed(content: bytes) -> bytes:
    return _VERSION + zlib.crc32(content).to_bytes(4) + content
