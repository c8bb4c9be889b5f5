"""The schedule against a plain reading of its rule: nothing waits too little, or too much."""

import random

import pytest

from gateway.buffer.order import schedule as module
from gateway.buffer.order.schedule import Schedule
from gateway.buffer.protocol import Entry
from gateway.events.relations import (
    MENTIONED,
    NO_NAMES,
    NO_RELATED_NAMES,
    TO_ALL,
    UNKNOWN,
    EventHead,
    Relations,
)
from gateway.events.replay_tokens import with_only_inputs


def written(*names):
    return frozenset((name, UNKNOWN) for name in names)


def read(*names, says=2):
    return frozenset((name, says) for name in names)


def random_relations(chance, job):
    if chance.random() < 0.01:
        return TO_ALL
    tables = written(*(f"t{chance.randrange(40)}" for _ in range(chance.randrange(3))))
    parents = read(*[f"j{chance.randrange(12)}"][: chance.random() < 0.3], says=MENTIONED)
    return Relations.of(job, (NO_NAMES, tables, parents))


def are_related(one, other):
    (job, ours), (other_job, theirs) = one, other
    return bool(
        ours.to_all
        or theirs.to_all
        or ours.parts[1] & theirs.parts[1]
        or job in {other_job, *dict(theirs.parts[2])}
        or other_job in dict(ours.parts[2])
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


@pytest.mark.parametrize("seed", range(60))
def test_reads_go_together_only_when_one_that_says_the_same_has_been_delivered(seed, monkeypatch):
    monkeypatch.setattr(module, "_FIRST_PRUNE", 8)
    chance, schedule = random.Random(seed), Schedule(lambda _: NO_RELATED_NAMES)
    pending, out, delivered, most_at_once = {}, [], set(), 0

    def conflicts(position, other):
        (job, table, says), (other_job, other_table, other_says) = pending[position], pending[other]
        is_unsure = says != other_says or says == UNKNOWN or (table, says) not in delivered
        return job == other_job or (table == other_table and is_unsure)

    for position in range(1, 10**6):
        if position < 400 and chance.random() < (0.8 if position % 100 < 40 else 0.3):
            job, table = f"j{chance.randrange(12)}", chance.choice(["fixed", "t", "u"])
            says = 2 if table == "fixed" else chance.choice([2] * 6 + [3, UNKNOWN])
            pending[position] = job, table, says
            add(
                schedule,
                position,
                job,
                Relations.of(job, (read(table, says=says), NO_NAMES, NO_NAMES)),
            )
        elif out:
            entry, is_delivered = out.pop(chance.randrange(len(out))), chance.random() < 0.5
            assert schedule.finish(entry)
            schedule.written(entry.position, was_delivered=is_delivered)
            _, *said = pending.pop(entry.position)
            delivered |= {tuple(said)} if is_delivered else set()
        elif position > 400:
            break
        if pending and seed % 2 and chance.random() < 0.03:
            schedule.drop_through(through := chance.choice(list(pending)[:6]))
            pending = {each: event for each, event in pending.items() if each > through}
            out = [entry for entry in out if not entry.withdrawn or schedule.finish(entry)]
        for entry in take_all(schedule, pending):
            assert not any(conflicts(entry.position, p) for p in pending if p < entry.position)
            out.append(entry)
        most_at_once = max(most_at_once, sum(pending[e.position][1] == "fixed" for e in out))
        behind = schedule.behind(out)
        assert sum(each.total() for each in behind) >= len(pending) - len(out)
    assert (pending, schedule.pending) == ({}, 0)
    assert most_at_once > 1


def test_a_read_that_may_not_be_sent_does_not_stand_for_the_first():
    schedule, pending = Schedule(lambda _: NO_RELATED_NAMES), dict(enumerate("aabcd"))
    reads = Relations.of("a", (read("t"), NO_NAMES, NO_NAMES), (0,))
    add(schedule, 0, "a", reads, run="r")
    add(schedule, 1, "a", Relations.of("a", NO_RELATED_NAMES, (0,)), run="r")
    for position in (2, 3, 4):
        job = pending[position]
        add(schedule, position, job, Relations.of(job, reads.parts))
    for position, is_delivered in enumerate([False, True, True]):
        [entry] = take_all(schedule, pending)
        assert entry.position == position
        schedule.finish(entry)
        schedule.written(position, was_delivered=is_delivered)
    assert [entry.position for entry in take_all(schedule, pending)] == [3, 4]


class Readers:
    """Each event is of a job of its own, and says something of one table."""

    def __init__(self):
        self.schedule, self.pending = Schedule(lambda _: NO_RELATED_NAMES), {}

    def add(self, first, *said):
        for position, says in enumerate(said, first):
            self.pending[position] = (job := f"j{position}"), says
            parts = read("t", says=says), NO_NAMES, NO_NAMES
            add(self.schedule, position, job, Relations.of(job, parts))

    def deliver(self, replay=None):
        """Return the positions of those that go together."""
        entries = list(take_all(self.schedule, self.pending))
        for entry in entries:
            entry.replay = replay
            self.schedule.finish(entry)
            self.schedule.written(entry.position)
        return [entry.position for entry in entries]


@pytest.mark.parametrize("other", [3, UNKNOWN], ids=["read", "write"])
@pytest.mark.parametrize("comes_early", [False, True])
def test_what_reads_have_told_is_void_once_another_event_says_something_else(other, comes_early):
    readers = Readers()
    readers.add(1, 2, 2, *[other][:comes_early])
    assert [readers.deliver(), readers.deliver()] == [[1], [2]]
    readers.add(3, *[other][comes_early:])
    assert readers.deliver() == [3]
    readers.schedule.reset()
    readers.add(4, 2, 2, 2)
    assert [readers.deliver(), readers.deliver()] == [[4], [5, 6]]


def test_a_read_that_a_replay_sends_without_its_inputs_does_not_stand_for_the_first():
    readers = Readers()
    readers.add(1, 2, 2, 2, 2)
    assert readers.deliver(with_only_inputs("again", [])) == [1]
    assert [readers.deliver(), readers.deliver()] == [[2], [3, 4]]


def test_an_entry_that_is_out_is_withdrawn_when_new_names_put_another_before_it():
    schedule, pending = Schedule(lambda _: NO_RELATED_NAMES), {1: ("a",), 2: ("b",)}
    for position, (job,) in pending.items():
        add(schedule, position, job, Relations.of(job, NO_RELATED_NAMES))
    first, second = take_all(schedule, pending)
    schedule.release(first)
    schedule.reset()
    for position, (job,) in pending.items():
        add(schedule, position, job, Relations.of(job, (NO_NAMES, written("t"), NO_NAMES)))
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
        paths = read(f"in/{position}"), written(f"out/{position}"), read("app", says=MENTIONED)
        add(schedule, position, "flood", Relations.of("flood", paths))
    assert not schedule.is_full


def test_a_flood_of_runs_on_the_same_tables_leaves_room_for_other_jobs(monkeypatch):
    monkeypatch.setattr(module, "MOST_UNITS", 10_000)
    schedule = Schedule(lambda _: NO_RELATED_NAMES)
    relations = Relations.of("stream", (read("in"), written("out"), NO_NAMES), (0, 1))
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
            carried[run] = carried.get(run, NO_NAMES) | written(*own)
            pending[position] = job, run, carried[run]
            relations = Relations.of(job, (written(*own), NO_NAMES, NO_NAMES), (0,))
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
