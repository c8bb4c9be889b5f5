"""Finding the entry of `rewrite.sources` that a table or topic falls under."""

from collections.abc import Iterable, Iterator

from gateway.config.sections.rewrite import Source
from gateway.events.globs import glob_matcher
from gateway.events.memo import Memo
from gateway.events.paths import scheme_of
from gateway.transform.rewrite.decision import Suggestion
from gateway.transform.rewrite.servers import servers
from gateway.transform.rewrite.table_names import METASTORES, TableName


class _Entry:
    def __init__(self, source: Source) -> None:
        self.source = source
        server = servers[source.namespace]
        self.database = "" if server.database == "*" else server.database
        self.as_written = glob_matcher([source.namespace])
        self._addresses = glob_matcher(server.addresses)
        self._databases = glob_matcher([server.database or "*"])
        self._has_wildcard = any(each in source.namespace for each in "*?")

    def covers(self, namespace: str, database: str) -> bool:
        if self.as_written(namespace):
            return True
        # One host is one server under either name, but `mysql://*` does not mean MariaDB's too.
        if self._has_wildcard and _is_mariadb(namespace) != _is_mariadb(self.source.namespace):
            return False
        return self._databases(database) and any(map(self._addresses, servers[namespace].addresses))


class Sources:
    def __init__(self, sources: Iterable[Source]) -> None:
        self._entries = [*map(_Entry, sources)]
        self._covering: Memo[tuple[str, str], list[_Entry]] = Memo(lambda key: self._cover(*key))

    def matching(
        self, namespace: str, name: str, table: TableName, storage_layer: str
    ) -> Iterator[tuple[Source, bool]]:
        """Yield each entry in order, and whether it would take any database's tables alike."""
        server = servers[namespace]
        for entry in self._covering[namespace, table.database or server.database]:
            source, layer = entry.source, entry.source.storage_layer
            if layer is not None and layer.lower() != storage_layer:
                continue
            if prefix := source.name_prefix:
                names = [".".join(filter(None, (table.database, table.schema, table.table)))]
                # Beside a database in the namespace, a name starts with its schema.
                if entry.database or not server.database or entry.as_written(namespace):
                    names.append(name)
                if source.case != "keep" or server.kind in METASTORES:
                    prefix, names = prefix.lower(), [each.lower() for each in names]
                if not any(each.startswith(prefix) for each in names):
                    continue
            yield source, not (prefix or entry.database)

    def _cover(self, namespace: str, database: str) -> list[_Entry]:
        found = [each for each in self._entries if each.covers(namespace, database)]
        # An entry for the bare server must not take a namespace from one that spells it out.
        return sorted(
            found,
            key=lambda each: (
                bool(servers[namespace].database)
                and not (each.database or each.source.name_prefix or each.as_written(namespace))
            ),
        )


def suggest_source(namespace: str, table: TableName) -> Suggestion:
    prefix = f"{table.database}." if table.database else ""
    return Suggestion("source", servers[namespace].addresses[0], prefix)


def _is_mariadb(namespace: str) -> bool:
    return scheme_of(namespace.removeprefix("jdbc:")) == "mariadb"
