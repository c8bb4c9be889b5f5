"""The entries of `rewrite.sources`: which one a table falls under, and where they put a catalog."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from msgspec import Struct

from gateway.config.sections.rewrite import Source
from gateway.events.names import Memo, glob_matcher
from gateway.events.paths import STORES, scheme_of, split_root
from gateway.transform.rewrite.servers import servers
from gateway.transform.rewrite.stores import REST, TableInStore, engine_of
from gateway.transform.rewrite.table_names import METASTORES

# `pg-*` says which hosts are one server. `*` and `postgres://*` say nothing of the server.
_ANY_SERVER = re.compile(r"[^/]*[*?][^/]*\Z|[^/]*/+[*?]|[*?]")


class _Entry:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.server = server = servers[source.namespace]
        self.database = "" if server.database == "*" else server.database
        self.as_written = glob_matcher([source.namespace])
        self.names_server = source.namespace not in STORES and not _ANY_SERVER.match(
            source.namespace
        )
        self.names_database = bool(source.name_prefix or self.database)
        self._addresses = glob_matcher(server.addresses)
        self._databases = glob_matcher([server.database or "*"])
        self.has_wildcard = any(each in source.namespace for each in "*?")

    def covers(self, namespace: str, database: str) -> bool:
        return self.as_written(namespace) or (
            self._databases(database) and self.covers_server(namespace)
        )

    def covers_server(self, namespace: str) -> bool:
        # One host is one server under either name, but `mysql://*` does not mean MariaDB's too.
        if self.has_wildcard and _is_mariadb(namespace) != _is_mariadb(self.source.namespace):
            return self.as_written(namespace)
        return self.as_written(namespace) or any(map(self._addresses, servers[namespace].addresses))

    def takes(self, found: TableInStore) -> bool:
        """Given that it covers the namespace."""
        source, table, server = self.source, found.table, found.server
        if source.storage_layer is not None and source.storage_layer.lower() != found.layer:
            return False
        if not (prefix := source.name_prefix):
            return True
        names = [".".join(filter(None, (table.database, table.schema, table.table)))]
        # Beside a database in the namespace, a name starts with its schema.
        if self.database or not server.database or self.as_written(found.namespace):
            names.append(found.name)
        if source.case != "keep" or server.kind in METASTORES:
            prefix, names = prefix.lower(), [each.lower() for each in names]
        return any(each.startswith(prefix) for each in names)


class SourceMatch(Struct, frozen=True, gc=False):
    source: Source
    names_server: bool
    names_database: bool
    """Also set where the table is in none."""
    names_catalog: bool
    """It takes the tables of one catalog only, so it says more than the engine's name for that."""


class Sources:
    def __init__(self, sources: Iterable[Source]) -> None:
        self._entries = [*map(_Entry, sources)]
        self._covering: Memo[tuple[str, str], list[_Entry]] = Memo(lambda key: self._cover(*key))
        self._places: dict[tuple[str, str], list[_Entry]] = defaultdict(list)
        for each in self._entries:
            if each.names_server:
                self._places[each.source.catalog, engine_of(each.server)].append(each)

    def matching(self, found: TableInStore) -> list[SourceMatch]:
        """Return the entries in the order in which they apply."""
        matches = [*self._matching(found)]
        first = matches[0].source if matches else None
        if first is None or _is_limited(first):
            return matches

        # A catch-all yields to an entry for a part of it, which is what a hint asks for.
        def rank(match: SourceMatch) -> tuple[bool, bool]:
            is_part = match.source.namespace == first.namespace and _is_limited(match.source)
            return not is_part, not (match.names_server and match.names_database)

        return sorted(matches, key=rank)

    def places(self, catalog: str, found: TableInStore) -> tuple[list[Source], list[Source]]:
        """Return the entries that put the catalog on the table's server, and those against that.

        An entry for a bucket says what is in it, and not that the catalog has nothing elsewhere.
        """
        entries = self._places.get((catalog, found.store.engine), [])
        here = [each for each in entries if _is_at(each, found)]
        if not here:
            return [], [each.source for each in entries if not _is_bucket(each)]
        if found.store.database and not found.warehouse:
            narrow = [each.source for each in here if each.names_database]
            if narrow and not any(each.source in narrow for each in self._matching(found)):
                return [], narrow
        return [each.source for each in here], []

    def _matching(self, found: TableInStore) -> Iterator[SourceMatch]:
        database, kind = found.table.database or found.server.database, found.server.kind
        has_database = bool(found.table.database or found.warehouse)
        # One of these can have a catalog for each format.
        is_shared = kind in METASTORES or kind in REST
        for entry in self._covering[found.place, ""] if found.warehouse else ():
            if not entry.has_wildcard and entry.takes(found):
                yield SourceMatch(entry.source, True, True, True)
        for entry in self._covering[found.namespace, database]:
            if entry.takes(found):
                source, is_narrow = entry.source, entry.names_database or not has_database
                is_one = not is_shared or bool(source.storage_layer or source.name_prefix)
                exact = entry.names_server and is_narrow and is_one
                yield SourceMatch(source, entry.names_server, is_narrow, exact)
        if found.namespace != (own := found.mention.namespace):
            for entry in self._covering[_root(found) if own in STORES else own, ""]:
                if entry.takes(found):
                    yield SourceMatch(entry.source, entry.names_server, not has_database, False)

    def _cover(self, namespace: str, database: str) -> list[_Entry]:
        found = [each for each in self._entries if each.covers(namespace, database)]
        # An entry for the bare server must not take a namespace from one that spells it out.
        return sorted(
            found,
            key=lambda each: (
                bool(servers[namespace].database)
                and not (each.names_database or each.as_written(namespace))
            ),
        )


def _is_limited(source: Source) -> bool:
    return bool(source.name_prefix or source.storage_layer)


def _root(found: TableInStore) -> str:
    """Return the namespace of a path that is given as a whole URI."""
    root = split_root(found.store.location)[0]
    return root if "//" in root else found.mention.namespace


def _is_at(entry: _Entry, found: TableInStore) -> bool:
    """Listeners report one metastore's table with the metastore, or with its warehouse."""
    if entry.covers_server(found.namespace) or entry.covers_server(found.place):
        return True
    return found.lies_in(entry.server.addresses[0])


def _is_bucket(entry: _Entry) -> bool:
    return entry.server.kind in STORES and not split_root(entry.server.addresses[0])[1].strip("/")


def _is_mariadb(namespace: str) -> bool:
    return scheme_of(namespace.removeprefix("jdbc:")) == "mariadb"
