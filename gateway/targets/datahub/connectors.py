"""`dataset_urns: connectors`: how DataHub's own connectors, at their defaults, name datasets."""

import re
from collections.abc import Callable

from gateway.events.facets import facet, text
from gateway.events.identifiers import ICEBERG_VERSION, Identifier
from gateway.events.model import Dataset

_PLATFORMS = {
    "awsathena": "athena",
    "postgresql": "postgres",
    "sqlserver": "mssql",
    "unity-catalog": "databricks",
    "unitycatalog": "databricks",
}
# How many parts, counted from the table, each connector keeps of a name.
_PARTS = {"athena": 2, "oracle": 2}
_LOWER_CASE = frozenset({"athena", "databricks", "glue", "hive", "redshift", "snowflake"})
DATABASES = frozenset(
    {"athena", "bigquery", "databricks", "db2", "mariadb", "mssql", "mysql", "oracle"}
    | {"postgres", "redshift", "snowflake", "teradata", "trino"}
)
_PART = re.compile(r'"([^"]+)"|`([^`]+)`|\[([^\[\]]+)\]|([^."`\[]+)')
_PARTS_ONLY = re.compile(rf"(?:{_PART.pattern})(?:\.(?:{_PART.pattern}))*")
_WILDCARD = re.compile(r"(?:_\d{0,8})?\*\Z")
_SHARD = re.compile(r"(?:\A|(?<=.\D))\d{4}(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])\Z")


def platform_of(namespace: str) -> str:
    if namespace.startswith(("aws:glue:", "arn:aws:glue:")):
        return "glue"
    scheme = namespace.removeprefix("jdbc:").partition(":")[0].lower()
    return _PLATFORMS.get(scheme, scheme)


def is_known(platform: str) -> bool:
    """Whether this is a platform of tables or topics, which are named without their server."""
    return platform in DATABASES or platform in ("glue", "hive", "iceberg", "kafka")


def table_name(platform: str, name: str, *, keep_case: bool = False) -> str:
    """Return the connector's spelling of a name, in which a BigQuery shard is still itself."""
    if platform == "glue" and name.startswith("table/"):
        name = name.removeprefix("table/").replace("/", ".")
    if platform in DATABASES and _PARTS_ONLY.fullmatch(name):
        parts = ["".join(found) for found in _PART.findall(name)][-_PARTS.get(platform, 0) :]
        folds = platform == "oracle" and not keep_case
        name = ".".join(map(_as_oracle, parts) if folds else parts)
    return name.lower() if platform in _LOWER_CASE and not keep_case else name


def without_shard(name: str) -> str:
    """BigQuery's connector makes one dataset of a table's date shards, partitions and snapshots."""
    if len(parts := name.rsplit(".", 2)) < 3:
        return name
    project, dataset, table = parts
    table = re.split("[$@]", _WILDCARD.sub("", table), maxsplit=1)[0]
    if shard := _SHARD.search(table):
        table = table[: shard.start()].rstrip("_")
    return f"{project}.{dataset}.{table or dataset}"


def linked_table(dataset: Dataset, link: Identifier | None) -> Identifier | None:
    """Return the platform and name of the table that a dataset is, going by its facets.

    `link` is its last TABLE symlink. DataHub's endpoint takes nearly each one for Hive's.
    """
    own = platform_of(dataset["namespace"])
    if own == "hive":
        link = link or (dataset["namespace"], dataset["name"])
    elif is_known(own):
        return None  # such as the topic behind one of Flink's tables
    if link is None:
        return None
    platform, name = platform_of(link[0]), link[1]
    catalog = facet(dataset, "catalog")
    if platform == "databricks" or text(catalog, "type").lower() == "unity":
        prefix = text(catalog, "name") if name.count(".") == 1 else ""
        return "databricks", f"{prefix}.{name}" if prefix else name
    if platform == "glue" or platform in DATABASES:
        return platform, name
    formats = text(catalog, "framework"), text(facet(dataset, "storage"), "storageLayer")
    if "iceberg" in map(str.lower, formats):
        table, _, last = name.rpartition(".")
        return "iceberg", table if "." in table and ICEBERG_VERSION.fullmatch(last) else name
    if "paimon" in map(str.lower, formats) and platform != "hive":
        return None  # it is in no metastore, where a table of its name would be another
    return None if link == (dataset["namespace"], dataset["name"]) else ("hive", name)


def column_case(namespace: str, name: str) -> Callable[[str], str] | None:
    """Return how the connector spells the columns of a dataset that has its URN's name."""
    if namespace.startswith("oracle"):
        return _as_oracle
    # One setting of Snowflake's connector decides the case of both tables and columns.
    table = name.rpartition(".")[2]
    return str.lower if namespace.startswith("snowflake") and table == table.lower() else None


def _as_oracle(part: str) -> str:
    """A name in mixed case was quoted when it was made, and stays."""
    return part.lower() if part.isupper() else part
