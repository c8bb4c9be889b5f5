"""The names that are shown, worked out from a footprint, against those in the real payloads."""

import json
from contextlib import suppress

import pytest
from pydantic import TypeAdapter

from gateway.config.root import Config
from gateway.config.sections.rewrite import Rewrite
from gateway.events.codec import decode
from gateway.events.footprint import footprint_of
from gateway.events.identifiers import datasets_by_side
from gateway.events.verdicts import Unfit
from gateway.ingest.records import EventCleaner
from gateway.ingest.refusal import Refusal
from gateway.targets.registry import Target, make_adapter
from gateway.transform.pipeline import Pipeline
from tests.support.events import SAMPLES, corpus, facet, run_event, sample
from tests.targets.test_contract import RIGS

URL = {"url": "http://127.0.0.1:9"}
RENAME = {
    "dataset_names": [{"pattern": "orders", "replacement": "or.ders"}],
    "job_names": [{"pattern": "a", "replacement": "(a)"}],
}
TARGETS = [
    *(name for name, rig in RIGS.items() if not rig.run_by),
    {"type": "gravitino", **URL, "unresolved_datasets": "omit"},
    {"type": "gravitino", **URL, "unresolved_datasets": "omit", "rename": RENAME},
    {"type": "datahub", **URL, "api": "ingest", "env": "DEV", "rename": RENAME},
    {"type": "datahub", **URL, "dataset_urns": "connectors", "trim_partitions": True},
    {"type": "datahub", **URL, "facets": {"drop": ["symlinks"]}, "platform_instance": "c"},
    {"type": "marquez", **URL, "datasets": {"exclude": ["*tmp*"]}},
]
REWRITE = Rewrite(metalake="lake", sources=[{"namespace": "postgres://*", "catalog": "pg"}])
LINK = facet(identifiers=[{"namespace": "hive://m", "name": "db.t", "type": "TABLE"}])
AWKWARD = [
    run_event("j, (1)\0", inputs=[{"namespace": "a b,c\0", "name": "x(\0)" + "y" * 2000}]),
    run_event(
        inputs=[{"namespace": "s3a://b", "name": "t"}, {"namespace": "s3://b", "name": "t/d=1"}],
        outputs=[{"namespace": "s3://b", "name": "t", "facets": {"symlinks": LINK}}],
    ),
]


def own():
    return AWKWARD + [e for file in sorted(SAMPLES.glob("*.json")) for e in sample(file.stem)]


@pytest.fixture(scope="module", params=[own, corpus])
def events(request):
    """One cleaned event for each footprint and type."""
    config, distinct = Config(), {}
    cleaner = EventCleaner(config.ingest, config.redact, config.server.max_event_datasets)
    for event in request.param():
        with suppress(Refusal):
            body = cleaner.clean(json.dumps(event).encode()).body
            distinct[footprint_of(event := decode(body)), event.get("eventType")] = body
    return distinct


@pytest.fixture(params=TARGETS, ids=str)
async def settings(request, tmp_path):
    if request.param not in [*RIGS]:
        return request.param
    async with RIGS[request.param](tmp_path) as rig:
        return rig.settings()


@pytest.mark.parametrize("rewrite", [None, REWRITE], ids=["original", "rewritten"])
async def test_the_names_shown_are_those_sent(events, settings, rewrite):
    pipeline = Pipeline(TypeAdapter(Target).validate_python(settings), rewrite, make_adapter)
    compared = 0
    for (footprint, event_type), body in events.items():
        try:
            prepared = pipeline.prepare(body, "key", 1, None)
        except Unfit:
            continue
        cut = decode(footprint)
        shown = pipeline.sent.datasets(cut, None)
        assert shown == pipeline.explain(body)
        # Whether a run has datasets to carry is not in a footprint.
        if prepared.skipped not in ("dataset_excluded", "no_inputs_or_outputs"):
            assert bool(pipeline.sent.why_skipped(cut, "key", event_type)) == bool(prepared.skipped)
        if prepared.skipped:
            continue
        compared += 1
        job, sent = pipeline.sent.job(cut, None), [each for each in shown if not each.excluded]
        documents = [*map(json.loads, prepared.bodies)]
        if "proposals" in documents[0]:
            keyed = {
                (proposal["aspectName"], proposal["entityUrn"])
                for document in documents
                for proposal in document["proposals"]
            }
            # A table that is being dropped is not mentioned until that is done.
            if event_type == "COMPLETE" or b'"DROP"' not in footprint:
                assert {each.name for each in sent} <= {urn for _, urn in keyed}
            assert job is None or ("dataJobInfo", job.name) in keyed
            continue
        [payload] = documents
        assert {(each.side, each.namespace, each.name) for each in sent} == {
            (side, each["namespace"], each["name"]) for side, each in datasets_by_side(payload)
        }
        if job:
            assert (job.namespace, job.name) == (
                payload["job"]["namespace"],
                payload["job"]["name"],
            )
    assert compared > 5
