"""A change of a partition or a file is never reported as one of its whole table."""

import pytest

from tests.discovery.support import path
from tests.locations.test_learning import Rig
from tests.support.events import facet, run_event
from tests.transform.rewrite.support import LAKE, Feed, dataset
from tests.transform.rewrite.support import table as hive_table

CHANGES = ["DROP", "RENAME", "CREATE", "TRUNCATE", "OVERWRITE", "ALTER"]
FOLDING = {
    "trim_partitions": ("s3://b", "t", {"trim_partitions": True}),
    "a table's location": (
        "s3://b",
        "t",
        {"rewrite": {**LAKE, "locations": [{"prefix": "s3://b/t", "table": "c.s.t"}]}},
    ),
    "a discovered fileset": ("s3://b", "t", {"rewrite": LAKE, "discovered": {"s3://b/t": "c.s.t"}}),
    "a GVFS path": ("gvfs://fileset", "/c/s/t", {"rewrite": LAKE}),
}


def change_of(one):
    return one.get("facets", {}).get("lifecycleStateChange", {}).get("lifecycleStateChange")


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("case", FOLDING)
def test_only_a_change_of_the_whole_is_kept(case, change):
    namespace, whole, settings = FOLDING[case]
    feed, facets = Feed(**settings), {"lifecycleStateChange": facet(lifecycleStateChange=change)}
    part, table, with_slash = (
        feed.send(run_event(outputs=[dataset(namespace, name, **facets)]))["outputs"][0]
        for name in (f"{whole}/day=1", whole, f"{whole}/")
    )
    assert part["name"] == table["name"]
    assert [*map(change_of, (part, table, with_slash))] == [None, change, change]
    assert feed.edits["change_of_part_omitted"] == 1


async def test_a_learned_name_takes_no_drop_of_a_partition(tmp_path):
    rig = Rig(tmp_path)
    await rig.send(path("t", "db.a"), path("t/day=1", None, "DROP"), path("t", None, "DROP"))
    assert len(set(rig.names())) == 1
    assert [change_of(each["outputs"][0]) for each in rig.sent()] == [None, None, "DROP"]


def renamed_from(previous):
    change = facet(lifecycleStateChange="RENAME", previousIdentifier=previous)
    return dataset("s3://b", "archive", lifecycleStateChange=change)


def previous_of(event):
    return event["outputs"][0]["facets"]["lifecycleStateChange"].get("previousIdentifier")


@pytest.mark.parametrize("case", FOLDING)
def test_moving_a_part_away_does_not_rename_the_whole(case):
    namespace, whole, settings = FOLDING[case]
    feed = Feed(**settings)
    part, all_of_it = (
        feed.send(run_event(outputs=[renamed_from(dataset(namespace, name))]))
        for name in (f"{whole}/day=1", whole)
    )
    assert change_of(part["outputs"][0]) == "RENAME"
    assert previous_of(part) is None
    assert previous_of(all_of_it)["name"] == feed.input(dataset(namespace, whole))["name"]
    assert feed.edits["change_of_part_omitted"] == 1


@pytest.mark.parametrize(
    "settings",
    [{"rewrite": LAKE}, {"rename": {"dataset_names": [{"pattern": "db/t", "replacement": "u"}]}}],
)
def test_nor_does_moving_a_path_out_of_another_of_the_events_datasets(settings):
    moved = renamed_from(dataset("s3://wh", "db/t/day=1"))
    sent = Feed(**settings).send(run_event(inputs=[hive_table("db.t")], outputs=[moved]))
    assert previous_of(sent) is None
