"""Which run states a replica keeps when it cannot keep all."""

import time

from gateway.buffer.kafka import run_states
from gateway.buffer.kafka.run_states import KEPT_SECONDS, RENEW_SECONDS, KeptState, KeptStates
from tests.buffer.support import DELIVERED


def test_a_new_partitions_old_runs_do_not_push_out_those_under_way(monkeypatch):
    monkeypatch.setattr(run_states, "MOST_BYTES", 25_000)
    states, loaded = KeptStates(held={0, 1}), KeptStates(held={1})
    states.put("under way", KeptState(bytes(10_000), 0, at=3))
    loaded.put("oldest", KeptState(bytes(10_000), 1, at=1))
    loaded.put("old", KeptState(bytes(10_000), 1, at=2))
    states.merge(loaded, but_for={0})
    assert [key for key in ("oldest", "old", "under way") if not states.get(key)] == ["oldest"]
    assert states.unwritten == {"oldest": KeptState(b"", 1)}


def test_a_state_that_never_changes_lasts_while_its_run_has_events():
    states, long_ago = KeptStates(held={0}), time.time() - KEPT_SECONDS - 1
    states.put("ended", KeptState(b"state", 0, long_ago))
    states.put("streaming", KeptState(b"state", 0, long_ago))
    states.put("recent", KeptState(b"state", 0, time.time() - RENEW_SECONDS / 2))
    for run in ("streaming", "recent"):
        states.finished(run, 0, DELIVERED)
    states.trim(before=time.time() - KEPT_SECONDS)
    unwritten = {key: each.state for key, each in states.unwritten.items()}
    assert unwritten == {"streaming": b"state", "ended": b""}


def test_another_replicas_state_is_forgotten_but_not_deleted():
    states = KeptStates(held={0})
    states.put("children", KeptState(b"state", 1, at=1, is_shared=True))
    states.trim(before=2)
    assert not states
