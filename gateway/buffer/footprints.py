"""What a buffer tells of its retained events without opening them."""

from hashlib import blake2b

from msgspec import Struct


class EventGroup(Struct, array_like=True, gc=False):
    """Events with one footprint that no target's filter tells apart."""

    key_name: str
    event_type: str | None
    targets: tuple[str, ...] | None
    events: int
    last_at: float


class RetainedFootprint(Struct, array_like=True, gc=False):
    id: int
    content: bytes
    """Empty if it is damaged."""
    groups: list[EventGroup]

    @property
    def events(self) -> int:
        return sum(group.events for group in self.groups)

    @property
    def last_at(self) -> float:
        return max((group.last_at for group in self.groups), default=0.0)


class FootprintFilter(Struct, frozen=True):
    """Narrows a search to the events that have one of these footprints or run ids."""

    footprints: frozenset[int] = frozenset()
    run_ids: frozenset[str] = frozenset()


def footprint_id(footprint: bytes) -> int:
    return int.from_bytes(blake2b(footprint, digest_size=8).digest(), signed=True)


class FootprintTally:
    """Groups events that are read one by one."""

    def __init__(self) -> None:
        self.size = 0
        self._groups: dict[bytes, dict[object, EventGroup]] = {}

    def add(self, footprint: bytes, event: EventGroup) -> None:
        if footprint not in self._groups:
            self._groups[footprint] = {}
            self.size += len(footprint)
        key = event.key_name, event.event_type, event.targets
        group = self._groups[footprint].setdefault(key, event)
        if group is not event:
            group.events += event.events
            group.last_at = max(group.last_at, event.last_at)

    def page(self) -> list[RetainedFootprint]:
        return [
            RetainedFootprint(footprint_id(content), content, [*groups.values()])
            for content, groups in self._groups.items()
        ]
