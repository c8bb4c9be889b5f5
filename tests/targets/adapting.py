"""Takes events the gateway's way, without its process: cleaning, pipeline, sender."""

import json
from collections import Counter

from pydantic import TypeAdapter

from gateway.config.sections.ingest import Ingest, Redact
from gateway.config.sections.rewrite import Rewrite
from gateway.events.relations import run_key
from gateway.ingest.records import EventCleaner
from gateway.targets.base import Verdict
from gateway.targets.registry import Target, make_adapter, open_sender
from gateway.transform.pipeline import Pipeline
from tests.support.events import facet, run_event
from tests.transform.rewrite.support import prepare_with

LAKE = {"metalake": "lake"}

_REPAIRING = EventCleaner(Ingest(), Redact())
_TARGET = TypeAdapter(Target)


def target_of(type, **settings):  # noqa: A002
    places = {"file": {"path": "events.jsonl"}, "kafka": {}}
    where = places.get(type, {"url": "http://catalog.example"})
    return _TARGET.validate_python({"type": type, **where, **settings})


def prepared(target, events, rewrite=None, cleaner=_REPAIRING):
    """Yield what the pipeline makes of each event, with states kept between them."""
    pipeline = Pipeline(target, rewrite and Rewrite(**rewrite), make_adapter)
    states = {}
    for position, event in enumerate(events):
        admitted = cleaner.clean(json.dumps(event).encode())
        summary = admitted.summary
        run = run_key(summary.run_id, summary.namespace, summary.job)
        yield prepare_with(states, pipeline, admitted.body, "key", position, run)


def adapted(type, event, rewrite=None, **settings):  # noqa: A002
    """The one document that a target gets for an event, and the edits counted."""
    (result,) = prepared(target_of(type, **settings), [event], rewrite)
    (body,) = result.bodies
    return json.loads(body), result.edits


async def deliver(backend, *events, rewrite=None, cleaner=_REPAIRING, **settings):
    """Send events to a stand-in, which must take them. Return the edits and skips counted."""
    target = target_of(**backend.target(**settings))
    sender = open_sender(
        target, Pipeline(target, rewrite and Rewrite(**rewrite), make_adapter).adapter
    )
    counted = Counter()
    try:
        for result in prepared(target, events, rewrite, cleaner):
            counted += result.edits + Counter([result.skipped] if result.skipped else [])
            for body in result.bodies:
                answer = await sender.send(body, "job", None)
                why = getattr(backend, "causes", [])[-1:]
                assert answer.verdict == Verdict.DELIVERED, (answer, why, body[:5000])
    finally:
        await sender.close()
    return counted


async def status_unadapted(backend, event):
    """What a stand-in answers to the event as a producer would send it."""
    target = target_of(**backend.target())
    sender = open_sender(target, Pipeline(target, None, make_adapter).adapter)
    try:
        return (await sender.send(json.dumps(event).encode(), "job", None)).status
    finally:
        await sender.close()


def dataset(namespace, name, **facets):
    """A dataset; each keyword is a facet's content."""
    content = {key: facet(**value) for key, value in facets.items()}
    return {"namespace": namespace, "name": name, **({"facets": content} if facets else {})}


def columns(**sources):
    """A columnLineage facet's content, from each column's dataset and field."""
    return {
        "fields": {
            column: {
                "inputFields": [{"namespace": of["namespace"], "name": of["name"], "field": it}]
            }
            for column, (of, it) in sources.items()
        }
    }


def with_facet(owner, name, content, **overrides):
    """An event with one more facet, on its run, its job, or a group of a dataset's facets."""
    event = run_event(**overrides)
    holder = event.get(owner) or event["inputs" if owner == "inputFacets" else "outputs"][0]
    holder.setdefault(owner if owner.endswith("acets") else "facets", {})[name] = facet(**content)
    return event


def parent(namespace="orchard", name="harvest", **content):
    run = {"runId": "0192bebd-a11d-7ce8-8ef2-0170af5329d5"}
    return {"run": run, "job": {"namespace": namespace, "name": name}, **content}


def job_event(**overrides):
    event = run_event(**overrides)
    return {key: event[key] for key in ("eventTime", "producer", "job", "inputs", "outputs")}


def dataset_event(subject):
    event = run_event()
    return {"eventTime": event["eventTime"], "producer": event["producer"], "dataset": subject}


def names(datasets):
    return [(each["namespace"], each["name"]) for each in datasets]
