"""The queue holds only a window on the backlog; none of that may show."""

import asyncio
import random
from collections import defaultdict

import pytest

from gateway.buffer.admin import EventQuery
from gateway.buffer.order import schedule as window
from tests.buffer.contract import OpensBuffers
from tests.buffer.support import DELIVERED, backlog_becomes, consume, number, record, take
from tests.support.waiting import until


class WindowContract(OpensBuffers):
    @pytest.fixture
    def small_window(self, monkeypatch):
        monkeypatch.setattr(window, "MOST_UNITS", 400)
        monkeypatch.setattr(window, "MOST_ENTRIES", 40)
        monkeypatch.setattr(window, "MOST_BYTES", 4000)

    @pytest.mark.parametrize("restart", [False, True])
    async def test_one_jobs_long_backlog_hides_no_other_job(self, reopen, restart):
        buffer = await reopen()
        await buffer.append([record("flood", n) for n in range(3000)])
        await buffer.append([record(job) for job in "abcdefg"])
        if restart:
            buffer = await reopen()
        queue = buffer.queue("a")
        assert {(await take(queue)).job for _ in range(8)} == {"flood", *"abcdefg"}

    @pytest.mark.usefixtures("small_window")
    async def test_memory_does_not_grow_with_the_backlog(self, reopen):
        buffer = await reopen()
        queue = buffer.queue("a")
        await buffer.append([record(f"job-{n % 100}", n) for n in range(1000)])
        for _ in range(20):
            assert len(queue._schedule.entries) <= 110
            assert queue._schedule.bytes <= 4000
            await consume(queue, 50)
        await until(lambda: queue.take() is None and queue.drained)

    @pytest.mark.usefixtures("small_window")
    async def test_jobs_that_keep_failing_let_those_on_disk_have_a_turn(self, reopen):
        buffer = await reopen()
        queue = buffer.queue("a")
        await buffer.append([record(f"job-{n}") for n in range(60)])
        tried = set()

        def all_are_tried():
            for entry in list(iter(queue.take, None)):
                tried.add(entry.job)
                queue.release(entry)
            return len(tried) == 60

        await until(all_are_tried)

    async def test_jobs_are_read_back_whatever_their_names(self, reopen):
        names = ["a\0b", "a", "q\"u\\o'te", "\n", "梨 🍐", "7", "x" * 5000, "x" * 5001]
        buffer = await reopen()
        await buffer.append([record(name, n) for n in range(3) for name in names])
        buffer = await reopen()
        assert list((await consume(buffer.queue("a"), 24)).values()) == [[0, 1, 2]] * 8

    async def test_a_large_body_is_read_only_when_it_is_sent(self, reopen):
        buffer = await reopen()
        large = record(padding=random.Random(0).randbytes(200_000).hex())
        await buffer.append([large])
        entry = await take(buffer.queue("a"))
        assert entry.packed is None
        assert await buffer.queue("a").load(entry) == large.packed

    @pytest.mark.usefixtures("small_window")
    @pytest.mark.parametrize("seed", range(6))
    async def test_any_mix_of_operations_keeps_every_job_whole_and_in_order(self, reopen, seed):
        chance = random.Random(seed)
        jobs = [f"job-{n}" for n in range(chance.choice([3, 14, 60]))]
        buffer = await reopen()
        queue = buffer.queue("a")
        sent, got, rewound = defaultdict(int), defaultdict(list), defaultdict(int)

        async def produce():
            for _ in range(150):
                records = []
                for job in chance.choices(jobs, k=chance.randint(1, 6)):
                    records.append(record(job, sent[job]))
                    sent[job] += 1
                await buffer.append(records)
                if chance.random() < 0.04:
                    rewound[job] += 1
                    await buffer.admin.replay("a", EventQuery(job=job), False)

        async def deliver():
            while not (producing.done() and queue.drained):
                if entry := queue.take():
                    await asyncio.sleep(chance.choice([0, 0, 0.001]))
                    loaded = await number(queue, entry)
                    if chance.random() < 0.2 or entry.withdrawn:  # as delivery does
                        queue.release(entry)
                    else:
                        got[entry.job].append(loaded)
                        queue.finish(entry, DELIVERED)
                else:
                    await asyncio.sleep(0.001)

        producing = asyncio.create_task(produce())
        await asyncio.gather(producing, *(deliver() for _ in range(4)))
        await backlog_becomes(buffer, pending=0)
        for job, count in sent.items():
            numbers = got[job]
            steps = zip([-1, *numbers], numbers, strict=False)
            restarts = [after for before, after in steps if after != before + 1]
            assert set(restarts) <= {0}, numbers
            assert len(restarts) <= rewound[job]
            assert numbers[-1] == count - 1
