"""What a sender that is limited to some job namespaces can teach, and whom."""

import pickle

import pytest

from gateway.events.packing import unpack
from gateway.locations.recorder import MOST_CLAIMS_PER_PATH
from tests.discovery.support import path, writing_in
from tests.locations.test_learning import BARE, URI, A, B, Rig
from tests.support.events import facet

ALL, DEV, TEST = ("*",), ("dev*",), ("test",)
NAMESPACES = {ALL: "prod", DEV: "dev-spark", TEST: "test"}
READERS = ("prod", "dev-trino", "test")
DROP_BY_NAME = path("", None, "DROP") | {"namespace": "hive://metastore:9083", "name": "db.a"}
RENAME = path("u", "db.b", "RENAME", {"namespace": "s3://lake", "name": "t"})
AT_A, AT_B = path("t", "db.a"), path("t", "db.b")


@pytest.fixture
def rig(tmp_path):
    return Rig(tmp_path)


async def tell(rig, key, dataset, number=None, **options):
    number = len(rig.stored) if number is None else number
    await rig.send(writing_in(NAMESPACES[key], dataset, number), key=key, **options)


async def names_of(rig, dataset=BARE):
    """The name that each of `READERS` gets."""
    await rig.send(*(writing_in(each, dataset, len(rig.stored)) for each in READERS))
    return rig.names()[-3:]


STORIES = {
    "a claim stays in its scope": ([(DEV, AT_A)], [URI, A, URI]),
    "a claim over everyone's": ([(ALL, AT_A), (DEV, AT_B)], [A, B, A]),
    "a claim over another scope's": ([(TEST, AT_A), (DEV, AT_B)], [URI, B, A]),
    "everyone's newer claim": ([(DEV, AT_B), (ALL, AT_A)], [A, A, A]),
    "a claim made again": ([(DEV, AT_B), (ALL, AT_A), (DEV, AT_B)], [A, B, A]),
    "saying it first": ([(DEV, AT_A), (ALL, AT_A)], [A, A, A]),
    "a drop": ([(ALL, AT_A), (DEV, path("t", "db.a", "DROP"))], [A, URI, A]),
    "a drop by path": ([(TEST, AT_A), (DEV, path("t", None, "DROP"))], [URI, URI, A]),
    "a drop by name": ([(ALL, AT_A), (DEV, DROP_BY_NAME)], [A, URI, A]),
    "a rename": ([(ALL, AT_A), (DEV, RENAME)], [A, URI, A]),
    "a drop of what is gone": ([(DEV, AT_A), (ALL, AT_B), (DEV, DROP_BY_NAME)], [B, B, B]),
    "a drop without limits": ([(DEV, AT_A), (TEST, AT_B), (ALL, DROP_BY_NAME)], [URI, URI, B]),
}


@pytest.mark.parametrize(("story", "names"), STORIES.values(), ids=STORIES)
async def test_a_limited_sender_changes_only_its_own_names(rig, tmp_path, story, names):
    for key, dataset in story:
        await tell(rig, key, dataset)
    assert await names_of(rig) == names
    for pipeline in (pickle.loads(pickle.dumps(rig.pipeline())), Rig(tmp_path).pipeline()):
        assert rig.names(pipeline)[-3:] == names
        explained = [pipeline.explain(unpack(each.packed), at) for each, at in rig.stored[-3:]]
        assert [naming.name for (naming,) in explained] == names


async def test_a_nearer_path_and_a_reference_stay_in_the_scope_too(rig):
    await tell(rig, ALL, AT_A)
    await tell(rig, DEV, path("t/in", "db.b"))
    assert await names_of(rig, path("t/in/f")) == [A, B, A]
    lineage = facet(fields={"c": {"inputFields": [{**path("t/in"), "field": "c"}]}})
    await names_of(rig, path("other") | {"facets": {"columnLineage": lineage}})
    fields = [each["outputs"][0]["facets"]["columnLineage"]["fields"] for each in rig.sent()[-3:]]
    assert [each["c"]["inputFields"][0]["name"] for each in fields] == [A, B, A]


@pytest.mark.parametrize("targets", [None, ("a",)], ids=["live", "history"])
async def test_a_newer_limited_claim_keeps_no_older_one_from_the_others(rig, targets):
    await tell(rig, DEV, AT_B, number=1000)
    await tell(rig, ALL, AT_A, targets=targets)
    assert await names_of(rig) == [A, B, A]


async def test_a_flood_pushes_out_only_its_own_claims(rig):
    rig.learner.memory.file.most_rows = 40
    await tell(rig, ALL, AT_A)
    await tell(rig, TEST, AT_B)
    for number in range(MOST_CLAIMS_PER_PATH + 1):
        await tell(rig, DEV, path("t", f"db.t{number}"))
    for number in range(41):
        await tell(rig, DEV, path(f"t{number}", f"db.t{number}"))
    assert await names_of(rig) == [A, A, B]
    assert rig.learner.memory.file.count == 3 + 40, "everyone has a path and two names"


async def test_many_scopes_together_are_bounded_and_the_largest_gives_way(rig):
    rig.learner.memory.file.most_rows = 20
    await tell(rig, ALL, AT_A)
    await tell(rig, TEST, AT_B)
    for number in range(24):
        namespace = f"pod-{number // 3}"
        await rig.send(writing_in(namespace, path(f"t{number}", "db.c"), 0), key=(namespace,))
    assert rig.learner.memory.file.count == 2 + 20
    assert await names_of(rig) == [A, A, B]
