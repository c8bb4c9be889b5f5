import pytest

from gateway.discovery.api import CatalogAnswer
from gateway.discovery.properties import describe
from gateway.events.paths import without_credentials


def described(provider, **properties):
    properties = {key.replace("_", "-"): value for key, value in properties.items()}
    return describe(CatalogAnswer("c", "RELATIONAL", provider, properties))


@pytest.mark.parametrize(
    ("key", "value", "addresses"),
    [
        ("metastore.uris", "thrift://a:9083, thrift://b:9083,", "thrift://a:9083 thrift://b:9083"),
        ("bootstrap.servers", "a:9092,SSL://[::1]:9093", "a:9092 SSL://[::1]:9093"),
        (
            "uri",
            " https://ada:pw@rest.example/iceberg/?token=pw\n",
            "https://rest.example/iceberg/",
        ),
        ("jdbc-url", "jdbc:postgresql://a/db?user=u&password=p@w", "jdbc:postgresql://a/db"),
        ("jdbc-url", "jdbc:mysql://a:1,b:2/db", "jdbc:mysql://a:1/db jdbc:mysql://b:2/db"),
        ("jdbc-url", "jdbc:mysql:loadbalance://u:p,w/x@y@a:1", "jdbc:mysql:loadbalance://a:1"),
        ("jdbc-url", "jdbc:mysql://(host=a,port=1,password=pw)/db", "jdbc:mysql://a:1"),
        ("jdbc-url", "jdbc:mysql://address=(host=a)(port=1)(password=pw)", "jdbc:mysql://a:1"),
        ("jdbc-url", "jdbc:sqlserver://a:1;password=pw", "jdbc:sqlserver://a:1"),
        ("jdbc-url", "jdbc:mysql://u:p?w@a:1", ""),
        ("jdbc-url", "jdbc:oracle:thin:u/pw@a:1/db", "a:1/db"),
        ("jdbc-url", None, ""),
    ],
)
def test_an_address_for_each_host_and_no_credential(key, value, addresses):
    assert described("any", **{key: value}).addresses == tuple(addresses.split())


def test_a_metadata_database_is_not_where_the_tables_are():
    catalog = described("lakehouse-iceberg", catalog_backend="JDBC", uri="jdbc:postgresql://a/meta")
    assert (catalog.backend, catalog.addresses) == ("jdbc", ())


def test_glue_is_known_by_region_and_account():
    catalog = described(
        "glue", aws_region="eu-west-1", aws_glue_catalog_id="12", aws_secret_access_key="pw"
    )
    assert (catalog.region, catalog.account) == ("eu-west-1", "12")
    assert "pw" not in repr(catalog)


@pytest.mark.parametrize(
    ("location", "kept"),
    [
        ("s3a://key:se/cret@bucket/x", "s3a://bucket/x"),
        ("wasbs://box@account/x?sv=1&sig=a/b", "wasbs://box@account/x"),
        ("hdfs://nn:8020/by/ada@example/what?", "hdfs://nn:8020/by/ada@example/what?"),
    ],
)
def test_a_location_loses_only_its_credentials(location, kept):
    assert without_credentials(location) == kept
