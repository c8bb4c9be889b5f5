"""Datasets to rewrite, and a target's pipeline driven as delivery drives it."""

import json
from collections import Counter
from math import inf

from pydantic import TypeAdapter

from gateway.config.sections.rewrite import Rewrite
from gateway.events.identifiers import identifier_of
from gateway.events.relations import run_key
from gateway.targets.registry import Target, make_adapter
from gateway.transform.pipeline import Pipeline
from gateway.transform.rewrite.known import Known
from gateway.transform.rewrite.rewriter import Rewriter
from gateway.transform.shape.state import EveryState
from tests.support.events import facet, run_event

LAKE = {"metalake": "lake"}
HMS = "hive://hms:9083"

_targets = TypeAdapter(Target)


def dataset(namespace, name, **facets):
    return {"namespace": namespace, "name": name, **({"facets": facets} if facets else {})}


def link(namespace, name, kind="TABLE"):
    return facet(identifiers=[{"namespace": namespace, "name": name, "type": kind}])


def table(name, path=None, **facets):
    """A Hive table as Spark reports it: by its path, with its name in a symlink."""
    return dataset("s3://wh", path or name.replace(".", "/"), symlinks=link(HMS, name), **facets)


def reference(to, field="id", **more):
    return {"namespace": to["namespace"], "name": to["name"], "field": field, **more}


def column_lineage(**columns):
    return facet(fields={name: {"inputFields": sources} for name, sources in columns.items()})


def sources_of(output, column):
    return names(output["facets"]["columnLineage"]["fields"][column]["inputFields"])


def names(datasets):
    return [each["name"] for each in datasets]


def pipeline_for(rewrite=None, discovered=None, memory=None, /, **settings):
    """`discovered` is what is known, or the names of filesets by their locations."""
    target = _targets.validate_python(
        {"type": "openlineage", "url": "http://127.0.0.1", **settings}
    )
    rewrite = rewrite and Rewrite(**rewrite)
    if not isinstance(known := discovered or {}, Known):
        known = Known(fileset_locations={name: (uri,) for uri, name in known.items()})
    rewriter = rewrite and Rewriter(rewrite, known)
    return Pipeline(target, rewrite, make_adapter, rewriter, memory)


def prepare_with(states, pipeline, body, key, position, run):
    """Prepare an event with the states that it asks for, and keep those that it changes."""
    prepared = pipeline.prepare(body, key, position, states.get(run), inf, EveryState(states))
    if prepared.run_state is not None:
        states[run] = prepared.run_state
    states.update(prepared.other_states)
    return prepared


class Feed:
    """Numbers events and keeps each run's state, as the buffer does."""

    def __init__(self, rewrite=None, discovered=None, **settings):
        self.pipeline = pipeline_for(rewrite, discovered, **settings)
        self.states = {}
        self.edits = Counter()
        self.position = 0
        self.last = None

    def send(self, event, position=None, key="spark"):
        """Return what the target gets, or None if the event is skipped."""
        (sent,) = self.send_all([event], position, key) or [None]
        return sent

    def send_all(self, events, first=None, key="spark"):
        """Return all that the target gets. With `first`, they come again from that position."""
        sent = []
        for index, event in enumerate(events):
            self.position += 1
            position = first + index if first else self.position
            run = "run" in event and run_key(event["run"]["runId"], *identifier_of(event["job"]))
            body = json.dumps(event).encode()
            self.last = prepare_with(self.states, self.pipeline, body, key, position, run)
            self.edits += self.last.edits
            sent += map(json.loads, self.last.bodies)
        return sent

    def input(self, one):
        """Return what becomes of a dataset that is an event's only one."""
        (sent,) = self.send(run_event(inputs=[one], outputs=[]))["inputs"]
        return sent

    def explain(self, *inputs):
        return self.pipeline.explain(json.dumps(run_event(inputs=inputs, outputs=[])).encode())


def dataset_event(one):
    static = {key: run_event()[key] for key in ("eventTime", "producer", "schemaURL")}
    return {**static, "dataset": one}
