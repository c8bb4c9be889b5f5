"""Reading a path: its partition directories, a table's bookkeeping files, and what contains it.

Bookkeeping is the files in which a table format keeps its own records, beside the table's data.
"""

import re
from typing import Any, Generic, TypeVar

from gateway.events.identifiers import Identifier
from gateway.events.paths import is_store_uri, path_uri, split_root

_YEAR, _MONTH, _DAY, _HOUR = (
    r"(?:19|20)\d\d",
    r"(?:0[1-9]|1[0-2])",
    r"(?:0[1-9]|[12]\d|3[01])",
    r"[0-2]\d",
)
_PARTITION = re.compile(
    rf"[\w.%-]+=.*|{_YEAR}-{_MONTH}|{_YEAR}([-_.]?){_MONTH}\1{_DAY}(?:[T_ -]?\d\d[\d:.+Z_-]*)?",
    re.DOTALL,
)
_DATE_DIRECTORIES = re.compile(rf"{_YEAR}/{_MONTH}(?:/{_DAY}(?:/{_HOUR})?)?")
# Only names that an engine made up: orders.csv and users.csv of one day are two datasets.
_DATA_FILE = re.compile(r"(?:part-|\*|\d{5,}[-_]\d).*", re.DOTALL)

_BOOKKEEPING = re.compile(
    r"/(?:(?:_delta_log|_symlink_format_manifest|_spark_metadata|\.hoodie)(?:/|\Z)"
    # Iceberg's directory has an everyday name, so only the files in it give it away.
    r"|metadata/(?:[^/]*\.metadata\.json(?:\.gz)?|(?:snap-[^/]*|[^/]*-m\d+)\.avro"
    r"|version-hint\.text)\Z)"
)

Value = TypeVar("Value")


def trim_partitions(namespace: str, name: str) -> Identifier:
    """Leave what is no path as it is, and always leave a path its first directory."""
    if path_uri(namespace, name) is None:
        return namespace, name
    root, path = split_root(name) if is_store_uri(name) else ("", name)
    segments = path.rstrip("/").split("/")
    first = next((index for index, segment in enumerate(segments) if segment), 0)
    end = len(segments)
    while count := _partition_length(segments[max(first + 1, end - 5) : end]):
        end -= count
        while not segments[end - 1]:
            end -= 1
    return namespace, name if end == len(segments) else root + "/".join(segments[:end])


def _partition_length(tail: list[str]) -> int:
    """Return how many segments at the end are a partition, with any data file in it."""
    if tail and _DATA_FILE.fullmatch(tail[-1]) and (count := _directories(tail[:-1])):
        return count + 1
    return _directories(tail)


def _directories(tail: list[str]) -> int:
    for count in (4, 3, 2):
        if len(tail) >= count and _DATE_DIRECTORIES.fullmatch("/".join(tail[-count:])):
            return count
    return 1 if tail and _PARTITION.fullmatch(tail[-1]) else 0


def table_path(uri: str) -> str | None:
    """Return the path of the table whose bookkeeping this is; None for any other path."""
    found = _BOOKKEEPING.search(uri)
    return uri[: found.start()] if found else None


class PrefixTree(Generic[Value]):
    """Matches whole segments only, in time linear in the length of the path."""

    def __init__(self) -> None:
        # A node maps each segment to a child, and None to the value that ends here.
        self._root: dict[str | None, Any] = {}

    def put(self, uri: str, value: Value) -> None:
        node = self._root
        for segment in uri.rstrip("/").split("/"):
            node = node.setdefault(segment, {})
        node[None] = value

    def nearest(self, uri: str) -> tuple[Value, str] | None:
        """Return the value of the longest prefix, and the part of the path below it."""
        segments = uri.split("/")
        node, found, depth = self._root, None, 0
        for count, segment in enumerate(segments, 1):
            if segment not in node:
                break
            node = node[segment]
            if None in node:
                found, depth = node, count
        return None if found is None else (found[None], "/".join(segments[depth:]))
