"""Keeping references with the dataset they mean.

A reference has no facets, so alone it could get another name than its dataset did. And a read of
many files lists their directory as the input, but the files in column lineage.
"""

from gateway.events.datasets import Rename
from gateway.events.identifiers import Identifier
from gateway.events.memo import Memo
from gateway.events.paths import path_uri
from gateway.transform.rewrite.prefixes import PrefixTree

uris: Memo[Identifier, str | None] = Memo(lambda identifier: path_uri(*identifier))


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
