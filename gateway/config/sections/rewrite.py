"""The Gravitino identifier rewrite."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from gateway.config.sections.base import Section
from gateway.config.sections.clients import Remote
from gateway.events.identifiers import PLACEHOLDER
from gateway.events.paths import BARE_NAMESPACES, normal_uri

_NAMING_THEIR_CATALOG = (
    "trino:",
    "awsathena:",
    "arn:aws:s3tables:",
    "unity-catalog",
    "unitycatalog:",
    "databricks:",
)


def _filled_in(name: str) -> str:
    if name.startswith(PLACEHOLDER):
        raise ValueError(f"{name!r} is a placeholder; replace it with the name in Gravitino")
    return name


def _catalog_name(name: str) -> str:
    if not re.fullmatch(r"[^\s.]+", name):
        raise ValueError(f"{name!r} is not a catalog name, which is one word without dots")
    return name


def _object_name(name: str) -> str:
    parts = name.split(".")
    if len(parts) < 3 or not all(part and part == part.strip() for part in parts):
        raise ValueError(f"{name!r} is not a full Gravitino name; write catalog.schema.name")
    return name


def _table_glob(glob: str) -> str:
    if glob != glob.strip() or ("*" not in glob and glob.count(".") < 2):
        raise ValueError(
            f"{glob!r} matches no table; write catalog.schema.table, or a glob such as catalog.*"
        )
    return glob


TableGlob = Annotated[str, AfterValidator(_table_glob)]
CatalogName = Annotated[str, AfterValidator(_filled_in), AfterValidator(_catalog_name)]
ObjectName = Annotated[str, AfterValidator(_filled_in), AfterValidator(_object_name)]


class Source(Section):
    """Says which catalog holds a server's tables or topics, for events that do not say."""

    namespace: str = Field(min_length=1)
    """A glob on the namespace of the table's symlink, or else of the dataset."""
    catalog: CatalogName
    """The Gravitino catalog. It is final: catalog_mappings does not apply to it."""
    name_prefix: str = ""
    """Only for tables whose name starts with this, such as `sales.` for one database."""
    storage_layer: str | None = Field(default=None, min_length=1)
    """Only for tables of this format, such as iceberg or delta."""
    case: Literal["keep", "lower", "upper"] = "keep"
    """The letter case of schema and table. `keep` takes Gravitino's where discovery knows it."""

    def hides(self, later: "Source") -> bool:
        """With `case`, a prefix matches in any letter case, and so takes more than it did."""
        takes_more = later.name_prefix and later.case != "keep" and self.case == "keep"
        keys = {(e.namespace, e.name_prefix, e.storage_layer) for e in (self, later)}
        return len(keys) == 1 and not takes_more


class Location(Section):
    """Says which table or fileset lies at a path, for events that give only the path."""

    prefix: str
    """A URI such as s3://lake/sales. It covers that path and every path below it."""
    table: ObjectName | None = None
    """The table stored there, as catalog.schema.table."""
    fileset: ObjectName | None = None
    """The fileset stored there, as catalog.schema.fileset."""

    @field_validator("prefix")
    @classmethod
    def _is_a_uri(cls, prefix: str) -> str:
        if "*" in prefix:
            raise ValueError("a prefix is not a glob; it already covers every path below it")
        if (uri := normal_uri(prefix)) is None:
            raise ValueError(f"{prefix!r} is not a URI such as s3://bucket/path or file:/path")
        return uri

    @model_validator(mode="after")
    def _names_one_object(self) -> Self:
        if (self.table is None) == (self.fileset is None):
            raise ValueError("give exactly one of table and fileset")
        if self.fileset and self.fileset.count(".") != 2:
            raise ValueError("a fileset's name has three parts: catalog.schema.fileset")
        return self


class Discover(Remote):
    """The Gravitino server that is asked for its catalogs, tables, topics and filesets."""

    refresh_seconds: PositiveFloat = 300
    """The pause between two readings."""
    table_locations: tuple[TableGlob, ...] = ()
    """Globs on catalog.schema.table. These tables are loaded, which imports them into Gravitino,
    so that their paths get their names."""
    reloads_per_refresh: PositiveInt = 1000
    """How many of the tables whose location is known one reading loads again, in rotation."""
    hold_seconds: NonNegativeFloat | None = None
    """Until Gravitino has been read whole once, events wait. With this set they wait no longer
    than this, and then go out under names that may be guesses."""


class Rewrite(Section):
    """Gives datasets the names that Gravitino knows them by."""

    metalake: str
    """The metalake, which becomes the namespace of every rewritten dataset."""
    use_gravitino_identifier: bool = True
    """When false, only GVFS paths and the Gravitino Spark connector's tables are rewritten."""
    catalog_mappings: dict[str, CatalogName] = Field(default_factory=dict)
    """Gravitino's name for each of an engine's catalogs. Spark's form `a:b,c:d` works too."""
    sources: tuple[Source, ...] = ()
    """Says which Gravitino catalog each server is."""
    locations: tuple[Location, ...] = ()
    """The tables and filesets behind plain paths. The longest prefix wins."""
    discover: Discover | None = None
    """Reads what Gravitino governs, in the background, in place of `sources` and `locations`."""
    learn_locations: bool = True
    """Whether a path that an event called a table gets that table's name in later events."""
    schema_separator: str = ":"
    """Joins the levels of a nested Iceberg schema, as gravitino.schema.separator does."""
    other_datasets: Literal["metalake", "keep"] = "metalake"
    """Whether an unresolved dataset that is no table or path moves into the metalake."""

    @field_validator("metalake")
    @classmethod
    def _is_one_word(cls, metalake: str) -> str:
        if not re.fullmatch(r"[^\s:/]+", metalake):
            raise ValueError(f"{metalake!r} is not a metalake name: one word, without : or /")
        if metalake.lower() in BARE_NAMESPACES:
            raise ValueError(
                f"producers use {metalake!r} as a namespace, so their datasets would pass for "
                f"rewritten ones; a metalake cannot be any of {', '.join(sorted(BARE_NAMESPACES))}"
            )
        return metalake

    @field_validator("schema_separator")
    @classmethod
    def _keeps_three_parts(cls, separator: str) -> str:
        if not re.fullmatch(r"[^\s./]+", separator):
            raise ValueError(
                f"{separator!r} cannot join schemas: it needs a sign other than . or /"
            )
        return separator

    @field_validator("catalog_mappings", mode="before", json_schema_input_type=dict[str, str] | str)
    @classmethod
    def _read_spark_spelling(cls, value: Any) -> Any:
        if not isinstance(value, str):
            return value
        mappings: dict[str, str] = {}
        for item in filter(str.strip, value.split(",")):
            old, *new = (part.strip() for part in item.split(":"))
            if len(new) != 1 or not old or not new[0]:
                raise ValueError(f'{item.strip()!r} is not from:to, as in "spark_catalog:hive"')
            if mappings.setdefault(old, new[0]) != new[0]:
                raise ValueError(f"{old!r} is mapped twice")
        return mappings

    @field_validator("locations")
    @classmethod
    def _prefixes_differ(cls, locations: tuple[Location, ...]) -> tuple[Location, ...]:
        seen: dict[str, Location] = {}
        for location in locations:
            if seen.setdefault(location.prefix, location) != location:
                raise ValueError(f"the prefix {location.prefix} is given to two objects")
        return locations

    @property
    def learns(self) -> bool:
        return self.learn_locations and self.use_gravitino_identifier

    def warnings(self) -> list[str]:
        if not self.use_gravitino_identifier:
            return [
                f"{key} has no effect while use_gravitino_identifier is false"
                for key in ("catalog_mappings", "sources", "locations", "discover")
                if getattr(self, key)
            ]
        found = []
        for number, source in enumerate(self.sources):
            if source.namespace.startswith(_NAMING_THEIR_CATALOG) and not source.name_prefix:
                found.append(
                    f"sources[{number}] has no effect: names from {source.namespace} start with "
                    "their catalog, so give it as name_prefix, or use catalog_mappings"
                )
            elif any(each.hides(source) for each in self.sources[:number]):
                found.append(f"sources[{number}] has no effect: an earlier entry matches first")
        return found
