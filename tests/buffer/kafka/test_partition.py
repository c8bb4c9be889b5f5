"""A partition's bookkeeping, against a log held in a list."""

import random
from itertools import combinations, pairwise

import pytest
from msgspec.structs import replace

from gateway.buffer.kafka import partition
from gateway.buffer.kafka.checkpoint import MOST_JOBS, Checkpoint, Overflow, Tenure
from gateway.buffer.kafka.long_checkpoints import _MOST_CHANGES
from tests.buffer.kafka.support import Owner, Tables, stored
from tests.buffer.support import DEAD


def shake(owner, chance, crashes):
    """Do things in a random order, and return what must arrive after each replay was asked for."""
    demands = []
    for _ in range(300):
        roll = chance.random()
        if roll < 0.15:
            owner.ordering.tables[len(owner.jobs)] = chance.choice(["", "", "s", "t", "u"])
            owner.jobs.append(chance.choice("uvwxyz"))
        elif roll < 0.37:
            owner.read(chance.choice([1, 2, 4, 50]))
        elif roll < 0.6:
            owner.take()
        elif roll < 0.8:
            if owner.out:
                owner.finish(chance.choice(owner.out))
        elif roll < 0.82:
            if owner.out:
                owner.partition.release(owner.out.pop())
        elif roll < 0.89:
            owner.commit()
        elif roll < 0.9:
            owner.partition.recall()
        elif roll < 0.92:
            owner.reader.reorder()
        elif roll < 0.94:
            if offsets := owner.offsets_of(job := chance.choice("wx")):
                owner.ask_replay({job: (first := chance.choice(offsets))})
                demands.append((job, first, len(owner.arrivals[job])))
        elif roll < 0.98:
            owner.follow()
        elif crashes:
            owner.restart()
        else:
            owner.partition.recall()
            for entry in list(owner.out):
                owner.finish(entry)
            owner.commit()
            owner.restart()
    return demands


@pytest.mark.parametrize("cramped", [True, False])
@pytest.mark.parametrize("crashes", [True, False])
def test_any_history_leaves_related_events_in_order_and_the_newest_last(
    crashes, cramped, monkeypatch
):
    if cramped:
        for name, value in {"SHORT_SEARCH": 0, "MOST_UNITS": 45, "_FEWEST_UNITS": 1}.items():
            monkeypatch.setattr(partition, name, value)
    for seed in range(120):
        owner = Owner(room=3000, most_jobs=2) if cramped else Owner()
        demands = shake(owner, random.Random(seed), crashes)
        owner.follow()
        for entry in list(owner.out):
            owner.finish(entry)
        owner.deliver()
        for job in set(owner.jobs):
            offsets, arrivals = owner.offsets_of(job), owner.arrivals[job]
            assert list(dict.fromkeys(arrivals)) == offsets, seed
            places = [offsets.index(offset) for offset in arrivals]
            assert all(b <= a + 1 for a, b in pairwise(places)), seed
        last = {offset: turn for turn, offset in enumerate(owner.sequence)}
        first = {offset: owner.sequence.index(offset) for offset in last}
        for a, b in combinations(range(len(owner.jobs)), 2):
            if owner.are_related(a, b):
                assert (first[a] < first[b], last[a] < last[b]) == (True, True), (seed, a, b)
        for job, offset, since in demands:
            assert offset in owner.arrivals[job][since:], seed
        final = owner.partition.checkpoint()
        assert (final.commit()[0], final.pending) == (len(owner.jobs), 0), seed
        assert final.rewinds_done == len(owner.rewinds) - 1, seed


def test_a_dead_event_holds_its_relatives_and_comes_again_until_its_letter_is_written():
    owner = Owner("xyz", tables={0: "t", 1: "t"})
    owner.read()
    owner.finish(owner.take(), DEAD)
    owner.deliver()
    owner.commit()
    owner.restart()
    owner.deliver()
    assert owner.sequence == [0, 2, 0, 1]


def test_a_relative_waits_for_the_commit_but_the_same_run_does_not():
    owner = Owner("xxy", tables={1: "t", 2: "t"})
    owner.read()
    owner.finish(owner.take())
    owner.finish(owner.take())
    assert (owner.take(), owner.partition.wants_commit) == (None, True)
    owner.commit()
    assert owner.take().position == 2


def test_what_is_delivered_before_a_rewind_is_applied_comes_again_with_its_token():
    owner = Owner("x", tables={0: "t", 1: "t"})
    owner.deliver()
    owner.ask_replay({"x": 0})
    owner.jobs += "yz"
    owner.deliver()
    owner.follow()
    owner.read()
    owner.finish(owner.take())
    owner.commit()
    owner.restart()
    owner.read()
    entry = owner.take()
    assert (entry.position, entry.replay, owner.take()) == (1, "token-0", None)


def test_a_reload_repeats_nothing_and_counts_each_skip_once():
    owner = Owner("sxysxyk")
    owner.ordering.skipped_jobs = "k"
    owner.deliver(stuck="sy")
    owner.view.ordering = Tables()
    owner.view.ordering.skipped_jobs = "ky"
    owner.reader.reorder()
    stuck, filtered = owner.out
    owner.finish(stuck)
    owner.read()
    assert filtered.withdrawn
    owner.partition.release(filtered)
    owner.deliver()
    assert (owner.arrivals, len(owner.skips)) == ({"x": [1, 4], "s": [0, 3]}, 3)
    assert owner.partition.checkpoint().pending == 0


def test_a_hand_over_repeats_nothing_that_passed_a_stuck_job():
    owner = Owner("sxyxysxy")
    owner.deliver(stuck="s")
    owner.commit()
    assert owner.committed[0] == 0
    assert owner.partition.checkpoint().pending == 2
    owner.restart()
    owner.deliver()
    assert owner.arrivals == {"s": [0, 5], "x": [1, 3, 6], "y": [2, 4, 7]}


def test_a_replay_leaves_other_jobs_alone_and_resumes_where_it_was():
    owner = Owner("xyxyxy")
    owner.deliver()
    owner.ask_replay({"x": 0})
    owner.follow()
    owner.read()
    owner.finish(owner.take())
    owner.commit()
    owner.restart()
    owner.jobs += "xy"
    owner.read()
    tokens = {}
    while entry := owner.take():
        tokens[entry.position] = entry.replay
        owner.finish(entry)
        owner.commit()
    assert tokens == {2: "token-0", 4: "token-0", 6: None, 7: None}


def test_more_waiting_jobs_than_a_checkpoint_holds_fit_the_brokers_limit_and_lose_nothing():
    jobs = [f"job-{n}" for n in range(3 * MOST_JOBS)]
    owner = Owner(jobs * 2, most_jobs=MOST_JOBS)
    owner.deliver(stuck=jobs[::2])
    owner.commit()
    owner.restart()
    owner.deliver()
    assert all(set(owner.arrivals[job]) == set(owner.offsets_of(job)) for job in jobs)

    huge = 10**13
    figures = dict.fromkeys(("rewound_to", "rewound_end", "pending", "delivered", "dropped"), huge)
    figures |= {"last_delivered": huge, "widened": True, "states": Tenure(10**16, 10**16)}
    owed = {2**32 - 1 - n: huge for n in range(MOST_JOBS)}
    fullest = Checkpoint(lineage_gateway=1, frontier=huge, owed=owed, halted="x" * 150, **figures)
    changes = dict(list(owed.items())[:_MOST_CHANGES])
    shortened = replace(fullest, owed={}, overflow=Overflow([huge] * 10, changes, huge, huge))
    assert max(len(each.commit()[1]) for each in (fullest, shortened)) < 4096


def test_a_replay_reaches_into_the_time_when_the_target_was_absent():
    owner = Owner("xyxyxy", gaps=[(2, 4)])
    owner.deliver()
    owner.ask_replay({"x": 0})
    owner.follow()
    owner.deliver()
    assert owner.arrivals == {"x": [0, 4, 0, 2, 4], "y": [1, 5]}


def test_a_record_counts_up_to_its_deadline_and_not_after():
    owner = Owner()
    owner.reader.read(stored("x", 0, timestamp=10))
    owner.reader.read(stored("x", 1, timestamp=11))
    assert (owner.take().position, owner.partition.checkpoint().pending) == (0, 1)


def test_retention_behind_the_frontier_costs_only_what_was_pending():
    owner = Owner("sxxxsxxx")
    owner.deliver(stuck="s")
    owner.commit()
    owner.jobs += "xxxx"
    owner.restart()
    owner.reader.fit(10, 12)
    owner.deliver()
    assert owner.partition.checkpoint().dropped == 2 + 2
    assert owner.arrivals["x"][-2:] == [10, 11]


def test_a_log_that_began_anew_is_sent_from_its_start():
    owner = Owner("xxxxxx")
    owner.deliver()
    owner.jobs = list("yy")
    owner.reader.fit(0, 2)
    owner.deliver()
    assert owner.arrivals["y"] == [0, 1]
