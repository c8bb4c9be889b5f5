"""The keys of odd events. tests/ecosystem compares those of ordinary ones with the clients'."""

import json

import pytest

from gateway.targets.kafka.sender import key_of
from tests.support.events import run_event

DAG, TASK = ({"namespace": "airflow", "name": name} for name in ("cider", "cider.press"))
OWN = b"run:orchard/press"


@pytest.mark.parametrize(
    ("parent", "key"),
    [
        ({"job": TASK, "root": {"job": DAG}}, b"run:airflow/cider"),
        ({"job": TASK}, b"run:airflow/cider.press"),
        ({"job": TASK, "root": None}, b"run:airflow/cider.press"),
        ({"job": TASK, "root": {"job": {"name": 7}}}, b"run:airflow/cider.press"),
        ({"job": {"namespace": "airflow", "name": ""}}, OWN),
        ({"job": [TASK], "size": 10**400}, OWN),
        ("cider", OWN),
        (None, OWN),
    ],
)
def test_a_run_goes_by_the_topmost_job_that_is_named(parent, key):
    event = run_event("press")
    event["run"]["facets"]["parent"] = parent
    assert key_of(json.dumps(event).encode()) == key


def test_events_without_a_run_go_by_their_own_names():
    job = {**TASK, "facets": {"parent": {"job": DAG}}}
    assert key_of(json.dumps({"job": job}).encode()) == b"job:airflow/cider.press"
    assert key_of(b'{"dataset": {"namespace": "file", "name": "/a"}}') == b"dataset:file//a"
