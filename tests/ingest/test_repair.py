import copy
import uuid

import pytest
from hypothesis import given, reject, settings
from hypothesis import strategies as st

from gateway.ingest.refusal import Refusal
from tests.ingest.helpers import SECRET, admit, as_bytes, holding, refusal, stored, without
from tests.support.events import PRODUCER, SPEC, corpus, facet, run_event, sample

DATASET = {"namespace": "s3://orchard", "name": "pears"}
JOB = {"namespace": "orchard", "name": "nightly"}
DATASET_EVENT = {
    "eventTime": "2026-03-04T05:06:07Z",
    "producer": PRODUCER,
    "schemaURL": SPEC + "DatasetEvent",
    "dataset": DATASET,
}


@pytest.mark.parametrize(
    ("sent", "expected"),
    [
        ("2026-03-04 05:06:07+00:00", "2026-03-04T05:06:07Z"),
        ("2026-03-04t05:06:07,5z", "2026-03-04T05:06:07.5Z"),
        ("2026-03-04T05:06:07.123456789012+0530", "2026-03-04T05:06:07.123456789+05:30"),
        ("2026-03-04T05:06-03", "2026-03-04T05:06:00-03:00"),
        ("20260304T050607Z", "2026-03-04T05:06:07Z"),
        (" 2026/03/04 05:06:07 UTC\n", "2026-03-04T05:06:07Z"),
        ("2026-03-04 05:06:07.1 +0000 UTC", "2026-03-04T05:06:07.1Z"),
        ("2026-03-04T05:06:07+01:00[Europe/Paris]", "2026-03-04T05:06:07+01:00"),
        ("2026-03-04T05:06:07Z[UTC]", "2026-03-04T05:06:07Z"),
        ("2026-03-04 05:06:07 Asia/Tokyo", "2026-03-04T05:06:07+09:00"),
        ("Wed, 04 Mar 2026 05:06:07 GMT", "2026-03-04T05:06:07Z"),
        ("Wed Mar 04 05:06:07 UTC 2026", "2026-03-04T05:06:07Z"),
        ("2026-12-31T23:59:60Z", "2026-12-31T23:59:59.999Z"),
        ("2026-03-04T23:06:07+23:00", "2026-03-04T00:06:07Z"),
        (1772600767, "2026-03-04T05:06:07Z"),
        (1772600767.25, "2026-03-04T05:06:07.25Z"),
        ("1772600767123", "2026-03-04T05:06:07.123Z"),
        (1772600767123456789, "2026-03-04T05:06:07.123456789Z"),
    ],
)
def test_a_time_that_names_one_instant_becomes_rfc_3339(sent, expected):
    event = run_event(eventTime=sent)
    assert stored(event, assume_timezone="Asia/Kolkata")["eventTime"] == expected
    assert admit(event).repairs == {"time_format": 1}


@pytest.mark.parametrize(
    ("zone", "offset"), [("UTC", "Z"), ("America/New_York", "-05:00"), ("-03:30", "-03:30")]
)
def test_the_zoneless_sample_gets_the_assumed_zone(zone, offset):
    [event] = sample("zoneless-time")
    assert stored(event, assume_timezone=zone)["eventTime"] == event["eventTime"] + offset
    assert admit(event).repairs == {"time_zone": 1}


@pytest.mark.parametrize(
    "sent",
    [
        *("2026-03-04", "03/04/2026 05:06:07", "2026-03-04 05:06:07 CST", "yesterday", ""),
        *("2026-02-30T05:06:07Z", "2026-03-04T25:06:07Z", "2026-03-04T05:06:07[Mars/Olympus]"),
        *("0001-01-01T00:00:00+23:00", "٢٠٢٦-03-04T05:06:07Z", 12345, 20260304050607, True, {}),
    ],
)
def test_any_other_time_is_refused(sent):
    assert refusal(run_event(eventTime=sent)).detail.startswith("eventTime names no one instant")


def test_nominal_times_are_mended_where_they_can_be():
    event = run_event()
    times = facet(nominalStartTime="2026-03-04 05:00:00", nominalEndTime="soon")
    event["run"]["facets"]["nominalTime"] = times
    expected = {**times, "nominalStartTime": "2026-03-04T05:00:00Z"}
    assert stored(event)["run"]["facets"]["nominalTime"] == expected


def _own_id(run_id, job):
    return stored({**run_event(run={"runId": run_id}), "job": job})["run"]["runId"]


def test_an_id_becomes_the_same_uuid_as_run_parent_root_and_dependency():
    [event] = sample("non-uuid-parent")
    facets = event["run"]["facets"]
    reference = {"run": facets["parent"]["run"], "job": facets["parent"]["job"]}
    facets["parent"]["root"] = reference
    facets["jobDependencies"] = facet(upstream=[reference])
    own = _own_id(reference["run"]["runId"], reference["job"])
    mended = stored(event)["run"]["facets"]
    references = [
        mended["parent"],
        mended["parent"]["root"],
        *mended["jobDependencies"]["upstream"],
    ]
    assert [each["run"]["runId"] for each in references] == [own] * 3
    assert admit(event).repairs == {"run_id": 3}


def test_jobs_that_share_an_id_get_different_uuids():
    jobs = [JOB, {**JOB, "name": "other"}, {"namespace": "orchardn", "name": "ightly"}]
    assert len({_own_id("scheduled__2026", job) for job in jobs}) == 3


def test_derived_ids_never_change_between_releases():
    base = uuid.UUID("6f1c0b0e-52d5-4f0b-9a57-3c8e1d7b4a92")
    assert _own_id("run-1", JOB) == str(uuid.uuid5(base, '["orchard","nightly","run-1"]'))


@pytest.mark.parametrize("spell", [lambda u: u.hex, lambda u: u.urn, lambda u: f"{{{u}}}".upper()])
def test_a_uuid_in_another_spelling_stays_the_same_uuid(spell):
    known = uuid.uuid5(uuid.NAMESPACE_URL, "pears")
    assert _own_id(spell(known), JOB) == str(known)


def _with_facets(facets):
    return run_event(inputs=[{**DATASET, "facets": facets}])


@pytest.mark.parametrize(
    ("sent", "expected", "reason"),
    [
        (run_event(eventType="complete "), run_event(), "event_type"),
        (without(run_event(), "schemaURL"), run_event(), "schema_url"),
        (without(DATASET_EVENT, "schemaURL"), DATASET_EVENT, "schema_url"),
        (without(sample("job-event")[0], "schemaURL"), sample("job-event")[0], "schema_url"),
        (
            without(run_event(), "producer"),
            run_event(producer="urn:lineage-gateway:unknown-producer"),
            "producer",
        ),
        (run_event(producer="app:my job"), run_event(producer="app:my%20job"), "producer"),
        (_with_facets({"a": {"b": 1}}), _with_facets({"a": facet(b=1)}), "facet_fields"),
        (
            _with_facets({"a": {"_producer": "my:own app", "_schemaURL": None}}),
            _with_facets({"a": facet(_producer="my:own%20app")}),
            "facet_fields",
        ),
        (_with_facets({"a": [1]}), _with_facets({"a": facet(value=[1])}), "facet_not_object"),
        (_with_facets({"a": None}), _with_facets({}), "null"),
        (_with_facets(None), _with_facets({}), "null"),
        (run_event(outputs=None), run_event(outputs=[]), "null"),
        (run_event(inputs=[None, DATASET]), run_event(inputs=[DATASET]), "null"),
        (run_event(eventType=None), without(run_event(), "eventType"), "null"),
        ({**DATASET_EVENT, "job": None}, DATASET_EVENT, "null"),
    ],
)
def test_each_repair_is_counted_and_strict_refuses_instead(sent, expected, reason):
    assert stored(sent) == expected
    assert admit(sent).repairs == {reason: 1}
    assert refusal(sent, validation="strict").status == 400
    assert admit(expected, validation="strict").body == as_bytes(expected)


@pytest.mark.parametrize(
    ("sent", "field"),
    [
        ({}, "job"),
        (without(run_event(), "job"), "job"),
        ({**DATASET_EVENT, "run": run_event()["run"]}, "job"),
        (without(run_event(), "eventTime"), "eventTime"),
        ({**run_event(), "job": SECRET}, "job"),
        ({**run_event(), "job": {"namespace": "a"}}, "job"),
        ({**run_event(), "job": {"namespace": 1, "name": "a"}}, "job.namespace"),
        (run_event(run=[]), "run"),
        (run_event(run={}), "run"),
        (run_event(run={"runId": [SECRET]}), "run.runId"),
        (run_event(eventType=SECRET), "eventType"),
        (run_event(eventType=["START"]), "eventType"),
        (run_event(eventTime=SECRET), "eventTime"),
        (run_event(producer={"a": SECRET}), "producer"),
        (run_event(inputs=SECRET), "inputs"),
        (run_event(outputs=[DATASET, SECRET]), "outputs[1]"),
        (run_event(outputs=[{**DATASET, "name": 5}]), "outputs[0].name"),
        (_with_facets([SECRET]), "inputs[0].facets"),
        (run_event(outputs=[{**DATASET, "inputFacets": 1}]), "outputs[0].inputFacets"),
        ({**DATASET_EVENT, "inputs": 5}, "inputs"),
        (run_event(dataset=5), "dataset"),
    ],
)
@pytest.mark.parametrize("validation", ["repair", "strict"])
def test_what_cannot_be_mended_is_refused_by_field_without_its_value(sent, field, validation):
    refused = refusal(sent, validation=validation)
    assert refused.status == 400
    assert field in refused.detail
    assert SECRET not in refused.detail


def test_repair_cannot_multiply_an_event_without_bound():
    bare = {str(number): 0 for number in range(100_001)}
    assert refusal(_with_facets(bare)).status == 413
    event = {**_with_facets({"a": {}}), "producer": "app:" + "x" * 1000}
    assert admit(event).body.count(b"x" * 1000) == 1


def test_an_event_must_name_its_job_and_run():
    assert refusal(run_event(" ")).detail == "job.name is empty"
    assert refusal(run_event(run={"runId": ""})).detail == "run.runId is empty"


@pytest.mark.parametrize(
    ("sent", "cause"),
    [
        (sample("zoneless-time")[0], "eventTime"),
        (run_event(run={"runId": "run-1"}), "run.runId"),
        (sample("nan")[0], "NaN"),
        (holding("\ud800"), "surrogate"),
        (b"\xef\xbb\xbf" + as_bytes(run_event()), "byte-order mark"),
        (b'{"job": 1, ' + as_bytes(run_event())[1:], "same key twice"),
        (_with_facets({f"db://u:{SECRET}@h": {}}), "inputs[0].facets.db://u:REDACTED@h"),
        ({**sample("job-event")[0], "dataset": DATASET}, "schema"),
    ],
    ids=range(8),
)
def test_strict_names_what_is_wrong(sent, cause):
    assert cause in refusal(sent, validation="strict").detail


def test_strict_repairs_nothing_but_still_redacts():
    for event in (sample("non-uuid-parent")[0], holding("a\0b")):
        assert admit(event, validation="strict").body == as_bytes(event)
    assert SECRET.encode() not in admit(sample("jdbc-params")[0], validation="strict").body


@pytest.mark.parametrize("name", ["non-serializable", "job-event", "oversized-value"])
def test_odd_but_well_formed_samples_are_stored_as_they_came(name):
    body = as_bytes(sample(name)[0])
    assert admit(body).body == body


def test_real_events_are_all_taken_and_changed_only_if_they_fail_the_schema():
    for body in map(as_bytes, corpus()):
        admitted = admit(body)
        admit(admitted.body, validation="strict")
        if admitted.body != body:
            assert refusal(body, validation="strict").reason == "invalid_event"


def _places(value, path=()):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield (*path, key)
            yield from _places(value[key], (*path, key))


def _full_event():
    event = _with_facets({"schema": facet(fields=[])})
    reference = {"run": {"runId": "a"}, "job": JOB}
    event["run"]["facets"] = {
        "parent": facet(**reference, root=reference),
        "nominalTime": facet(nominalStartTime="2026-03-04T05:06:07Z"),
        "jobDependencies": facet(upstream=[reference]),
    }
    return event


_FULL = as_bytes(_full_event())
_odd_values = st.one_of(
    st.sampled_from([None, True, 0, 1772600767, float("nan"), "", " a b", "start", "\0\ud800"]),
    st.sampled_from([[], [None], [{}], {}, {"a": None}, DATASET]).map(copy.deepcopy),
    st.datetimes().map(str),
    st.text(max_size=4),
)


@st.composite
def _odd_events(draw):
    event = stored(_FULL)
    for _ in range(draw(st.integers(1, 3))):
        *path, last = draw(st.sampled_from(list(_places(event))))
        holder = event
        for key in path:
            holder = holder[key]
        if draw(st.booleans()):
            holder[last] = draw(_odd_values)
        else:
            del holder[last]
    return event


@settings(max_examples=400)
@given(_odd_events())
def test_repair_is_idempotent(event):
    try:
        once = admit(event, assume_timezone="Europe/Amsterdam")
    except Refusal:
        reject()
    twice = admit(once.body, assume_timezone="Europe/Amsterdam")
    assert (twice.body, twice.repairs, twice.summary) == (once.body, {}, once.summary)
