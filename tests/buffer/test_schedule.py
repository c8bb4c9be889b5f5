"""The schedule against a plain reading of its rule: nothing waits too little, or too much."""

import random

import pytest

from gateway.buffer.order import schedule as module
from gateway.buffer.order.schedule import Schedule
from gateway.buffer.protocol import Entry
from gateway.events.relations import NO_NAMES, NO_RELATED_NAMES, TO_ALL, EventHead, Relations


def random_relations(chance, job):
    if chance.random() < 0.01:
        return TO_ALL
    tables = frozenset(f"t{chance.randrange(40)}" for _ in range(chance.randrange(3)))
    parents = frozenset([f"j{chance.randrange(12)}"] if chance.random() < 0.3 else [])
    return Relations.of(job, (tables, NO_NAMES, parents))


def are_related(one, other):
    (job, ours), (other_job, theirs) = one, other
    return bool(
        ours.to_all
        or theirs.to_all
        or ours.parts[0] & theirs.parts[0]
        or job in {other_job, *theirs.parts[2]}
        or other_job in ours.parts[2]
    )


def add(schedule, position, job, relations, run=None):
    schedule.add(EventHead(position, job, run, None, "", None, b""), relations)


def take_all(schedule, pending):
    """Take what there is, and load entries as a queue would."""
    while True:
        if entry := schedule.take():
            yield entry
        elif positions := schedule.missing():
            for position in positions:
                schedule.hold(Entry(pending[position][0], position, 0, None, "", 0, None, b"x"))
        else:
            return


@pytest.mark.parametrize("seed", range(40))
def test_exactly_the_events_without_an_earlier_relative_are_handed_out(seed, monkeypatch):
    monkeypatch.setattr(module, "_FIRST_PRUNE", 16)
    monkeypatch.setattr(module, "MOST_ENTRIES", 8)
    monkeypatch.setattr("gateway.buffer.order.lane._COMPACT_AFTER", 2)
    chance, schedule = random.Random(seed), Schedule(lambda _: NO_RELATED_NAMES)
    pending, out, unwritten = {}, {}, []
    for position in range(1, 400):
        if chance.random() < 0.55:
            job = f"j{chance.randrange(12)}"
            pending[position] = job, random_relations(chance, job)
            add(schedule, position, *pending[position])
        elif out:
            entry = out.pop(chance.choice(list(out)))
            if chance.random() < 0.2:
                schedule.release(entry)
            else:
                assert schedule.finish(entry)
                unwritten.append(entry.position)
        if unwritten and chance.random() < 0.3:
            for each in unwritten[: chance.randint(1, 4)]:
                schedule.written(each)
                unwritten.remove(each)
                pending.pop(each, None)
        if pending and seed % 2 and chance.random() < 0.05:
            through = chance.choice(list(pending)[:6])
            schedule.drop_through(through)
            for each in [each for each in pending if each <= through]:
                del pending[each]
                assert each not in out or not schedule.finish(out.pop(each))
            assert schedule.pending == len(pending.keys() - unwritten)
        if chance.random() < 0.1 and not unwritten:
            schedule.reset()
            for each, event in pending.items():
                add(schedule, each, *event)
        out |= {entry.position: entry for entry in take_all(schedule, pending)}
        assert set(out) == {
            each
            for each, event in pending.items()
            if each not in unwritten
            and not any(are_related(pending[p], event) for p in pending if p < each)
        }


def test_an_entry_that_is_out_is_withdrawn_when_new_names_put_another_before_it():
    schedule, pending = Schedule(lambda _: NO_RELATED_NAMES), {1: ("a",), 2: ("b",)}
    for position, (job,) in pending.items():
        add(schedule, position, job, Relations.of(job, NO_RELATED_NAMES))
    first, second = take_all(schedule, pending)
    schedule.release(first)
    schedule.reset()
    for position, (job,) in pending.items():
        add(schedule, position, job, Relations.of(job, (frozenset("t"), NO_NAMES, NO_NAMES)))
    assert second.withdrawn
    assert schedule.take() is None
    assert not schedule.finish(second)
    assert [entry.position for entry in take_all(schedule, pending)] == [1]


def test_only_the_same_run_goes_on_before_an_outcome_is_written():
    schedule = Schedule(lambda _: NO_RELATED_NAMES)
    for position, run in enumerate("rrs"):
        add(schedule, position, "a", Relations.of("a", NO_RELATED_NAMES))
        schedule.hold(Entry("a", position, 0, run, "", 0, None, b"x"))
    for _ in "rr":
        assert schedule.finish(schedule.take())
    assert (schedule.take(), schedule.wants_write) == (None, True)
    schedule.written(0)
    assert schedule.take() is None

    schedule.reset()
    add(schedule, 3, "b", Relations.of("b", NO_RELATED_NAMES))
    assert list(take_all(schedule, {3: "b"})) == []
    schedule.written(1)
    assert schedule.take().position == 3


def test_a_flood_of_a_hundred_thousand_distinct_paths_leaves_room_for_other_jobs():
    schedule = Schedule(lambda _: NO_RELATED_NAMES)
    for position in range(100_000):
        paths = frozenset([f"in/{position}"]), frozenset([f"out/{position}"]), frozenset(["app"])
        add(schedule, position, "flood", Relations.of("flood", paths))
    assert not schedule.is_full


def test_a_flood_of_runs_on_the_same_tables_leaves_room_for_other_jobs(monkeypatch):
    monkeypatch.setattr(module, "MOST_UNITS", 10_000)
    schedule = Schedule(lambda _: NO_RELATED_NAMES)
    relations = Relations.of("stream", (frozenset(["in"]), frozenset(["out"]), NO_NAMES), (0, 1))
    for position in range(20_000):
        add(schedule, position, "stream", relations, run=f"batch {position // 2}")
        assert not schedule.is_full


@pytest.mark.parametrize("seed", range(40))
def test_no_event_passes_one_that_is_related_by_what_its_run_carries(seed, monkeypatch):
    monkeypatch.setattr(module, "MOST_UNITS", 1)  # so it prunes after every outcome
    chance, stored, carried = random.Random(seed), {}, {}
    schedule = Schedule(lambda head: (stored.get(head.run, NO_NAMES), NO_NAMES, NO_NAMES))
    usual = {job: f"t{chance.randrange(8)}" for job in "abcd"}
    pending, out, position = {}, [], 0
    while position < 400 or pending:
        if position < 400 and chance.random() < (0.8 if position % 100 < 30 else 0.45):
            position += 1
            job = chance.choice("abcd")
            if chance.random() < 0.05:
                usual[job] = f"t{chance.randrange(8)}"
            run = f"{job} {position // 5 - chance.randrange(12)}"
            later = [[], [], [], [f"t{chance.randrange(8)}"]] if run in carried else []
            own = chance.choice([[usual[job]], *later])
            carried[run] = carried.get(run, NO_NAMES).union(own)
            pending[position] = job, run, carried[run]
            relations = Relations.of(job, (frozenset(own), NO_NAMES, NO_NAMES), (0,))
            add(schedule, position, job, relations, run)
        elif out:
            entry = out.pop(chance.randrange(len(out)))
            _, run, tables = pending.pop(entry.position)
            stored[run] = tables
            assert schedule.finish(entry)
            schedule.written(entry.position)
        for entry in take_all(schedule, pending):
            tables = pending[entry.position][2]
            assert not any(tables & pending[p][2] for p in pending if p < entry.position)
            out.append(entry)
        assert out or not pending
