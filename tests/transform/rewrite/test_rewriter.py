"""The rewrite of whole events: references follow their datasets, and namesakes merge."""

from tests.support.events import corpus, facet, run_event, sample
from tests.transform.rewrite.support import (
    HMS,
    LAKE,
    Feed,
    column_lineage,
    dataset,
    dataset_event,
    link,
    names,
    reference,
    sources_of,
    table,
)


def rewritten_sources(inputs, *references, **settings):
    output = table("db.out", columnLineage=column_lineage(id=list(map(reference, references))))
    sent = Feed({**LAKE, **settings}).send(run_event(inputs=inputs, outputs=[output]))
    return sources_of(sent["outputs"][0], "id")


def gvfs(path, **facets):
    return dataset("gvfs://fileset", f"/c/s/f/{path}", **facets)


def test_a_reference_gets_the_name_that_its_dataset_got_from_facets():
    assert rewritten_sources([table("db.a")], table("db.a")) == ["spark_catalog.db.a"]


def test_a_reference_in_another_spelling_still_finds_its_dataset():
    assert rewritten_sources([table("db.a")], dataset("s3a://wh", "/db/a/")) == [
        "spark_catalog.db.a"
    ]


def test_a_location_listed_as_table_and_as_path_is_referred_to_as_the_table():
    both = [dataset("s3://wh", "db/a"), table("db.a")]
    file = dataset("s3://wh", "db/a/part-0")
    for inputs in (both, both[::-1]):
        assert rewritten_sources(inputs, both[0], file) == ["spark_catalog.db.a"]


def test_a_file_is_referred_to_as_the_nearest_directory_that_was_read():
    inputs = [dataset("s3://b", "logs/app"), dataset("s3://b", "logs")]
    files = [dataset("s3://b", each) for each in ("logs/app/1", "logs/app/2", "logs/application")]
    assert rewritten_sources(inputs, *files) == ["s3://b/logs/app", "s3://b/logs"]


def test_a_reference_to_none_of_the_events_datasets_is_named_alone():
    others = dataset(HMS, "db.x"), gvfs("a"), dataset("s3://b", "k")
    assert rewritten_sources([], *others) == ["spark_catalog.db.x", "c.s.f", "s3://b/k"]


def test_with_the_flag_off_references_to_files_stay():
    inputs, file = [dataset("s3://b", "logs")], dataset("s3://b", "logs/1")
    assert rewritten_sources(inputs, file, use_gravitino_identifier=False) == ["logs/1"]


def test_a_renamed_tables_previous_identifier_is_the_old_table():
    change = facet(lifecycleStateChange="RENAME", previousIdentifier=dataset("s3://wh", "db/old"))
    sent = Feed(LAKE).input(table("db.new", lifecycleStateChange=change))
    previous = sent["facets"]["lifecycleStateChange"]["previousIdentifier"]
    assert previous == dataset("lake", "spark_catalog.db.old")


def test_a_dataset_event_is_rewritten():
    assert Feed(LAKE).send(dataset_event(table("db.a")))["dataset"]["name"] == "spark_catalog.db.a"


def test_files_of_one_fileset_merge_on_each_side_but_not_across():
    inputs = [gvfs("in/2026/a.csv"), table("db.a"), gvfs("in/2027/b.csv")]
    feed = Feed(LAKE)
    sent = feed.send(run_event(inputs=inputs, outputs=[gvfs("out")]))
    assert names(sent["inputs"]) == ["c.s.f", "spark_catalog.db.a"]
    assert names(sent["outputs"]) == ["c.s.f"]
    locations = [sent[side][0]["facets"]["fileset-location"] for side in ("inputs", "outputs")]
    assert [each["location"] for each in locations] == [
        "gvfs://fileset/c/s/f/in",
        "gvfs://fileset/c/s/f/out",
    ]
    assert feed.edits == {"dataset_rewritten": 4, "dataset_merged": 1}


def test_the_plugins_events_pass_unchanged_with_their_repeats():
    fileset, path = dataset("lake", "c.s.f"), dataset("lake", "s3://b/logs")
    sources = [reference(fileset), reference(fileset), reference(dataset("lake", "s3://b/logs/1"))]
    output = dataset("lake", "c.s.t", columnLineage=column_lineage(id=sources))
    event = run_event(inputs=[fileset, fileset, path], outputs=[output])
    feed = Feed(LAKE)
    assert feed.send(event) == event
    assert feed.edits == {"dataset_unresolved": 1}


def test_jobs_and_symlinks_are_left_alone():
    sent = Feed(LAKE).send(run_event(inputs=[table("db.a")]))
    assert sent["job"] == run_event()["job"]
    assert sent["inputs"][0]["facets"] == table("db.a")["facets"]


def test_sample_of_one_table_under_two_names():
    written, read = map(Feed(LAKE).send, sample("same-table-two-names"))
    assert names(written["outputs"]) == names(read["inputs"]) == ["spark_catalog.press.juice"]


def test_one_table_read_by_five_engines_ends_as_one_name():
    location = "warehouse/sales.db/orders"
    as_reported = {
        "spark": dataset(
            "s3://lake",
            location,
            symlinks=link(HMS, "sales.orders"),
            catalog=facet(framework="iceberg", type="hive", name="spark_ice"),
        ),
        "flink": dataset("s3a://lake", f"/{location}"),
        "trino": dataset("trino://trino:8080", "iceberg.sales.orders"),
        "dbt": dataset("spark://thrift:10001", "sales.orders"),
        "airflow": dataset("s3://lake", f"{location}/data/00000-0.parquet"),
    }
    feed = Feed(
        {
            **LAKE,
            "catalog_mappings": "spark_ice:ice, iceberg:ice",
            "sources": [{"namespace": "spark://thrift:*", "catalog": "ice"}],
            "locations": [{"prefix": f"s3://lake/{location}", "table": "ice.sales.orders"}],
        }
    )
    for engine, one in as_reported.items():
        (read,) = feed.send(run_event(engine, inputs=[one], outputs=[]))["inputs"]
        assert (read["namespace"], read["name"]) == ("lake", "ice.sales.orders"), engine
    assert not feed.edits["dataset_unresolved"]


def test_real_events_keep_their_column_lineage_attached_and_settle_in_one_pass():
    feed, checked = Feed(LAKE), 0
    for event in corpus():
        sent = feed.send(event)
        assert feed.send(sent) == sent
        if "/integration/spark" in event["producer"] and sent.get("inputs"):
            for output in sent["outputs"]:
                for column in output["facets"].get("columnLineage", {}).get("fields", {}):
                    assert set(sources_of(output, column)) <= set(names(sent["inputs"]))
                    checked += 1
    assert checked > 20


def test_tens_of_thousands_of_files_and_columns_collapse_into_one_dataset():
    """Anything quadratic in files, columns or path depth would run into the test's time limit."""
    files = [gvfs(f"{n}", schema=facet(fields=[{"name": f"c{n}"}])) for n in range(20_000)]
    deep = dataset("s3://b", "d/" * 200_000)
    sources = [reference(each, transformations=[{"description": each["name"]}]) for each in files]
    sources.append(reference(dataset("s3://b", deep["name"] + "file")))
    output = table("db.out", columnLineage=column_lineage(id=sources))
    sent = Feed(LAKE).send(run_event(inputs=[*files, deep], outputs=[output]))
    assert len(sent["inputs"][0]["facets"]["schema"]["fields"]) == len(files)
    assert sources_of(sent["outputs"][0], "id") == names(sent["inputs"])


def test_an_absurd_name_in_a_facet_is_not_copied_into_every_reference():
    huge = "x" * 100_000
    by_symlink = table(f"db.{huge}", path="t")
    by_catalog = table("db.t", catalog=facet(framework="delta", name=huge))
    assert rewritten_sources([by_symlink], by_symlink) == ["s3://wh/t"]
    assert rewritten_sources([by_catalog], by_catalog) == ["spark_catalog.db.t"]
