"""References that leave out the database, or the schema too, as the job's SQL did."""

from collections import defaultdict
from functools import cached_property

from gateway.events.identifiers import identifier_of
from gateway.events.model import Dataset
from gateway.events.paths import STORES
from gateway.transform.rewrite.servers import servers
from gateway.transform.rewrite.sql_names import split_name
from gateway.transform.rewrite.table_names import TableName, read_table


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
