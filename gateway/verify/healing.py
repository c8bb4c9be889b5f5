"""Mends what a check has found: first by sending, and then by removing what is left over."""

import asyncio
from collections.abc import Callable
from time import time

import msgspec

from gateway.buffer.admin import BufferAdmin
from gateway.events.graph import ShownPart
from gateway.verify.comparison import Verification
from gateway.verify.expected import Doubt

_POLL_SECONDS = 0.2
_POSITIONS_PER_POLL = 1000

_DIFFERING = "key IN (SELECT part FROM differences WHERE is_open)"
# A child that comes without its parents can end up under a second parent of the same name.
_TO_SEND = """WITH RECURSIVE chosen AS (
        SELECT position, parent FROM events WHERE job IN (SELECT source FROM parts
            WHERE key IN (SELECT part FROM differences WHERE is_open AND remedy = 'send'))
        UNION
        SELECT events.position, events.parent FROM chosen JOIN events ON run_id = chosen.parent
    ) SELECT position FROM chosen ORDER BY position"""

_decode_shown = msgspec.msgpack.Decoder(ShownPart).decode


async def heal(check: Verification, admin: BufferAdmin, require_same: Callable[[], None]) -> None:
    """`require_same` raises once the target's names may no longer be those that were checked."""
    if positions := [position for (position,) in check.scratch.run(_TO_SEND)]:
        require_same()
        check.begin("Queueing events")
        await admin.replay_latest(check.target, only=positions)
        await _wait_for(check, positions, require_same)
        await check.catalog.begin()  # events may have made tables
    # Nothing is removed that was not announced, or that has come into use since.
    await check.find_stale(announced := check.removable)
    check.begin("Removing stale names", len(announced))
    for old in check.removable:
        require_same()
        await check.catalog.remove(old, check.names.is_own_job)
        check.advance()
    await check.compare(f"{_DIFFERING} OR before IS NOT NULL")
    query = f"SELECT key, before FROM parts WHERE {_DIFFERING} OR before IS NOT NULL"
    check.begin("Setting edges")
    for key, before in check.scratch.run(query):
        require_same()
        await _set_edges(check, key, _decode_shown(before) if before else ShownPart())
        check.advance()
    await check.compare(f"{_DIFFERING} OR before IS NOT NULL")
    await check.find_stale(check.names.stale)


async def _wait_for(
    check: Verification, positions: list[int], require_same: Callable[[], None]
) -> None:
    check.begin(f"Delivering to {check.target}", len(positions))
    for start in range(0, len(positions), _POSITIONS_PER_POLL):
        pending = positions[start : start + _POSITIONS_PER_POLL]
        while pending:
            require_same()
            await asyncio.sleep(_POLL_SECONDS)
            finished = await check.graph.finished_at(pending)
            pending = [each for each in pending if each not in finished]
            for _ in finished:
                check.advance()


async def _set_edges(check: Verification, key: bytes, before: ShownPart) -> None:
    """`before` has the others' edges, which the events that were sent may have replaced."""
    stored = check.stored_part(key)
    shown = await check.catalog.read(stored.part)
    await check.expected.catch_up()
    is_same = check.stored_part(key).position == stored.position
    if not (shown.exists and is_same and await check.graph.finished_at([stored.position])):
        return  # a live event has come, and sets the edges itself
    edges = shown.edges | before.edges
    # What a catalog refused with an event must not get in without one.
    if stored.doubt < Doubt.EDGES and not stored.why:
        edges = (edges - check.extra_edges(stored, shown)[1]) | stored.part.edges
    await check.catalog.set_edges(stored.part, shown, edges, before)
    if edges != shown.edges:
        check.written_at = time()
