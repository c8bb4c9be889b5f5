"""Lets targets with the same rewrite do it once for each event."""

from collections import Counter
from collections.abc import Mapping
from weakref import WeakSet

from gateway.config.rewrite import Rewrite
from gateway.events.model import Event
from gateway.events.sharing import Source
from gateway.rewrite.rewriter import Rewriter


class SharedRewriter(Rewriter):
    def __init__(self, rewrite: Rewrite, discovered: Mapping[str, str]) -> None:
        super().__init__(rewrite, discovered)
        self.settings = rewrite, discovered

    def rewritten(self, source: Source, event: Event | None, edits: Counter[str]) -> Event:
        """`event` is the source opened, if that is at hand. `edits` must be empty."""
        if known := source.versions.get(self):
            event = known[0]
            dict.update(edits, known[1])
        else:
            self.rewrite(event := event or source.open(), edits)
            if source.is_shared:
                source.versions[self] = event, dict(edits)
        return source.lend(event)


_in_use: WeakSet[SharedRewriter] = WeakSet()


def rewriter_for(rewrite: Rewrite, discovered: Mapping[str, str]) -> SharedRewriter:
    """`discovered` must never change afterwards."""
    for rewriter in _in_use:
        if rewriter.settings == (rewrite, discovered):
            return rewriter
    _in_use.add(rewriter := SharedRewriter(rewrite, discovered))
    return rewriter
