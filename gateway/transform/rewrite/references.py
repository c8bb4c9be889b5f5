"""Keeping references with the dataset they mean.

A reference has no facets, so alone it could get another name than its dataset did. A read of many
files lists their directory as the input, but the files in column lineage. And a reference may leave
out the database, or the schema too, as the job's SQL did.
"""

from collections import defaultdict
from functools import cached_property

from gateway.events.datasets import Rename
from gateway.events.identifiers import Identifier, identifier_of
from gateway.events.model import Dataset
from gateway.events.paths import STORES
from gateway.transform.rewrite.mentions import uris
from gateway.transform.rewrite.paths import PrefixTree
from gateway.transform.rewrite.servers import servers
from gateway.transform.rewrite.table_names import TableName, read_table, split_name


class References:
    """What became of one event's own datasets. Those come first, then the references."""

    __slots__ = ("_alone", "_containers", "_own", "_tables")

    def __init__(self, alone: Rename) -> None:
        """`alone` names a reference that belongs to none of the event's datasets."""
        self._alone = alone
        self._own: dict[Identifier, Identifier | None] = {}
        self._tables: set[Identifier] = set()
        self._containers: PrefixTree[Identifier] | None = None

    def note(self, old: Identifier, new: Identifier | None, *, is_table: bool = False) -> None:
        """Where one location is listed both as a table and as a path, the table wins."""
        if old not in self._own or (is_table and old not in self._tables):
            self._own[old] = new
        if is_table:
            self._tables.add(old)

    def rename(self, namespace: str, name: str) -> Identifier | None:
        if (namespace, name) in self._own:
            return self._own[namespace, name]
        if found := self._renamed_around((namespace, name)):
            return self._own[found[0]]
        return self._alone(namespace, name)

    def is_part(self, old: Identifier) -> bool:
        """Tell whether it gets the name of one of the event's datasets for lying below it."""
        found = None if old in self._own else self._renamed_around(old)
        return bool(found and found[1].strip("/"))

    def is_table(self, old: Identifier) -> bool:
        return old in self._tables

    def _renamed_around(self, old: Identifier) -> tuple[Identifier, str] | None:
        found = self._paths().nearest(uri) if (uri := uris[old]) else None
        return found if found and self._own[found[0]] != found[0] else None

    def _paths(self) -> PrefixTree[Identifier]:
        if self._containers is None:
            self._containers = PrefixTree()
            for old in sorted(self._own, key=self._tables.__contains__):
                if uri := uris[old]:
                    self._containers.put(uri, old)
        return self._containers


class ShortNames:
    """One event's own tables, by the ends of their names."""

    def __init__(self, own: list[Dataset], from_engine: bool) -> None:
        self._own = own
        self._from_engine = from_engine

    def position_of(self, namespace: str, name: str) -> int | None:
        """Return which dataset a reference means, if it can mean only one."""
        server = servers[namespace]
        if server.kind in STORES or server.kind == "kafka" or not (split := split_name(name)):
            return None
        found = {
            table: position
            for address in server.addresses
            for table, position in self._endings.get((address, *split.parts), {}).items()
            if server.database in ("", table.database or table.schema)
        }
        return found.popitem()[1] if len(found) == 1 else None

    @cached_property
    def _endings(self) -> dict[tuple[str, ...], dict[TableName, int]]:
        endings: dict[tuple[str, ...], dict[TableName, int]] = defaultdict(dict)
        for position, (namespace, name) in enumerate(map(identifier_of, self._own)):
            server = servers[namespace]
            if server.kind in STORES:
                continue
            read = read_table(server, name, from_engine=self._from_engine)
            if not read.problem:
                table = TableName(read.schema, read.table, read.database)
                for address in server.addresses:
                    endings[address, table.table].setdefault(table, position)
                    endings[address, table.schema, table.table].setdefault(table, position)
        return endings
