"""What one target makes of one event, for `preview` and the console. Nothing is sent."""

from collections.abc import Mapping
from functools import partial
from math import inf

from msgspec import Struct, structs

from gateway.admin.runtime import Runtime
from gateway.admin.status import without_secrets
from gateway.buffer.admin import StoredEvent
from gateway.events.relations import run_key
from gateway.events.verdicts import why_dead
from gateway.transform.pipeline import Pipeline, Prepared
from gateway.transform.sent import SentNaming
from gateway.transform.shape.state import StatesNeeded, with_other_states
from gateway.workers import LARGE_EVENT_BYTES


class Rendering(Struct, frozen=True, kw_only=True):
    url: str
    stateful: bool
    """Whether the run's earlier events can change what is sent."""
    bodies: list[str] = []
    """JSON as text, since a browser would round large numbers."""
    names: list[SentNaming] = []
    edits: dict[str, int] = {}
    skipped: str | None = None
    dead: str | None = None
    """The reason for which the event would become a dead letter without being sent."""
    detail: str = ""


def render(
    pipeline: Pipeline,
    body: bytes,
    key_name: str,
    position: int = 0,
    run_state: bytes | None = None,
    accepted_at: float = inf,
    other_states: Mapping[str, bytes | None] | None = None,
) -> tuple[Rendering, Prepared | None]:
    """Return the rendering, and unless it is a dead letter what it says of states."""
    result = Rendering(url=without_secrets(pipeline.adapter.url), stateful=pipeline.stateful)
    try:
        result = structs.replace(result, names=pipeline.explain(body, accepted_at))
        prepared = pipeline.prepare(body, key_name, position, run_state, accepted_at, other_states)
    except StatesNeeded:
        raise
    except Exception as error:
        reason, detail = why_dead(error)
        return structs.replace(result, dead=reason, detail=detail), None
    result = structs.replace(
        result,
        bodies=[document.decode() for document in prepared.bodies],
        edits={str(reason): count for reason, count in prepared.edits.items()},
        skipped=prepared.skipped,
        detail=prepared.detail,
    )
    return result, structs.replace(prepared, bodies=[])


async def render_stored(
    runtime: Runtime, target: str, event: StoredEvent, body: bytes
) -> Rendering:
    """Show the event as a replay would send it, with what the target now remembers."""
    pipeline, summary = runtime.pipeline(target), event.summary
    run = pipeline.stateful and run_key(summary.run_id, summary.namespace, summary.job)
    state = await runtime.run_state(target, run) if run else None
    position = int(event.id)

    async def render_with(others: Mapping[str, bytes | None]) -> tuple[Rendering, Prepared | None]:
        arguments = pipeline, body, event.key_name, position, state, event.accepted_at, others
        if (
            len(body) + sum(len(each or b"") for each in (state, *others.values()))
            >= LARGE_EVENT_BYTES
        ):
            return await runtime.worker.run(render, *arguments)
        return render(*arguments)

    rendering, _ = await with_other_states(render_with, partial(runtime.run_state, target))
    return rendering
