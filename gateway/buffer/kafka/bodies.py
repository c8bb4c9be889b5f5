"""The pending events of one partition that are at hand, within a budget of bytes."""

from gateway.buffer.kafka.event_record import EventRecord

_RECORD_BYTES = 1024
"""Roughly what a record and its entry cost besides the body."""


class Bodies:
    """Half of the room is kept for events whose turn is near, so a flood cannot take it all."""

    def __init__(self, room: int) -> None:
        self.bytes = 0
        self._room = room
        self._records: dict[int, EventRecord] = {}

    @property
    def has_room(self) -> bool:
        return self.bytes < self._room

    @property
    def has_room_to_read_ahead(self) -> bool:
        return self.bytes < self._room / 2

    def get(self, offset: int) -> EventRecord | None:
        return self._records.get(offset)

    def before(self, offset: int) -> set[int]:
        return {each for each in self._records if each < offset}

    def add(self, offset: int, record: EventRecord) -> None:
        if offset not in self._records:
            self._records[offset] = record
            self.bytes += _cost(record)

    def discard(self, offset: int) -> None:
        if record := self._records.pop(offset, None):
            self.bytes -= _cost(record)

    def clear(self) -> None:
        self._records.clear()
        self.bytes = 0


def _cost(record: EventRecord) -> int:
    return len(record.packed) + len(record.footprint or b"") + _RECORD_BYTES
