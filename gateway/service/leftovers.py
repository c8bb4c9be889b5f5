"""What a stopping gateway says of the events that it has not delivered."""

from collections import Counter, defaultdict

import structlog

from gateway.buffer.admin import NO_TARGET, BufferStatus, DeadLetterQuery, Inspector

log = structlog.get_logger()

_LETTERS_PER_PAGE = 1000


class EventsLost(Exception):
    """The gateway has stopped, and its buffer does not outlast it. The log has the details."""


def log_kept(status: BufferStatus) -> None:
    if pending := _pending(status):
        log.warning("stopped; undelivered events stay in the buffer", pending=pending)
    else:
        log.info("stopped", pending={})


async def log_lost(status: BufferStatus, buffer: Inspector) -> None:
    """Raises `EventsLost` unless every target has all of its events."""
    pending, dead = _pending(status), _by_target(status, "dead_letters")
    if status.problem and not status.targets:
        log.error("stopped; any undelivered events are lost", buffer=status.problem)
        raise EventsLost
    if not (pending or dead):
        log.info("stopped", pending={})
        return
    try:
        for target in sorted({*pending, *dead}):
            for (job, run_id), events in (await _undelivered(buffer, target)).items():
                log.error("lost", target=target, job=job, run_id=run_id, events=dict(events))
    finally:
        # The totals come last, since Kubernetes copies the end of the log into the pod's status.
        log.error("stopped; undelivered events are lost", pending=pending, dead_letters=dead)
    raise EventsLost


async def _undelivered(
    buffer: Inspector, target: str
) -> dict[tuple[str, str | None], Counter[str]]:
    """Count each run's events by why they were not delivered. A job's own events have no run."""
    runs: dict[tuple[str, str | None], Counter[str]] = defaultdict(Counter)
    async for head in buffer.pending_heads(target):
        runs[head.job, head.run and head.run.rpartition(" ")[0]]["pending"] += 1
    query, after = DeadLetterQuery(target=target), None
    while target != NO_TARGET and (
        letters := await buffer.dead_letters(query, _LETTERS_PER_PAGE, after)
    ):
        for letter in letters:
            runs[letter.summary.job, letter.summary.run_id][letter.reason] += 1
        after = letters[-1].id
    return runs


def _pending(status: BufferStatus) -> dict[str, int]:
    unrouted = {NO_TARGET: status.unrouted_events} if status.unrouted_events else {}
    return _by_target(status, "pending") | unrouted


def _by_target(status: BufferStatus, field: str) -> dict[str, int]:
    counts = {name: getattr(backlog, field) for name, backlog in status.targets.items()}
    return {name: count for name, count in counts.items() if count}
