"""What all types of target share: URLs, answers, tags, and which kinds of event they take."""

import pytest

from gateway.targets.base import Verdict
from gateway.targets.registry import make_adapter
from tests.support.events import corpus, run_event, sample
from tests.targets.adapting import (
    adapted,
    dataset,
    dataset_event,
    prepared,
    target_of,
    with_facet,
)

ENDPOINT = "/openapi/openlineage/api/v1/lineage"
INGEST = "/aspects?action=ingestProposalBatch"
HTTP_TARGETS = [
    {"type": "gravitino"},
    {"type": "marquez"},
    {"type": "openlineage"},
    {"type": "datahub"},
    {"type": "datahub", "api": "ingest"},
]


@pytest.mark.parametrize(
    ("settings", "base", "expected"),
    [
        ({"type": "gravitino"}, "", "/api/lineage"),
        ({"type": "gravitino"}, "/lake/", "/lake/api/lineage"),
        ({"type": "gravitino"}, "/api/lineage/", "/api/lineage"),
        ({"type": "marquez"}, "/api", "/api/api/v1/lineage"),
        ({"type": "marquez"}, "/mq/api/v1", "/mq/api/v1/lineage"),
        ({"type": "marquez"}, "/xapi/v1/lineage", "/xapi/v1/lineage/api/v1/lineage"),
        ({"type": "marquez"}, "/?tenant=a/b", "/api/v1/lineage?tenant=a/b"),
        ({"type": "datahub"}, "/api/gms", "/api/gms" + ENDPOINT),
        ({"type": "datahub"}, "/openapi/openlineage/", ENDPOINT),
        ({"type": "datahub"}, ENDPOINT, ENDPOINT),
        ({"type": "datahub", "api": "ingest"}, "/gms", "/gms" + INGEST),
        ({"type": "datahub", "api": "ingest"}, ENDPOINT, INGEST),
        ({"type": "datahub", "api": "ingest"}, INGEST, INGEST),
        ({"type": "openlineage"}, "", "/api/v1/lineage"),
        ({"type": "openlineage", "endpoint": "event/"}, "/v2", "/v2/event/"),
        ({"type": "openlineage", "endpoint": "/event"}, "/event", "/event"),
        ({"type": "openlineage", "endpoint": "/"}, "/hook/7?v=1", "/hook/7?v=1"),
    ],
)
def test_the_path_is_added_unless_it_is_there(settings, base, expected):
    target = target_of(**settings, url="https://api:8443" + base)
    assert make_adapter(target, None).url == "https://api:8443" + expected


def test_a_host_is_not_taken_for_part_of_the_path():
    target = target_of("gravitino", url="http://api/lineage")
    assert make_adapter(target, None).url == "http://api/lineage/api/lineage"


@pytest.mark.parametrize("settings", HTTP_TARGETS)
@pytest.mark.parametrize(
    ("verdict", "statuses"),
    [
        (Verdict.DELIVERED, [200, 201, 202, 204]),
        (Verdict.BAD_EVENT, [400, 409, 413, 422]),
        (
            Verdict.UNAVAILABLE,
            [301, 302, 307, 308, 401, 404, 405, 406, 408, 415, 429, 502, 503, 504],
        ),
        (Verdict.UNCLEAR, [403, 418, 500, 501, 507]),
    ],
)
def test_answers_mean_the_same_for_every_backend(settings, verdict, statuses):
    adapter = make_adapter(target_of(**settings), None)
    assert {adapter.classify(status, b"") for status in statuses} == {verdict}


@pytest.mark.parametrize("kind", ["file", "openlineage"])
def test_plain_targets_get_every_real_event_as_it_was_stored(kind):
    for result in prepared(target_of(kind), corpus()):
        assert (len(result.bodies), result.edits) == (1, {})


@pytest.mark.parametrize("kind", ["file", "openlineage", "gravitino", "marquez", "datahub"])
def test_a_well_formed_event_passes_untouched_with_what_is_unknown_in_it(kind):
    event = with_facet("facets", "grade", {"big": 10**40, "名": ["é", None]}, extra={"a": 1})
    assert adapted(kind, event) == (event, {})


@pytest.mark.parametrize("kind", ["file", "openlineage", "gravitino", "marquez"])
def test_env_and_orchestrator_become_tags_beside_the_producers_own(kind):
    own = [{"key": "team", "value": "cider"}, {"key": "env", "value": "laptop"}]
    event = with_facet("job", "tags", {"tags": own})
    document, edits = adapted(kind, event, env="staging", orchestrator="Dagster")
    tags = {tag["key"]: tag["value"] for tag in document["job"]["facets"]["tags"]["tags"]}
    assert tags == {"team": "cider", "env": "staging", "orchestrator": "Dagster"}
    assert len(document["job"]["facets"]["tags"]["tags"]) == 3
    assert edits == {"tags_added": 1}


def test_a_new_tags_facet_is_the_standard_one():
    tags = adapted("file", run_event(), env="DEV")[0]["job"]["facets"]["tags"]
    assert tags["_schemaURL"].endswith("/TagsJobFacet")
    assert tags["_producer"] == run_event()["producer"]
    assert tags["tags"] == [{"key": "env", "value": "DEV", "source": "LINEAGE_GATEWAY"}]


@pytest.mark.parametrize("event", [*sample("job-event"), dataset_event(dataset("hive", "a.b"))])
@pytest.mark.parametrize("settings", HTTP_TARGETS)
def test_only_backends_that_cannot_take_a_kind_skip_it(settings, event):
    (result,) = prepared(target_of(**settings, env="PROD"), [event])
    skips = settings in ({"type": "gravitino"}, {"type": "datahub"})
    expected = ("unsupported_kind", 0) if skips else (None, 1)
    assert (result.skipped, len(result.bodies)) == expected
