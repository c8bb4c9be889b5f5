"""Finding the nearest known path that contains another."""

from typing import Any, Generic, TypeVar

Value = TypeVar("Value")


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
