"""Targets share the work of decoding and rewriting, which must never show in what they get."""

import json
import random

import pytest

from gateway.config.root import Config
from gateway.delivery import pipeline as pipeline_module
from gateway.delivery.pipeline import Pipeline
from gateway.events import sharing
from gateway.rewrite.rewriter import Rewriter
from tests.support.events import ROOT, run_event

SPARK_EVENT = json.loads((ROOT / "config/spark-event.json").read_text())
TARGETS = {
    "datahub": {"type": "datahub", "include_schema_metadata": False},
    "gravitino": {"type": "gravitino"},
    "renaming": {"type": "marquez", "facets": {"drop": ["columnLineage"]}},
    "excluding": {"type": "marquez", "datasets": {"exclude": ["*customers"]}},
    "other-lake": {"type": "marquez", "rewrite": {"metalake": "other"}},
    "plain": {"type": "openlineage"},
}


def pipeline(name):
    target = {"url": "http://127.0.0.1:9", **TARGETS[name]}
    config = Config.model_validate({"rewrite": {"metalake": "shared"}, "targets": {name: target}})
    return Pipeline(config.targets[name], config.rewrite_for(name))


def bodies(count, start=0):
    return [json.dumps(SPARK_EVENT | {"number": start + n}).encode() for n in range(count)]


@pytest.fixture
def sources(monkeypatch):
    monkeypatch.setattr(pipeline_module, "_sources", fresh := sharing.Sources())
    return fresh


def keep_pace(pipelines, start=0):
    """For long enough that the gateway comes to expect them all."""
    for body in bodies(200, start):
        for each in pipelines:
            each.prepare(body, "key", 1, None)


def test_each_target_gets_what_it_would_get_alone_whichever_comes_first(sources, monkeypatch):
    pipelines = {name: pipeline(name) for name in TARGETS}
    events = bodies(50, start=1000)
    with monkeypatch.context() as unshared:
        unshared.setattr(sharing, "_LARGEST_BODY", 0)
        alone = [{n: p.prepare(b, "key", 1, None) for n, p in pipelines.items()} for b in events]
    keep_pace(pipelines.values())
    rewrites, decodings = [], []
    rewrite, decode = Rewriter.rewrite, sharing.decode
    monkeypatch.setattr(Rewriter, "rewrite", lambda *given: rewrites.append(rewrite(*given)))
    monkeypatch.setattr(sharing, "decode", lambda body: decodings.append(body) or decode(body))
    chance = random.Random(1)
    for body, expected in zip(events, alone, strict=True):
        order = chance.sample(list(TARGETS), len(TARGETS))
        assert {name: pipelines[name].prepare(body, "key", 1, None) for name in order} == expected
    assert decodings == events
    assert len(rewrites) == 3 * len(events), "once for the four alike, and once each for two"


def test_carried_datasets_reach_no_other_target(sources):
    carrying, plain = pipeline("datahub"), pipeline("plain")
    keep_pace([carrying, plain] * 2)
    state = carrying.prepare(json.dumps(run_event()).encode(), "key", 1, None).run_state
    bare = json.dumps(run_event(inputs=[], outputs=[])).encode()
    for _ in range(2):
        assert json.loads(carrying.prepare(bare, "key", 2, state).bodies[0])["inputs"]
        assert not json.loads(plain.prepare(bare, "key", 2, None).bodies[0])["inputs"]


def test_nothing_is_held_for_a_target_that_has_fallen_behind(sources):
    pipelines = [pipeline(name) for name in ("plain", "gravitino", "datahub")]
    keep_pace(pipelines)
    assert not sources._held
    pipelines[0].prepare(bodies(1, start=200)[0], "key", 1, None)
    assert len(sources._held) == 1
    keep_pace(pipelines[:2], start=1000)
    assert not sources._held
    assert 0 < sum(map(len, sources._asked)) < sharing._MOST_BYTES
