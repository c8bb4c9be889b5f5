"""What is kept of the current graph once retention has passed."""

import json

import pytest

from gateway.buffer.admin import DeadLetterQuery, EventQuery
from gateway.buffer.factory import plan_of
from gateway.buffer.latest_runs import MOST_EVENTS_OF_A_RUN
from tests.buffer.contract import OpensBuffers
from tests.buffer.space_contract import LIMIT, bulky, fill
from tests.buffer.support import DEAD, DELIVERED, config_for, consume, record_of
from tests.support.events import number_of
from tests.support.waiting import until
from tests.transform.rewrite.support import dataset
from tests.transform.shape.runs import CIDER, JUICE, PEARS, Run

AT_ONCE = {"retention_hours": 0}


async def store(buffer, events, outcome=lambda job, number: DELIVERED):
    await buffer.append([*map(record_of, events)])
    await consume(buffer.queue("a"), len(events), outcome)


async def retained(buffer):
    return [json.loads(each) async for each in buffer.admin.export_all()]


async def left_after_expiry(buffer):
    async def has_expired():
        await buffer.admin.current_graph("a").catch_up()
        return not (await buffer.admin.status()).history_bytes

    await until(has_expired)
    return await retained(buffer)


def path(name):
    return dataset("s3://barn", name)


def overlapping():
    slow, quick = Run(number=0), Run(number=10)
    start, end = slow.event("START", [PEARS]), slow.event("COMPLETE", [], [JUICE], after=20)
    return [start, *quick.whole(), end], [start, end]


def failure_after_success():
    runs = [Run(number=n).whole(end=end) for n, end in enumerate(["COMPLETE", "FAIL"] * 2)]
    return [each for run in runs for each in run], runs[2] + runs[3]


def open_run_after_success():
    events = [*Run(number=0).whole(), *Run(number=5).whole(), Run(number=9).event("START")]
    return events, events[2:]


def other_outputs():
    runs = [Run(number=n).whole(outputs=[each]) for n, each in enumerate([CIDER, JUICE, JUICE])]
    return [each for run in runs for each in run], runs[0] + runs[2]


def partitions():
    runs = [Run(number=n).whole(outputs=[path(f"juice/day=2026-03-0{n + 1}")]) for n in range(4)]
    return [each for run in runs for each in run], runs[-1]


def rare_child():
    """The first night's DAG, task and application stay, for a statement that ran only then."""

    def night(number, *statements):
        dag = Run("dag", number)
        app = Run("app", number, task := Run("dag.task", number, dag), dag)
        inner = [e for name in statements for e in Run(name, number, app, dag).whole()]
        parents = dag, task, app
        return [
            *(e.event("START") for e in parents),
            *inner,
            *(e.event("COMPLETE") for e in reversed(parents)),
        ]

    nights = night(0, "app.create", "app.insert"), night(10, "app.insert"), night(20, "app.insert")
    first = [each for each in nights[0] if each["job"]["name"] != "app.insert"]
    return [each for events in nights for each in events], first + nights[2]


def statements_of_one_name():
    def application(number):
        app = Run("app", number)
        both = [
            Run("app.append", number + n, app).whole([it]) for n, it in enumerate([PEARS, CIDER])
        ]
        return [app.event("START"), *both[0], *both[1], app.event("COMPLETE", after=5)]

    return application(0) + application(10), application(10)


def late_report():
    old, new = Run(number=0), Run(number=10)
    return [*old.whole(), *new.whole(), old.event("RUNNING", [PEARS])], new.whole()


def static_events():
    def events(number):
        bare = {k: v for k, v in Run(number=number).whole()[1].items() if k != "eventType"}
        about_job = {k: v for k, v in bare.items() if k != "run"}
        return [about_job, {k: bare[k] for k in ("eventTime", "producer")} | {"dataset": JUICE}]

    return events(0) + events(1), events(1)


def namesakes():
    other = [e | {"job": {"namespace": "dev", "name": "press"}} for e in Run(number=5).whole()]
    return Run().whole() + other, Run().whole() + other


CASES = (
    *(overlapping, failure_after_success, open_run_after_success, other_outputs, partitions),
    *(rare_child, statements_of_one_name, late_report, static_events, namesakes),
)


class LatestContract(OpensBuffers):
    @pytest.mark.parametrize("at_once", [True, False])
    async def test_the_latest_runs_stay_and_no_others(self, reopen, at_once):
        buffer, expected = await reopen(buffer=AT_ONCE), []
        for case in CASES:
            events, kept = (with_own_jobs(each, case.__name__) for each in case())
            expected += kept
            for some in [events] if at_once else [[each] for each in events]:
                await buffer.append([*map(record_of, some)])
                await buffer.admin.current_graph("a").catch_up()
        await consume(buffer.queue("a"), (await buffer.admin.status()).targets["a"].pending)
        assert [*map(in_short, await left_after_expiry(buffer))] == [*map(in_short, expected)]

    async def test_a_stream_keeps_a_few_of_its_reports(self, reopen):
        buffer, run = await reopen(buffer=AT_ONCE), Run(job_type="JOB", processingType="STREAMING")
        start = run.event("START", [PEARS], [JUICE])
        alike = [run.event("RUNNING", [PEARS], [JUICE], after=n) for n in range(1, 600)]
        await store(buffer, [start, *alike])
        left = await left_after_expiry(buffer)
        assert (left[0], left[-1]) == (start, alike[-1])
        assert len(left) <= 8
        unlike = [run.event("RUNNING", [path(f"f{n}")], [JUICE], after=n) for n in range(600, 800)]
        await store(buffer, unlike)
        left = await left_after_expiry(buffer)
        assert (left[0], left[-1], len(left)) == (start, unlike[-1], MOST_EVENTS_OF_A_RUN)

    async def test_a_kept_run_goes_when_it_is_replaced_also_after_a_restart(self, reopen):
        buffer = await reopen(buffer=AT_ONCE)
        await store(buffer, Run().whole())
        assert await left_after_expiry(buffer) == Run().whole()
        assert (await buffer.admin.status()).latest_bytes > 0
        buffer = await reopen(buffer=AT_ONCE)
        await store(buffer, Run(number=5).whole())
        assert await left_after_expiry(buffer) == Run(number=5).whole()

    @pytest.mark.parametrize("days", [0, 1e-6])
    async def test_a_job_that_has_been_silent_for_too_long_goes(self, reopen, settings, days):
        buffer = await reopen(buffer=AT_ONCE)
        await store(buffer, rare_child()[0])
        assert await left_after_expiry(buffer)
        await buffer.configure(
            plan_of(config_for({**settings, **AT_ONCE, "keep_latest_days": days}))
        )

        async def is_empty():
            return not await retained(buffer)

        await until(is_empty)
        assert (await buffer.admin.status()).latest_bytes == 0

    async def test_it_gives_way_after_history_and_to_pending_events(self, reopen):
        buffer = await reopen(buffer={"max_bytes": LIMIT})
        for number in range(300):
            await buffer.append([bulky(number, job=f"monthly{number}" if number < 30 else "job")])
            await consume(buffer.queue("a"), 1)
        assert [*map(number_of, await retained(buffer))][:30] == list(range(30))
        taken = await fill(buffer, 1000)

        async def has_given_way():  # one may fit in what is too small for another pending event
            return sum(number_of(each) < 1000 for each in await retained(buffer)) <= 1

        await until(has_given_way)
        assert taken > 0.8 * LIMIT / 6000

    async def test_latest_is_sent_in_order_to_a_new_target_and_stays_kept(self, reopen):
        buffer = await reopen(buffer=AT_ONCE)
        await store(buffer, [e for n in (0, 10, 20) for e in Run(number=n).whole()])
        kept = await left_after_expiry(buffer)
        buffer = await reopen(["a", "new"], buffer=AT_ONCE)
        await store(buffer, live := [Run(number=30).event("START")])
        assert (await buffer.admin.replay_latest("new")).queued == 3
        assert await consume(buffer.queue("new"), 3) == {"press": [20, 21, 30]}
        assert await left_after_expiry(buffer) == kept + live

    async def test_a_replay_of_a_job_needs_no_force_for_the_runs_that_were_replaced(self, reopen):
        buffer = await reopen(buffer=AT_ONCE)
        await store(buffer, [*Run().whole(outputs=[CIDER]), *Run(number=5).whole()])
        await store(buffer, Run(number=9).whole())
        await left_after_expiry(buffer)
        await buffer.admin.replay("a", EventQuery(job="press"), force=False)
        assert await consume(buffer.queue("a"), 4) == {"press": [0, 1, 9, 10]}

    async def test_latest_leaves_out_what_was_purged(self, reopen):
        buffer = await reopen()
        events = [*Run().whole(), *Run("bottle", 5).whole()]
        await store(buffer, events, lambda job, _: DEAD if job == "bottle" else DELIVERED)
        await buffer.admin.purge_dead_letters(DeadLetterQuery())
        assert (await buffer.admin.replay_latest("a")).queued == 2


def in_short(event):
    return (event.get("job") or event["dataset"]), event.get("eventType"), event["eventTime"]


def with_own_jobs(events, case):
    """Give a case's jobs, datasets and runs names of their own, so that all share one buffer."""
    text = json.dumps(events).replace('"orchard"', f'"{case}"').replace('"dev"', f'"{case}-dev"')
    return json.loads(text.replace('"runId": "', f'"runId": "{case}-'))
