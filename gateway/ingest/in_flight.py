"""A bound on the bytes of unanswered requests, in which large bodies cannot starve small ones."""

from typing import Self

from gateway.ingest.refusal import Reason, Refusal
from gateway.workers import LARGE_EVENT_BYTES


class InFlightBytes:
    """Large bodies together may hold three quarters of the limit, small ones all of it."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.held = 0
        self.held_by_large = 0


class Reservation:
    """One request's share, given back when the `with` block ends."""

    def __init__(self, in_flight: InFlightBytes) -> None:
        self._in_flight = in_flight
        self._size = 0
        self._large_size = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._in_flight.held -= self._size
        self._in_flight.held_by_large -= self._large_size

    def grow_to(self, size: int) -> None:
        if size <= self._size:
            return
        in_flight = self._in_flight
        large_size = size if size > LARGE_EVENT_BYTES else 0
        held = in_flight.held + size - self._size
        held_by_large = in_flight.held_by_large + large_size - self._large_size
        if held > in_flight.limit or (large_size and held_by_large > in_flight.limit * 3 // 4):
            raise Refusal(
                Reason.OVERLOADED,
                f"other requests fill server.max_in_flight_bytes ({in_flight.limit}); try again",
            )
        in_flight.held, in_flight.held_by_large = held, held_by_large
        self._size, self._large_size = size, large_size
