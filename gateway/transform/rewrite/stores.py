"""Where an event says that a table is, and whether two such places can hold the same table."""

from functools import cached_property

from msgspec import Struct

from gateway.events.paths import STORES, is_within, normal_uri
from gateway.transform.rewrite.decision import Rule, Store, Suggestion
from gateway.transform.rewrite.mentions import Mention
from gateway.transform.rewrite.servers import ServerName, servers
from gateway.transform.rewrite.table_names import JDBC, TableName

REST = frozenset({"http", "https"})
# Any other kind is an engine: it gives its own names to tables that may be stored anywhere.
_HOLDING_TABLES = (JDBC | STORES | REST | {"", "hive", "glue", "kafka"}) | frozenset(
    {"snowflake", "bigquery", "doris", "starrocks", "vertica", "cassandra", "mongodb"}
)
_HIVE_SERVER_PORTS = (":10000", ":10001")


def engine_of(server: ServerName) -> str:
    """Return the kind of engine that it is; nothing for a store."""
    if server.kind == "hive" and server.addresses[0].endswith(_HIVE_SERVER_PORTS):
        return "hive2"
    return "" if server.kind in _HOLDING_TABLES else server.kind


class TableInStore(Struct, frozen=True, dict=True):
    """A table or topic as an event gives it, before it has a catalog."""

    mention: Mention
    namespace: str
    name: str
    """With the namespace, that of the symlink if the dataset is a path."""
    table: TableName
    rule: Rule
    is_unity: bool = False
    """Databricks gives a path for the namespace of Unity's tables."""

    @property
    def server(self) -> ServerName:
        return servers[self.namespace]

    @cached_property
    def store(self) -> Store:
        server, table = self.server, self.table
        location = self.mention.uri or ""
        if engine := engine_of(server) or ("unity" if self.is_unity else ""):
            return Store(server.addresses, engine, location=location)
        database = self.warehouse or table.database.casefold()
        return Store(server.addresses, "", database, table.schema.casefold(), location)

    @property
    def warehouse(self) -> str:
        """Which of a REST server's catalogs the job asked for: a name or a location."""
        written = self.mention.hints.warehouse if self.server.kind in REST else ""
        return normal_uri(written) or written

    @property
    def layer(self) -> str:
        return self.mention.hints.table_format or ("iceberg" if self.server.kind in REST else "")

    @property
    def place(self) -> str:
        return "/".join(filter(None, (self.server.addresses[0], self.warehouse)))

    def lies_in(self, warehouse: str) -> bool:
        """Tell whether it is where the warehouse keeps a table of its name, and so is that one."""
        schema, _, table = self.name.rpartition(".")
        directories = schema.replace(".", "/"), f"{schema}.db"
        return self.store.location in [f"{warehouse}/{each}/{table}" for each in directories]

    def name_with_store(self) -> str:
        """Return a name that no table of another server, database or warehouse can get."""
        table, place = self.table, self.place
        if is_within(self.store.location, place):
            return self.store.location
        if table.problem or self.server.kind == "kafka":
            return "/".join(filter(None, (place, self.server.database, self.name)))
        return f"{place}/{'.'.join(filter(None, (table.database, table.schema, table.table)))}"

    def suggestion(self) -> Suggestion:
        """Return the narrowest entry of `sources` that takes all of its catalog."""
        kind, database = self.server.kind, self.table.database
        prefix = f"{database}." if database else ""
        if kind == "snowflake":  # whose producers differ in the case that they report
            return Suggestion("source", self.place, prefix.lower(), case="lower")
        # A metastore can have a catalog for each format, which the engine then has a name for.
        is_shared = kind in ("hive", "glue", *REST) and self.mention.hints.own_catalog
        return Suggestion("source", self.place, prefix, self.layer if is_shared else "")


def is_same_table(one: Store, other: Store) -> bool:
    """Tell whether two tables that could get one name are surely one."""
    if is_within(one.location, other.location) or is_within(other.location, one.location):
        return True
    shares_host = not set(one.addresses).isdisjoint(other.addresses)
    return shares_host and (one.database, one.schema) == (other.database, other.schema)


def is_another_table(one: Store, other: Store) -> bool:
    """Tell whether anything speaks against their being one, given that it is not sure."""
    if one.is_outside != other.is_outside:
        return True
    if one.engine == other.engine:
        for mine, theirs in ((one.database, other.database), (one.schema, other.schema)):
            if mine and theirs and mine != theirs:
                return True
        if bool(one.addresses) == bool(other.addresses):
            return bool(one.addresses) and set(one.addresses).isdisjoint(other.addresses)
    return bool(one.location and other.location)
