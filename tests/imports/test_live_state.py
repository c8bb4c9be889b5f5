"""Live events that land between the copies, at moments that no client could hit at will."""

from contextlib import closing
from math import inf

import pytest
from msgspec.structs import replace

from gateway.buffer.admin import Conflict
from gateway.events.relations import JobOrder
from gateway.imports.live_state import LiveState
from gateway.imports.spool import EventSpool
from tests.buffer.contract import OpensBuffers
from tests.buffer.support import consume, record


class BusySink:
    """A producer gets one event in just before each of the first `times` appends."""

    def __init__(self, buffer, times):
        self.buffer, self.times, self.live = buffer, times, [10]

    async def append(self, copies):
        if len(self.live) <= self.times:
            self.live.append(self.live[-1] + 1)
            await self.buffer.append([record(number=self.live[-1])])
        return await self.buffer.append(copies)


async def restore(sink):
    reader = sink.buffer.admin
    with closing(EventSpool(None)) as spool:
        await LiveState("a", JobOrder(), reader, sink, spool).restore()


async def last_arrivals(buffer):
    pending = (await buffer.admin.status()).targets["a"].pending
    numbers = (await consume(buffer.queue("a"), pending))["job"]
    return list(dict.fromkeys(reversed(numbers)))[::-1]


class TestLiveState(OpensBuffers):
    @pytest.fixture
    def settings(self, tmp_path):
        return {"type": "sqlite", "path": tmp_path / "buffer"}

    @pytest.fixture
    async def buffer(self, reopen):
        buffer = await reopen()
        await buffer.append([record(number=10)])
        await buffer.append([replace(record(number=1), targets=("a",))])
        return buffer

    async def test_an_event_between_the_copies_is_copied_in_turn(self, buffer):
        await restore(BusySink(buffer, 3))
        assert await last_arrivals(buffer) == [1, 10, 11, 12, 13]

    async def test_it_gives_up_if_they_never_stop_and_a_second_run_mends_the_order(self, buffer):
        sink = BusySink(buffer, inf)
        with pytest.raises(Conflict, match="run this again at a quieter time"):
            await restore(sink)
        await restore(BusySink(buffer, 0))
        assert await last_arrivals(buffer) == [1, *sink.live]
