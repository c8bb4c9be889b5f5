"""`throttle`: leaving out repeated reports and repeated runs, but no lineage in them.

`running_seconds` thins a run's RUNNING events. `runs_seconds` sends one whole run per job and
interval, and each that says something new. Datasets are compared as the target would get them, so
new partitions that are trimmed do not count.
"""

from collections.abc import Iterable, Sequence

from gateway.events.codec import encode
from gateway.events.facets import facet
from gateway.events.model import SIDES, Dataset, Event, epoch_seconds
from gateway.events.verdicts import Skip
from gateway.transform.shape.reasons import ShapeSkip
from gateway.transform.shape.state import Held, LastRun, Opened, Running, RunState, digest

COMPARED_FACETS = ("schema", "columnLineage", "lineage")

_MOST_DIGESTS = 32


def throttle(event: Event, position: int, state: RunState, seconds: float) -> None:
    """Skip a RUNNING that follows the last one sent too soon, with the same datasets."""
    last, is_running = state.running, event.get("eventType") == "RUNNING"
    if last is None and not is_running:
        return
    lineage = {side: lineage_digest(event[side]) for side in SIDES if event.get(side)}
    unchanged = last is not None and lineage.items() <= last.lineage.items()
    time = time_of(event) if is_running else None
    if time is None:
        if not unchanged:
            state.running = None
        return
    # Either direction counts, so that one time far in the future cannot silence the run.
    if last and unchanged and position > last.position and abs(time - last.time) < seconds:
        raise Skip(ShapeSkip.THROTTLED, f"within {seconds:g} s of the last RUNNING that was sent")
    state.running = Running(position, time, {**last.lineage, **lineage} if last else lineage)


def lineage_digest(side: list[Dataset], facets: tuple[str, ...] = COMPARED_FACETS) -> bytes:
    described = (
        encode([each["namespace"], each["name"], *(facet(each, n) for n in facets)])
        for each in side
    )
    return digest(b"".join(sorted(described)))


def time_of(event: Event) -> float | None:
    return epoch_seconds(event["eventTime"], None)


def rewind_job(job: RunState, state: RunState, position: int, *, is_first: bool) -> None:
    """Let a replay find the job as its first pass did, so that it picks the same runs."""
    if job.last_run and position <= job.last_run.position:
        job.last_run = state.run_before
    if is_first:
        state.run_before = job.last_run


def why_too_soon(
    seconds: float, run: Sequence[Held], last: LastRun | None, *, has_ended: bool
) -> Skip | None:
    began, now = run[0].time, run[-1].time
    if last is None or last.time is None or began is None or now is None:
        return None
    # Either direction counts, so that one time far in the future cannot silence the job.
    if abs(began - last.time) >= seconds or abs(now - began) >= seconds:
        return None
    lineage, sent = set(_digests(run)), set(last.lineage)
    if lineage != sent if has_ended else not lineage <= sent:
        return None
    return Skip(
        ShapeSkip.RUN_THROTTLED,
        f"its run began within {seconds:g} s of the job's last one that was sent; "
        "held back, and sent only if the run fails or its lineage differs",
    )


def note_sent(events: Sequence[Held], opened: Opened, job: RunState) -> None:
    """The interval counts from the newest run; the lineage is that of the run last heard of."""
    opened.lineage = list(dict.fromkeys([*opened.lineage, *_digests(events)]))[-_MOST_DIGESTS:]
    newest = job.last_run
    if newest and newest.opened > opened.position:
        job.last_run = LastRun(events[-1].position, newest.opened, newest.time, opened.lineage)
    else:
        job.last_run = LastRun(events[-1].position, opened.position, opened.time, opened.lineage)


def _digests(events: Iterable[Held]) -> list[bytes]:
    return [side.encode() + digest for each in events for side, digest in each.lineage.items()]
