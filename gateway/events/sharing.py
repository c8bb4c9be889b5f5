"""Lets the targets work from one decoding of an event, and from one rewrite.

Each gets a fork: its own event, run, job, datasets and maps of facets, around the same facets.
"""

from collections import OrderedDict
from collections.abc import Hashable
from typing import Any

from gateway.events.codec import decode
from gateway.events.facets import DATASET_FACET_GROUPS
from gateway.events.model import Event

# A decoded event takes some five times its text, and thirty times at the worst.
_MOST_BYTES = 512 * 1024
_LARGEST_BODY = 64 * 1024


class Source:
    """One stored event, and what the targets that came first have made of it."""

    __slots__ = ("_body", "_received", "is_shared", "versions")

    def __init__(self, body: bytes) -> None:
        self._body = body
        self._received: Event | None = None
        self.is_shared = False
        """Whether another target is expected to want it after the present one."""
        self.versions: dict[Hashable, tuple[Event, dict[str, int]]] = {}
        """By what made them, each with the edits that this took."""

    def open(self) -> Event:
        """Return the event as received, to be changed freely but for the content of its facets."""
        event = self._received or decode(self._body)
        self._received = event if self.is_shared else None
        return self.lend(event)

    def lend(self, event: Event) -> Event:
        return _fork(event) if self.is_shared else event


class Sources:
    """Lets go of each event as soon as it has been asked for as often as the last ones were.

    Decoded events that linger push the rest out of the processor's cache, which costs more than
    sharing saves. And how many targets keep pace with each other changes with every outage.
    """

    def __init__(self) -> None:
        self._asked: OrderedDict[bytes, int] = OrderedDict()
        self._held: dict[bytes, Source] = {}
        self._bytes = 0
        self._usual = 1

    def of(self, body: bytes) -> Source:
        """What comes of it must be done with before the next call."""
        if len(body) > _LARGEST_BODY:
            return Source(body)
        asked = self._asked[body] = self._asked.get(body, 0) + 1
        source = self._held.pop(body, None) or Source(body)
        source.is_shared = asked < self._usual
        if source.is_shared:
            self._held[body] = source
        if asked == 1:
            self._bytes += len(body)
            while self._bytes > _MOST_BYTES:
                oldest, self._usual = self._asked.popitem(last=False)
                self._held.pop(oldest, None)
                self._bytes -= len(oldest)
        return source


def _fork(event: Event) -> Event:
    event = event.copy()
    for key in ("run", "job"):
        if key in event:
            owner = event[key] = event[key].copy()
            if "facets" in owner:
                owner["facets"] = owner["facets"].copy()
    for side in ("inputs", "outputs"):
        if side in event:
            event[side] = [*map(_fork_dataset, event[side])]
    if "dataset" in event:
        event["dataset"] = _fork_dataset(event["dataset"])
    return event


def _fork_dataset(dataset: dict[str, Any]) -> dict[str, Any]:
    dataset = dataset.copy()
    for key in DATASET_FACET_GROUPS:
        if key in dataset:
            dataset[key] = dataset[key].copy()
    return dataset
