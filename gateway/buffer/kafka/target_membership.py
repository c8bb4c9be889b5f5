"""Keeps the state topic's list of targets in line with the replicas' configs.

During a rollout the replicas disagree. A target counts as present while any of them has it.
A replica with no targets removes none, since it may be there only to accept events. It marks them
as idle, and if no replica takes the marks back, the next targets start from there.
"""

import time
from collections.abc import Collection

import structlog
from msgspec import UNSET
from msgspec.structs import replace

from gateway.buffer.kafka.checkpoint import Checkpoint
from gateway.buffer.kafka.cluster import EARLIEST, LATEST, Cluster
from gateway.buffer.kafka.records import Layout, Registration, SavedCommits
from gateway.buffer.kafka.state import StateTopic
from gateway.buffer.protocol import CannotOpen

log = structlog.get_logger()

_MOST_ABSENCES = 16


class TargetMembership:
    def __init__(self, cluster: Cluster, state: StateTopic) -> None:
        self._cluster = cluster
        self._access = cluster.access
        self._state = state
        self._adopted: set[str] | None = None
        self._unused_since: dict[str, float] = {}

    def agrees_with(self, configured: Collection[str]) -> bool:
        """Whether every event accepted from now on is certain to reach these targets."""
        return self._adopted is not None and self._adopted.issuperset(configured)

    async def adopt(self, configured: set[str]) -> None:
        registrations = self._state.registrations
        if configured == self._adopted and all(
            name in registrations and not _left_at(registrations[name]) for name in configured
        ):
            return
        await self._record_layout()
        # The ends are read before the state. So if two replicas register a target, each read its
        # ends before the other had finished, and neither start is past an event meant for it.
        ends = await self._ends()
        await self._state.sync()
        registrations = self._state.registrations
        starts = _unrouted_from(registrations.values(), len(ends)) or ends
        changes = [
            await self._new_registration(name, registrations.get(name), starts)
            for name in configured
            if name not in registrations or _left_at(registrations[name])
        ]
        changes += [
            replace(registration, idle_from=ends)
            for registration in registrations.values()
            if not configured and not _left_at(registration)
        ]
        changes += [
            replace(registration, removed_at=ends)
            for name, registration in registrations.items()
            if configured and name not in configured and await self._leaves_now(registration)
        ]
        await self._state.put(*changes)
        self._adopted = configured

    async def remove_unused(self, configured: Collection[str]) -> None:
        """Mark as removed the targets whose last replica has gone."""
        if not configured:
            return
        before, self._unused_since = self._unused_since, {}
        grace_seconds = 2 * self._access.settings.session_timeout_seconds
        for name, registration in self._state.registrations.items():
            if name in configured or registration.removed_at or await self._in_use(name):
                continue
            since = self._unused_since[name] = before.get(name, time.monotonic())
            if time.monotonic() - since > grace_seconds:
                await self._state.put(replace(registration, removed_at=await self._ends()))

    async def tidy(self) -> None:
        """Save each group's checkpoints, and delete what is of no more use."""
        starts = await self._cluster.offsets(self._access.events, self._state.partitions, EARLIEST)
        for name in self._state.registrations:
            target = self._state.targets[name]
            group, partitions = self._access.group(name), range(self._state.partitions)
            commits = await self._cluster.commits(group, partitions)
            checkpoints = {number: Checkpoint.read(each) for number, each in commits.items()}
            saved = target.saved_commits.commits if target.saved_commits else {}
            fresh = saved | {n: each.without_jobs().commit() for n, each in checkpoints.items()}
            if fresh != saved and target.registration:
                await self._state.put(SavedCommits(target=name, commits=fresh))
            complete = [
                rewind
                for number, rewind in target.rewinds.items()
                if rewind.partition in checkpoints
                and number <= checkpoints[rewind.partition].rewinds_done
            ]
            body_keys = [letter.body_key for rewind in complete for letter in rewind.expired]
            gone = [fact for at, fact in target.purged.items() if at.offset < starts[at.partition]]
            await self._state.delete([*complete, *gone], body_keys)

    async def _record_layout(self) -> None:
        await self._state.sync()
        present = len(self._cluster.topics.get(self._access.events, ()))
        if not self._state.partitions:
            await self._state.put(Layout(partitions=present))
        elif present < self._state.partitions:
            raise CannotOpen(
                f"the topic {self._access.events} has {present} partitions but had "
                f"{self._state.partitions}: add partitions, or choose another buffer.topic"
            )

    async def _new_registration(
        self, name: str, registration: Registration | None, starts: list[int]
    ) -> Registration:
        if registration is None:
            return Registration(target=name, starts=starts)
        absences = registration.absences
        # A target that some replica had all along was never absent, whatever another one wrote.
        had_it = name in (self._adopted or ()) or await self._in_use(name)
        if registration.removed_at and not had_it:
            # Forgetting an old absence only makes the target get more.
            absences = [*absences, (registration.removed_at, starts)][-_MOST_ABSENCES:]
            if missed := sum(starts) - sum(registration.removed_at):
                log.warning(
                    "a target is back, and gets what came meanwhile only by a replay",
                    target=name,
                    events=missed,
                )
        return replace(registration, absences=absences, removed_at=None, idle_from=UNSET)

    async def _leaves_now(self, registration: Registration) -> bool:
        # On a reload, a target that this replica never had may be one that another is adding.
        ours = self._adopted is None or registration.target in self._adopted
        return ours and not registration.removed_at and not await self._in_use(registration.target)

    async def _in_use(self, name: str) -> bool:
        return await self._cluster.has_members(self._access.group(name))

    async def _ends(self) -> list[int]:
        return await self._cluster.offsets(self._access.events, self._state.partitions, LATEST)


def _left_at(registration: Registration) -> list[int] | None:
    return registration.removed_at or registration.idle_from or None


def _unrouted_from(registrations: Collection[Registration], partitions: int) -> list[int] | None:
    """Return the offsets from which there has been no target; None if there is one."""
    left = [offsets for offsets in map(_left_at, registrations) if offsets]
    if len(left) < len(registrations):
        return None
    return [max((each[number] for each in left), default=0) for number in range(partitions)]
