"""What discovery knows, indexed for look-up.

That is the catalogs by their servers and by the names that they list, and the tables and filesets
behind paths, with those of `rewrite.locations`.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

from msgspec import Struct

from gateway.config.sections.rewrite import Location, Rewrite
from gateway.events.paths import normal_uri
from gateway.transform.rewrite.decision import Rule
from gateway.transform.rewrite.known import Known, KnownCatalog
from gateway.transform.rewrite.paths import PrefixTree
from gateway.transform.rewrite.servers import ServerName, servers
from gateway.transform.rewrite.stores import REST, TableInStore
from gateway.transform.rewrite.table_names import TableName

_FORMATS = {"lakehouse-iceberg": "iceberg", "lakehouse-hudi": "hudi", "lakehouse-paimon": "paimon"}
_OWN_SCHEMES = {"jdbc-doris": "doris", "jdbc-starrocks": "starrocks"}


class _Spellings:
    def __init__(self, names: Iterable[str]) -> None:
        self._by_lower: dict[str, tuple[str, ...]] = {}
        for name in names:
            key = name if name.islower() else name.lower()
            self._by_lower[key] = (*self._by_lower.get(key, ()), name)

    def of(self, name: str, *, exactly: bool = False) -> tuple[str, ...]:
        """Return the name if it is listed, else all that differ from it only in letter case."""
        found = self._by_lower.get(name.lower(), ())
        return (name,) if name in found else () if exactly else found


class ListedCatalog:
    def __init__(self, known: KnownCatalog) -> None:
        self.name = known.name
        self.database = known.database
        self.warehouse = normal_uri(known.warehouse) or known.warehouse
        self.addresses = dict.fromkeys(_addresses_of(known))
        self.format = _FORMATS.get(known.provider, "")
        """The one table format that it holds, if it is bound to one."""
        self.holds_any_format = known.provider == "glue"
        schemas = known.schemas or {}
        self._schemas = _Spellings(schemas)
        self._objects = {schema: _Spellings(names or ()) for schema, names in schemas.items()}

    @property
    def place(self) -> str:
        parts = next(iter(self.addresses), ""), self.database
        return "/".join(filter(None, parts))

    def has_other_database(self, found: TableInStore) -> bool:
        """A REST server's warehouse has a name and a location, and only like ones compare."""
        if theirs := found.warehouse:
            is_alike = self.warehouse and (":" in theirs) == (":" in self.warehouse)
            return bool(is_alike) and theirs != self.warehouse
        return bool(theirs := found.store.database) and self.database.casefold() not in ("", theirs)

    def is_at(self, found: TableInStore) -> bool | None:
        """Tell whether the catalog is in that table's store; None if Gravitino does not say."""
        if found.store.engine:
            return None
        if self.has_other_database(found):
            return False
        if any(key in self.addresses for key in _keys(found.server)):
            return True
        # Gravitino's own REST service is a way to a catalog with any backend.
        is_served = found.server.kind in REST and found.lies_in(self.warehouse)
        return None if is_served or not self.addresses else False

    def schemas_like(self, table: TableName) -> tuple[str, ...]:
        return self._schemas.of(table.schema, exactly=table.schema in table.exact)

    def tables_like(self, table: TableName) -> list[tuple[str, str]]:
        exactly = table.table in table.exact
        return [
            (schema, name)
            for schema in self.schemas_like(table)
            for name in self._objects[schema].of(table.table, exactly=exactly)
        ]

    def spell(self, table: TableName) -> tuple[str, str] | None:
        """Return schema and table in the catalog's letter case; None if several would fit."""
        found = self.tables_like(table) or [(s, table.table) for s in self.schemas_like(table)]
        return None if len(found) > 1 else found[0] if found else (table.schema, table.table)


class Catalogs:
    """The discovered catalogs, by their servers and by the names that they list."""

    def __init__(self, known: Known) -> None:
        self.table_locations = known.table_locations
        self._all_listed = known.catalogs_listed
        self._by_name = {each.name: ListedCatalog(each) for each in known.catalogs}
        self._names = _Spellings(self._by_name)
        self._by_address: dict[str, list[ListedCatalog]] = defaultdict(list)
        for each in self._by_name.values():
            for address in each.addresses:
                self._by_address[address].append(each)

    def named(self, name: str) -> ListedCatalog | None:
        found = self._names.of(name)
        return self._by_name[found[0]] if len(found) == 1 else None

    def lacks(self, name: str) -> bool:
        return self._all_listed and self.named(name) is None

    def holding(
        self, sought: TableInStore, table_format: str | None, alias: str, session: str
    ) -> list[ListedCatalog]:
        """Return the server's catalogs that may hold the table, narrowed as far as evidence goes.

        `table_format` is None where the event cannot tell. `alias` is the catalog that the event
        names, and `session` the one to take if nothing else decides.
        """
        if not self._by_address:
            return []
        server, table = sought.server, sought.table
        found = [*{c: None for key in _keys(server) for c in self._by_address.get(key, ())}]
        if table.database and server.kind != "awsathena":
            databases = _Spellings({each.database for each in found}).of(table.database)
            found = [each for each in found if each.database in databases]
        if warehouse := sought.warehouse:
            found = [each for each in found if not each.has_other_database(sought)]
            found = _narrowed(found, lambda each: each.warehouse == warehouse)
        found = _narrowed(found, lambda each: bool(alias) and alias in (each.name, each.warehouse))
        if table_format:
            found = _narrowed(found, lambda each: each.format == table_format)
        if listing := [each for each in found if each.tables_like(table)]:
            # A Hive catalog may also list the tables of the other formats, but not the reverse.
            found = _narrowed(listing, lambda each: each.format)
        else:
            # Without its database, only a list shows that a table is in a governed one.
            found = [each for each in found if table.database or not each.database]
            if table_format is not None:
                wanted = table_format if table_format in _FORMATS.values() else ""
                fitting = [each for each in found if each.format == wanted]
                found = fitting or [each for each in found if each.holds_any_format]
            found = _narrowed(found, lambda each: each.schemas_like(table))
        return _narrowed(found, lambda each: each.name == session)


def _narrowed(
    found: list[ListedCatalog], fits: Callable[[ListedCatalog], object]
) -> list[ListedCatalog]:
    return found if len(found) < 2 else [*filter(fits, found)] or found


def _addresses_of(catalog: KnownCatalog) -> Iterator[str]:
    """Yield the namespaces under which producers report the catalog's objects."""
    for written in catalog.addresses:
        is_broker = catalog.provider == "kafka"
        for address in servers[f"kafka://{written}" if is_broker else written].addresses:
            yield address
            if scheme := _OWN_SCHEMES.get(catalog.provider):
                yield f"{scheme}:{address.partition(':')[2]}"
    if catalog.region:
        yield f"glue {catalog.region} {catalog.account}"
        yield f"athena {catalog.region}"
    # Without a metastore, a table's symlink has the warehouse for its namespace.
    if catalog.provider in _FORMATS and (warehouse := normal_uri(catalog.warehouse)):
        yield warehouse


def _keys(server: ServerName) -> tuple[str, ...]:
    if server.kind == "glue":
        region, _, account = server.addresses[0].split(":", 3)[3].partition(":")
        return f"glue {region} {account}", f"glue {region} "
    if server.kind == "awsathena":
        return tuple(f"athena {label}" for label in server.addresses[0].split(".")[1:2])
    return server.addresses


class Stored(Struct, frozen=True, gc=False):
    names: tuple[str, ...]
    """More than one where Gravitino has several objects at one location."""
    rule: Rule
    is_fileset: bool


def index_locations(rewrite: Rewrite, known: Known) -> PrefixTree[Stored]:
    """At one path the config wins over a discovered table, and that over a discovered fileset."""
    tree: PrefixTree[Stored] = PrefixTree()
    for discovered, rule in (
        (known.fileset_locations, Rule.DISCOVERED),
        (known.table_locations, Rule.DISCOVERED_TABLE),
    ):
        by_uri: dict[str, set[str]] = defaultdict(set)
        for name, locations in discovered.items():
            for uri in filter(None, map(normal_uri, locations)):
                by_uri[uri].add(name)
        for uri, names in by_uri.items():
            tree.put(uri, Stored(tuple(sorted(names)), rule, rule is Rule.DISCOVERED))
    for each in rewrite.locations:
        name = object_name(each, rewrite)
        tree.put(each.prefix, Stored((name,), Rule.LOCATION, bool(each.fileset)))
    return tree


def object_name(location: Location, rewrite: Rewrite) -> str:
    catalog, *schemas, last = (location.fileset or location.table or "").split(".")
    return f"{catalog}.{rewrite.schema_separator.join(schemas)}.{last}"
