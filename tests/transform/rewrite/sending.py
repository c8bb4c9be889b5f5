"""Events through learning and a target's pipeline, named afterwards as behind a backlog."""

import json

from gateway.events.footprint import footprint_of
from gateway.events.identifiers import identifier_of
from gateway.events.model import Summary
from gateway.events.relations import run_key
from gateway.locations.learner import Learner
from gateway.locations.recorder import Recorder
from gateway.transform.rewrite.learned import EVERYONE
from gateway.transform.shape.state import EveryState
from tests.support.events import run_event
from tests.transform.rewrite.support import LAKE, pipeline_for


class Accepted:
    """A dataset stands for an event that writes it. An event's time is its number."""

    def __init__(self, *events):
        learner = Learner()
        self.memory, self.events = learner.memory, []
        self._recorder = Recorder(learner)
        self.add(*events)

    def add(self, *events, key="key"):
        for each in events:
            number = len(self.events)
            event = each if "job" in each else run_event("j", number, inputs=[], outputs=[each])
            namespace, job = identifier_of(event["job"])
            summary = Summary("run", job, namespace, None, event["eventType"], event["eventTime"])
            self._recorder.learn(footprint_of(event), summary, key, EVERYONE, number)
            self.events.append((event, key))

    def pipeline(self, found=None, target=None, **rewrite):
        return pipeline_for(LAKE | rewrite, found, self.memory, **target or {})

    def sent(self, *arguments, **rewrite):
        pipeline, states, sent = self.pipeline(*arguments, **rewrite), EveryState(), []
        for at, (event, key) in enumerate(self.events):
            run = run_key(event["run"]["runId"], *identifier_of(event["job"]))
            prepared = pipeline.prepare(
                json.dumps(event).encode(), key, at, states[run], at, states
            )
            states.update(prepared.other_states)
            states[run] = prepared.run_state or states[run]
            sent += map(json.loads, prepared.bodies)
        return sent

    def names(self, *arguments, **rewrite):
        sent = self.sent(*arguments, **rewrite)
        return [one["name"] for each in sent for one in each["inputs"] + each["outputs"]]

    def explained(self, *arguments, **rewrite):
        pipeline = self.pipeline(*arguments, **rewrite)
        bodies = (json.dumps(event).encode() for event, _ in self.events)
        return [each for at, body in enumerate(bodies) for each in pipeline.explain(body, at)]


def with_suggestions(rewrite, explained):
    """Return the settings with every suggested entry after their own, each for a new catalog."""
    rewrite = dict(rewrite)
    entries = dict.fromkeys(each.suggestion for each in explained if each.suggestion)
    narrow_first = sorted(entries, key=lambda each: not (each.name_prefix or each.storage_layer))
    for number, entry in enumerate(narrow_first):
        name = (
            {"catalog": f"new{number}"} if entry.kind == "source" else {"table": f"new.s.t{number}"}
        )
        key = f"{entry.kind}s"
        rewrite[key] = [*rewrite.get(key, ()), entry.matchers | name]
    return rewrite
