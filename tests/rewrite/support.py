"""Datasets to rewrite, and a target's pipeline driven as delivery drives it."""

import json
from collections import Counter

from pydantic import TypeAdapter

from gateway.config.rewrite import Rewrite
from gateway.config.targets import Target
from gateway.delivery.pipeline import Pipeline
from tests.support.events import facet, run_event
from tests.support.sharing import prepare_shared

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


def pipeline_for(rewrite=None, discovered=None, **settings):
    target = _targets.validate_python(
        {"type": "openlineage", "url": "http://127.0.0.1", **settings}
    )
    return Pipeline(target, rewrite and Rewrite(**rewrite), discovered or {})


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
        self.position += 1
        run = event.get("run", {}).get("runId")
        body, position = json.dumps(event).encode(), position or self.position
        self.last = prepare_shared(self.pipeline, body, key, position, self.states.get(run))
        if self.last.run_state is not None:
            self.states[run] = self.last.run_state
        self.edits += self.last.edits
        if self.last.skipped:
            return None
        (body,) = self.last.bodies
        return json.loads(body)

    def input(self, one):
        """Return what becomes of a dataset that is an event's only one."""
        (sent,) = self.send(run_event(inputs=[one], outputs=[]))["inputs"]
        return sent

    def explain(self, *inputs):
        return self.pipeline.explain(json.dumps(run_event(inputs=inputs, outputs=[])).encode())


def dataset_event(one):
    static = {key: run_event()[key] for key in ("eventTime", "producer", "schemaURL")}
    return {**static, "dataset": one}
