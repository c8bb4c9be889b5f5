import pytest
from pydantic import ValidationError

from gateway.config.sections.rewrite import Rewrite

TABLE = {"prefix": "s3://b/t", "table": "c.s.t"}


def rewrite(**settings):
    return Rewrite(**{"metalake": "lake", **settings})


def test_mappings_may_be_spelled_as_in_spark():
    mappings = rewrite(catalog_mappings=" spark_catalog : hive,ice:lake, ").catalog_mappings
    assert mappings == {"spark_catalog": "hive", "ice": "lake"}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"metalake": ""}, "not a metalake name"),
        ({"metalake": "s3://lake"}, "not a metalake name"),
        ({"metalake": "BigQuery"}, "cannot be any of abfs, "),
        ({"metalake": "file"}, "would pass for rewritten"),
        ({"catalog_mappings": "a:b,c"}, "'c' is not from:to"),
        ({"catalog_mappings": "a:b,a:c"}, "'a' is mapped twice"),
        ({"catalog_mappings": {"a": "b.c"}}, "not a catalog name"),
        ({"sources": [{"namespace": "*", "catalog": ""}]}, "not a catalog name"),
        ({"locations": [{"prefix": "s3://b"}]}, "exactly one of table and fileset"),
        ({"locations": [{**TABLE, "fileset": "c.s.f"}]}, "exactly one of table and fileset"),
        ({"locations": [{**TABLE, "table": "s.t"}]}, "write catalog.schema.name"),
        ({"locations": [{"prefix": "/a", "fileset": "a.b.c.d"}]}, "three parts"),
        ({"locations": [{**TABLE, "prefix": "bucket/t"}]}, "not a URI"),
        ({"locations": [{**TABLE, "prefix": "s3://b/*"}]}, "not a glob"),
        ({"locations": [TABLE, {"prefix": "s3a://b/t/", "table": "c.s.u"}]}, "two objects"),
        ({"schema_separator": "."}, "cannot join schemas"),
        ({"sources": [{"namespace": "*", "catalog": "c", "case": "title"}]}, "'lower' or 'upper'"),
        ({"other_datasets": "drop"}, "'metalake' or 'keep'"),
        ({"discover": {"url": "http://g", "refresh_seconds": 0}}, "greater than 0"),
    ],
)
def test_a_bad_value_is_refused_with_its_cause(settings, message):
    with pytest.raises(ValidationError, match=message):
        rewrite(**settings)


def test_settings_without_effect_are_warned_about():
    whole = {"namespace": "postgres://pg", "catalog": "pg"}
    part = {**whole, "name_prefix": "sales."}
    assert rewrite(sources=[part, whole], locations=[TABLE]).warnings() == []
    assert rewrite(sources=[whole, part]).warnings() == []
    (shadowed,) = rewrite(sources=[part, part | {"catalog": "other"}]).warnings()
    assert shadowed.startswith("sources[1] has no effect")
    (trino,) = rewrite(sources=[{"namespace": "trino://*", "catalog": "c"}]).warnings()
    assert "catalog_mappings" in trino
    one_catalog = {"namespace": "trino://*", "name_prefix": "iceberg.", "catalog": "c"}
    snowflake = {"namespace": "snowflake://*", "catalog": "c"}
    assert rewrite(sources=[one_catalog, snowflake]).warnings() == []
    (switched_off,) = rewrite(use_gravitino_identifier=False, locations=[TABLE]).warnings()
    assert switched_off.startswith("locations has no effect")
