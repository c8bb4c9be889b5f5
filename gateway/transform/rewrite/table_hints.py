"""What a dataset's facets tell about the table behind it."""

from typing import Any

from msgspec import Struct

from gateway.events.facets import facets_of, objects, text
from gateway.events.identifiers import Identifier
from gateway.events.model import Dataset

# No catalog has names this long, and one would be copied into every reference to its dataset.
_LONGEST_NAME = 1024


class TableHints(Struct, frozen=True, gc=False):
    links: tuple[Identifier, ...] = ()
    """The symlinks of type TABLE, in order."""
    catalog: str = ""
    framework: str = ""
    storage_layer: str = ""

    @property
    def table_format(self) -> str:
        """Such as iceberg or delta; empty for a plain Hive table, and where no facet tells."""
        return self.storage_layer or ("" if self.framework in ("hive", "jdbc") else self.framework)


NO_HINTS = TableHints()


def hints_of(dataset: Dataset) -> TableHints:
    if not (facets := facets_of(dataset)):
        return NO_HINTS
    links = []
    if type(symlinks := facets.get("symlinks")) is dict:
        for link in objects(symlinks.get("identifiers")):
            if text(link, "type").upper() == "TABLE":
                links.append((text(link, "namespace"), _name_in(link)))
    catalog, storage = facets.get("catalog"), facets.get("storage")
    if not (catalog or storage):
        return TableHints(tuple(links)) if links else NO_HINTS
    framework, layer = text(catalog, "framework"), text(storage, "storageLayer")
    return TableHints(tuple(links), _name_in(catalog), framework.lower(), layer.lower())


def _name_in(holder: Any) -> str:
    name = text(holder, "name")
    return name if len(name) <= _LONGEST_NAME else ""
