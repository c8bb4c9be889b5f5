"""What the commands can still get from a stopped gateway's damaged file, which is left as it is."""

from collections.abc import Iterator
from pathlib import Path

from gateway.buffer.admin import NO_TARGET, Backlog, BufferStatus, NotFound
from gateway.buffer.sqlite.damaged_file import open_damaged


def status(directory: Path, problem: str) -> BufferStatus:
    with open_damaged(directory) as file:
        targets = {}
        for target, name in file.names.items():
            row = file.targets.get(target, {})
            counts = {k: row.get(k, 0) for k in ("pending", "pending_bytes", "delivered")}
            targets[name] = Backlog(**counts, dead_letters=row.get("dead", 0))
    unrouted = targets.pop(NO_TARGET, Backlog()).pending
    return BufferStatus(type="sqlite", targets=targets, problem=problem, unrouted_events=unrouted)


def held_bodies(directory: Path, target: str | None, dead: bool, after: int) -> Iterator[bytes]:
    """As `Inspector.export`, from the event after `after`."""
    with open_damaged(directory) as file:
        chosen = {number for number, name in file.names.items() if target in (None, name)}
        if target and not chosen:
            raise NotFound(f"no target is named {target!r}")
        for event in file.events():
            if event.id > after and chosen & (event.letters if dead else event.pending).keys():
                yield event.body()
        yield from [b""] * file.untraced(chosen, "dead" if dead else "pending")


def all_bodies(directory: Path, after: int) -> Iterator[bytes]:
    with open_damaged(directory) as file:
        yield from (event.body() for event in file.events() if event.id > after)
        yield from [b""] * file.untraced(file.names, "pending")
