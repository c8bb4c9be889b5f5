"""Targets share one decoding of an event, which must never show in what they get."""

import json
import random
from collections import Counter
from contextlib import suppress

import pytest

from gateway.config.sections.ingest import Ingest, Redact
from gateway.events.codec import LARGEST_CACHED_BODY, decode_cached, encode
from gateway.events.verdicts import Unfit
from gateway.ingest.records import EventCleaner
from tests.events.test_identifiers import everywhere
from tests.support.events import ROOT, facet, run_event, sample
from tests.targets.adapting import dataset_event, job_event
from tests.targets.examples import awkward_event, rich_event
from tests.targets.test_any_event import spoiled_events
from tests.transform.rewrite.support import LAKE, column_lineage, dataset, pipeline_for, table

SPARK_EVENT = json.loads((ROOT / "config/spark-event.json").read_text())
REWRITE = {
    **LAKE,
    "sources": [{"namespace": "kafka://*", "catalog": "kafka"}],
    "locations": [{"prefix": "s3://files", "fileset": "c.s.files"}],
}
TARGETS = [
    {"type": "openlineage"},
    {"type": "openlineage", "env": "DEV"},
    {"type": "marquez"},
    {"type": "gravitino"},
    {"type": "gravitino", "unresolved_datasets": "omit"},
    {"type": "datahub"},
    {"type": "datahub", "orchestrator": "Mixed", "include_schema_metadata": False},
    {"type": "datahub", "orchestrator": "lower", "capture_column_level_lineage": False},
    {"type": "datahub", "api": "ingest"},
]
PREFIX = [{"pattern": "(.*)", "replacement": r"eu.\1"}]
STEPS = [
    {},
    {"rewrite": REWRITE},
    {"carry_datasets": True},
    {"drop_after_terminal": True, "throttle": {"running_seconds": 60}},
    {"trim_partitions": True},
    {"facets": {"drop": ["*"], "keep": ["parent"]}},
    {"datasets": {"exclude": ["*pears*"]}},
    {"rename": {"job_names": PREFIX}},
    {"rename": {"dataset_names": [{"pattern": ".*", "replacement": "one"}]}},
    {"max_event_bytes": 4096},
    {"carry_parent": True, "job_names_from_output": ["*"], "throttle": {"runs_seconds": 60}},
]


@pytest.fixture(scope="module")
def bodies():
    previous = facet(previousIdentifier=dataset("s3://wh", "db/old"))
    source = {**dataset("s3://files", "a/day=1"), "field": "round(a, 2)"}
    described = [
        table("db.new", lifecycleStateChange=previous, columnLineage=column_lineage(id=[source])),
        dataset("s3://files", "a/day=1", schema=facet(fields=[{"name": "id"}] * 2)),
        dataset("kafka://broker", "topic", datasetType=facet(datasetType="odd")),
        dataset("lake", "c.s.f", **{"fileset-location": facet(location="/")}),
    ]
    events = [
        run_event(outputs=described),
        run_event(event_type="START", inputs=[dataset("s3://b", "late")], outputs=[]),
        run_event(event_type="OTHER", schemaURL="", producer="not a URI"),
        everywhere(("s3://files", "pears/day=1"), ("a b", "job(")),
        *(SPARK_EVENT, rich_event(), job_event(), dataset_event(table("db.pears"))),
        *sample("partition-paths"),
        *map(awkward_event, range(10)),
        *random.Random(1).sample(list(spoiled_events()), 20),
    ]
    admit = EventCleaner(Ingest(), Redact()).clean
    admitted = [admit(json.dumps(each).encode()).body for each in events]
    return [body for body in admitted if len(body) <= LARGEST_CACHED_BODY]


@pytest.mark.parametrize("target", TARGETS, ids=lambda it: "-".join(map(str, it.values())))
def test_no_pipeline_changes_the_event_that_it_is_given(bodies, target):
    """Each step is also tried alone, since an earlier step's copy would hide what it does."""
    chance = random.Random(1)
    mixed = [{k: v for step in chance.sample(STEPS, 5) for k, v in step.items()} for _ in range(3)]
    edits = Counter()
    for steps in STEPS + mixed:
        pipeline, state = pipeline_for(**steps, **target), None
        for position, body in enumerate(bodies):
            event = decode_cached(body)
            before = encode(event)
            with suppress(Unfit):
                prepared = pipeline.prepare(body, "key", position, state)
                state = prepared.run_state or state
                edits += prepared.edits
            assert decode_cached(body) is event
            assert encode(event) == before, steps
    assert {"dataset_merged", "datasets_carried", "late_event_sent_as_end"} <= set(edits)
    assert {"dataset_excluded", "facet_dropped", "job_renamed", "partitions_trimmed"} <= set(edits)


def test_each_target_gets_what_it_would_get_alone_whichever_comes_first():
    pipelines = [pipeline_for(**steps, **target) for target in TARGETS for steps in STEPS]
    body = json.dumps(SPARK_EVENT).encode()

    def outcome(pipeline, body):
        try:
            return pipeline.prepare(body, "key", 1, None)
        except Unfit as error:
            return str(error)

    alone = {each: outcome(each, body + b" " * LARGEST_CACHED_BODY) for each in pipelines}
    random.Random(1).shuffle(pipelines)
    assert {each: outcome(each, body) for each in pipelines} == alone


def test_carried_datasets_reach_no_other_target():
    carrying, plain = pipeline_for(carry_datasets=True), pipeline_for()
    state = carrying.prepare(json.dumps(run_event()).encode(), "key", 1, None).run_state
    bare = json.dumps(run_event(inputs=[], outputs=[])).encode()
    for _ in range(2):
        assert json.loads(carrying.prepare(bare, "key", 2, state).bodies[0])["inputs"]
        assert not json.loads(plain.prepare(bare, "key", 2, None).bodies[0])["inputs"]
