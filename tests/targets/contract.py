"""What every type of target must do.

A subclass supplies the fixture `rig`: an entered `Rig` from tests/targets/rigs.
"""

import asyncio
import json
from collections import Counter

import msgspec
import pytest
from pydantic import TypeAdapter

from gateway.clients.failures import Stage
from gateway.targets.base import Verdict
from gateway.targets.registry import Target, make_adapter, open_sender, probe
from tests.support.events import run_event
from tests.support.waiting import until


class Opened:
    """A rig's target, with its adapter and sender."""

    def __init__(self, rig):
        self.config = TypeAdapter(Target).validate_python(rig.settings())
        self.adapter = make_adapter(self.config, None)
        self.sender = open_sender(self.config, self.adapter)

    def bodies(self, job):
        return [msgspec.json.encode(each) for each in self.adapter.adapt(run_event(job), Counter())]

    async def send(self, job):
        """Send an event of that job as delivery would, and return the last answer."""
        for body in self.bodies(job):
            answer = await self.sender.send(body, job, None)
            if answer.verdict is not Verdict.DELIVERED:
                break
        return answer


async def has(rig, job):
    return job in json.dumps(await rig.received())


class TargetContract:
    @pytest.fixture
    async def target(self, rig):
        opened = Opened(rig)
        yield opened
        await opened.sender.close()

    async def test_delivered_means_that_the_backend_has_it(self, rig, target):
        assert not await has(rig, "press_pears")
        assert (await target.send("press_pears")).verdict is Verdict.DELIVERED
        assert await has(rig, "press_pears")

    async def test_jobs_can_be_sent_at_the_same_time(self, rig, target):
        jobs = [f"press_{number}_pears" for number in range(10)]
        answers = await asyncio.gather(*map(target.send, jobs))
        assert {answer.verdict for answer in answers} == {Verdict.DELIVERED}
        assert [job for job in jobs if not await has(rig, job)] == []

    async def test_a_rejection_is_not_an_outage_and_spoils_nothing(self, rig, target):
        if not rig.can_reject:
            pytest.skip("the backend takes any document")
        answer = await target.sender.send(rig.spoil(target.bodies("rotten")[0]), "rotten", None)
        assert answer.verdict is Verdict.BAD_EVENT
        assert answer.detail
        assert not await has(rig, "rotten")
        assert (await target.send("sound")).verdict is Verdict.DELIVERED

    async def test_an_outage_blames_no_event_and_the_sender_recovers(self, rig, target):
        assert (await target.send("before_it")).verdict is Verdict.DELIVERED
        async with rig.outage():
            answer = await target.send("during_it")
        assert answer.verdict is Verdict.UNAVAILABLE
        assert answer.detail

        async def is_delivered():
            verdict = (await target.send("during_it")).verdict
            assert verdict is not Verdict.BAD_EVENT
            return verdict is Verdict.DELIVERED

        await until(is_delivered)
        assert await has(rig, "during_it")

    async def test_cancelling_in_mid_send_is_raised_and_spoils_nothing(self, rig, target):
        async with rig.hanging() as under_way:
            sending = asyncio.create_task(target.send("cut_short"))
            await under_way()
            assert sending.cancel()
            with pytest.raises(asyncio.CancelledError):
                await sending
        assert (await target.send("the_next")).verdict is Verdict.DELIVERED
        assert await has(rig, "the_next")

    async def test_a_probe_passes_and_writes_no_lineage(self, rig, target):
        finding = await probe(target.config, target.adapter)
        assert (finding.ok, finding.stage) == (True, "ok"), finding
        assert await rig.received() == []

    async def test_a_probe_names_the_stage_of_an_outage(self, rig, target):
        async with rig.outage():
            finding = await probe(target.config, target.adapter)
        assert not finding.ok
        assert finding.stage in list(Stage)
        assert finding.detail

    @pytest.mark.parametrize("used", [False, True])
    async def test_a_closed_sender_sends_nothing_and_may_be_closed_again(self, rig, target, used):
        if used:
            await target.send("in_time")
        await target.sender.close()
        assert (await target.send("too_late")).verdict is Verdict.UNAVAILABLE
        await target.sender.close()
        assert (await has(rig, "in_time"), await has(rig, "too_late")) == (used, False)
