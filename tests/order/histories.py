"""Random histories of whole runs, and what a Marquez target is to be sent for them."""

import json
import uuid

from pydantic import TypeAdapter

from gateway.targets.registry import Target, make_adapter
from gateway.transform.pipeline import Pipeline
from gateway.transform.shape.state import EveryState
from tests.support.events import facet, run_event

NAMESPACE = "postgres://db.example:5432"


def table(name, columns=("id",), description=None, made_from=None):
    facets = {"schema": facet(fields=[{"name": each, "type": "int"} for each in columns])}
    if description:
        facets["documentation"] = facet(description=description)
    if made_from:
        source = {"namespace": NAMESPACE, "name": made_from, "field": "id"}
        facets["columnLineage"] = facet(fields={"id": {"inputFields": [source]}})
    return {"namespace": NAMESPACE, "name": name, "facets": facets}


class Runs:
    """Numbers the events that it makes in the order in which they are asked for."""

    def __init__(self):
        self._runs = self._events = 0

    def steps(self, job, inputs=(), outputs=(), *, end="COMPLETE", parent=None, bare=None):
        """Yield a run's START and its end. The one named by `bare` has no datasets."""
        self._runs += 1
        run_id = str(uuid.UUID(int=self._runs, version=4))
        for kind in ("START", end):
            self._events += 1
            sides = ([], []) if kind == bare else (list(inputs), list(outputs))
            event = run_event(job, self._events, kind, inputs=sides[0], outputs=sides[1])
            event["run"]["runId"] = run_id
            if parent:
                above = {"run": {"runId": parent["run"]["runId"]}, "job": parent["job"]}
                event["run"]["facets"]["parent"] = facet(**above)
            yield event

    def whole(self, *arguments, **keywords):
        return list(self.steps(*arguments, **keywords))


def random_history(chance, length, streams=()):
    """Runs overlap. Most jobs read one of two tables, and some read the one that they write."""
    runs, events, open_runs = Runs(), [], {}
    tables = [f"t{n}" for n in range(8)]
    jobs = {
        f"job-{n}": (
            {chance.choice(tables[:2]), *chance.sample(tables, chance.randrange(2))},
            chance.choice([None, *tables[1:], *tables[4:]]),
        )
        for n in range(10)
    }
    dag = runs.steps("dag")
    events.append(dag_start := next(dag))
    while len(events) < length or open_runs:
        job = chance.choice([*(jobs if len(events) < length else ()), *open_runs, *open_runs])
        if job in open_runs:
            events.append(next(open_runs.pop(job)))
            continue
        read, written = jobs[job]
        if chance.random() < 0.15:
            read = {*read, chance.choice(tables)}

        def said(name, **more):
            description = chance.choice(["new", "newer"]) if chance.random() < 0.15 else None
            return table(name, description=description, **more)

        open_runs[job] = runs.steps(
            job,
            [said(name) for name in sorted(read)],
            [said(written, made_from=min(read))] if written else [],
            end="FAIL" if chance.random() < 0.15 else "COMPLETE",
            parent=dag_start if job < "job-3" else None,
            bare=chance.choice([None, None, "START", "COMPLETE"]),
        )
        events.append(next(open_runs[job]))
    for event in events:
        if event["job"]["name"] in streams:
            kind = facet(processingType="STREAMING", integration="SPARK", jobType="SQL_JOB")
            event["job"]["facets"] = {"jobType": kind}
    return [*events, next(dag)]


def as_sent(events):
    """What a Marquez target with default settings gets, if the events go one at a time."""
    target = TypeAdapter(Target).validate_python({"type": "marquez", "url": "http://127.0.0.1:9"})
    pipeline, states, sent = Pipeline(target, None, make_adapter), EveryState(), []
    for position, event in enumerate(events, 1):
        run, body = event["run"]["runId"], json.dumps(event).encode()
        prepared = pipeline.prepare(body, "key", position, states[run], other_states=states)
        states[run] = prepared.run_state or states[run]
        states.update(prepared.other_states)
        sent += map(json.loads, prepared.bodies)
    return sent
