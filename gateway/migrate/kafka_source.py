"""A Kafka buffer as a source. Each partition is a log, and an offset is a position."""

import hashlib
import zlib
from collections import defaultdict
from collections.abc import AsyncIterator, Collection, Iterator
from contextlib import asynccontextmanager, closing
from math import inf

from gateway.buffer.admin import NO_TARGET
from gateway.buffer.protocol import Record
from gateway.events.model import Summary
from gateway.locations.format_1 import rows_from_format_1
from gateway.locations.rows import Row
from gateway.migrate import kafka_format as stored
from gateway.migrate.kafka_cluster import KafkaCluster
from gateway.migrate.old_config import KafkaSettings
from gateway.migrate.source import (
    CannotMigrate,
    DeletedEvents,
    OldEvent,
    OldGap,
    OldOutcome,
    OldState,
    OldTarget,
)
from gateway.transform.shape.state import children_key

_NO_END = 2**62


class _Progress:
    """Where one target stands in one partition."""

    def __init__(self, checkpoint: stored.Checkpoint, absent: list[range]) -> None:
        self.checkpoint = checkpoint
        self.absent = absent
        """The offsets that were accepted while the target was not in the config."""
        self.outcomes: dict[int, OldOutcome] = {}
        """Of dead letters and purged ones."""
        self.revived: set[int] = set()
        self._token: str | None = None
        self._replay_end = checkpoint.rewound_end
        # By job: where its replays began, and how far they have come.
        self._replayed_from: dict[str, int] = {}
        self._replayed_to: dict[str, int] = {}

    def add_replay(self, number: int, rewind: stored.Rewind) -> None:
        if number <= self.checkpoint.rewinds_done:
            return
        reached = self.checkpoint.rewound_to if number <= self.checkpoint.rewinds_begun else 0
        self._token, self._replay_end = rewind.token, max(self._replay_end, rewind.end)
        self.revived.update(each.offset for each in rewind.revived if each.offset >= reached)
        for job, first in rewind.jobs.items():
            self._replayed_from[job] = min(first, self._replayed_from.get(job, _NO_END))
            self._replayed_to[job] = min(max(first, reached), self._replayed_to.get(job, _NO_END))

    def describe(self, target: str, event: OldEvent, is_in_topic: bool) -> None:
        """Add to the event what it is at this target."""
        job, offset, checkpoint = event.record.summary.job, event.position, self.checkpoint
        outcome = self.outcomes.get(offset)
        is_replayed = offset >= self._replayed_from.get(job, _NO_END) or offset in self.revived
        is_wanted = is_in_topic and (is_replayed or not any(offset in each for each in self.absent))
        first = min(
            checkpoint.owed.get(zlib.crc32(job.encode()), checkpoint.frontier),
            self._replayed_to.get(job, _NO_END),
        )
        if outcome and outcome.state == "purged":
            event.outcomes[target] = outcome
        elif offset in self.revived or (is_wanted and offset >= first):
            has_token = offset < self._replay_end and (is_replayed or checkpoint.widened)
            event.pending[target] = (has_token and self._token) or event.record.replay
        elif outcome or is_wanted:
            event.outcomes[target] = outcome or OldOutcome("done", event.accepted_at)

    def unread_before(self, start: int) -> int:
        unread = range(self.checkpoint.frontier, start)
        overlaps = (range(max(unread.start, a.start), min(start, a.stop)) for a in self.absent)
        return max(0, len(unread) - sum(map(len, overlaps)))


class KafkaSource:
    keeps_order = False

    def __init__(self, cluster: KafkaCluster, settings: KafkaSettings) -> None:
        self._cluster = cluster
        self._topic, self._state_topic, self._letter_topic = settings.topics
        self.name = f"the Kafka topic {self._topic}"
        self.fingerprint = ""
        self.logs = self.size = 0
        self.targets: dict[str, OldTarget] = {}
        self._locations: dict[str, bytes] = {}
        self.indexes: dict[str, bytes] = {}  # each replica kept its own, in memory
        self.warnings: list[str] = []
        self._groups: list[str] = []
        self._spans: list[range] = []
        self._progress: dict[str, list[_Progress]] = {}
        self._unrouted_from: list[int] = []
        self._copies: defaultdict[int, dict[int, tuple[str, int]]] = defaultdict(dict)
        """By partition and offset, the job and the copy of dead letters that left the topic."""
        self._states: dict[tuple[str, str], stored.KeptState] = {}

    async def load(self, configured: Collection[str]) -> None:
        present = await self._cluster.partitions()
        for topic in (self._topic, self._state_topic, self._letter_topic):
            if topic not in present:
                raise CannotMigrate(f"Kafka has no topic {topic}; check the old buffer.topic")
        facts = await self._read_facts()
        layouts = [fact.partitions for _, fact in facts if isinstance(fact, stored.Layout)]
        self.logs = min([present[self._topic], *layouts])
        enrolled = {f.target: f for _, f in facts if isinstance(f, stored.Enrolment)}
        self._groups = sorted({*enrolled, *configured})
        await self._refuse_members()
        self.fingerprint = await self._fingerprint()
        self._spans = [await self._cluster.span(self._topic, n) for n in range(self.logs)]
        self.size = sum(map(len, self._spans))
        parked = {f.target: f.commits for _, f in facts if isinstance(f, stored.Parked)}
        left = []
        for name in self._groups:
            commits = parked.get(name, {}) | await self._commits(name)
            if name in enrolled or commits:
                enrolment = enrolled.get(name) or stored.Enrolment(starts=[0] * self.logs)
                has_left = name not in configured and (enrolment.removed_at or enrolment.idle_from)
                left.append(has_left or [_NO_END] * self.logs)
                await self._add_target(name, enrolment, left[-1], commits)
        self._unrouted_from = [max((e[n] for e in left), default=0) for n in range(self.logs)]
        for number, fact in facts:
            if fact.target in self.targets:
                self._add_fact(number, fact)
        await self._read_states()

    async def events(self, log: int, after: int) -> AsyncIterator[OldEvent | DeletedEvents]:
        span, at = self._spans[log], -inf
        for offset, (job, body) in sorted(self._copies[log].items()):
            if offset > after:
                copy = await self._cluster.message_at(self._letter_topic, body)
                found = copy and stored.event_in(copy, is_copy=True)
                lost = stored.lost_record(Summary("run", job, "", None, None, ""))
                at, record = found or (max(at, 0), lost)
                yield self._event(log, offset, at, record)
        if span.start > 0 and after < span.start:
            yield DeletedEvents(span.start - 1, at)
        unread = range(max(span.start, after + 1), span.stop)
        async for message in self._cluster.read(self._topic, log, unread):
            if found := stored.event_in(message):
                yield self._event(log, message.offset, *found)

    def learned(self) -> Iterator[list[Row]]:
        yield rows_from_format_1(self._locations.items())

    def states(self) -> Iterator[OldState]:
        parents = {
            (t, children_key(key)): each.partition for (t, key), each in self._states.items()
        }
        for name, kept in sorted(self._states.items(), key=lambda each: each[1].at):
            log = kept.partition
            yield OldState(kept.at, *name, kept.state, log, parents.get(name, log))

    def gaps(self) -> Iterator[OldGap]:
        for log, copies in self._copies.items():
            yield from (OldGap(log, self._spans[log].start - 1, job) for job, _ in copies.values())

    def digests(self) -> Iterator[tuple[int, bytes, float]]:
        """Each replica kept its own, in memory."""
        return iter(())

    async def require_stopped(self) -> None:
        await self._refuse_members()
        # A replica without targets is in no group, and shows only by what it writes.
        if await self._fingerprint() != self.fingerprint:
            raise CannotMigrate(
                f"a gateway has written to {self.name} meanwhile; stop every replica that uses "
                "it, and run the command again"
            )

    async def _refuse_members(self) -> None:
        for name in self._groups:
            if await self._cluster.has_members(f"{self._topic}.{name}"):
                raise CannotMigrate(
                    f"a gateway is still using {self.name}, for the target {name}; stop every "
                    "replica first. One that was killed counts until its session has timed out"
                )

    async def _fingerprint(self) -> str:
        """Retention does not change it, since that moves only the partitions' starts."""
        ends = [(await self._cluster.span(self._topic, n)).stop for n in range(self.logs)]
        ends.append((await self._cluster.span(self._state_topic, 0)).stop)
        return hashlib.sha256(repr((self._topic, ends)).encode()).hexdigest()

    async def _commits(self, target: str) -> dict[int, tuple[int, str]]:
        return await self._cluster.commits(f"{self._topic}.{target}", self.logs)

    async def _whole(self, topic: str) -> AsyncIterator[stored.KafkaMessage]:
        async for message in self._cluster.read(topic, 0, await self._cluster.span(topic, 0)):
            yield message

    async def _read_facts(self) -> list[tuple[int, stored.Fact]]:
        """Return the facts that no later record has replaced, with their offsets and in order."""
        facts: dict[bytes, tuple[int, stored.Fact]] = {}
        async for message in self._whole(self._state_topic):
            if message.key.startswith(stored.LOCATION_KEY):
                key = message.key.removeprefix(stored.LOCATION_KEY).decode(errors="replace")
                self._locations.pop(key, None)
                if message.value:
                    self._locations[key] = message.value
            else:
                facts.pop(message.key, None)
                if fact := stored.fact_in(message.value):
                    facts[message.key] = message.offset, fact
        return list(facts.values())

    async def _add_target(
        self,
        name: str,
        enrolment: stored.Enrolment,
        left_at: list[int],
        commits: dict[int, tuple[int, str]],
    ) -> None:
        self.targets[name], self._progress[name] = (target := OldTarget()), []
        expired = 0
        for n, span in enumerate(self._spans):
            checkpoint = stored.checkpoint_in(*commits.get(n, (enrolment.starts[n], "")))
            await self._complete(checkpoint)
            absent = [range(left[n], back[n]) for left, back in enrolment.absences]
            absent += range(enrolment.starts[n]), range(left_at[n], _NO_END)
            if checkpoint.frontier > span.stop:  # the log was cut short, and offsets used again
                checkpoint, absent = stored.checkpoint_in(span.start, ""), []
            self._progress[name].append(progress := _Progress(checkpoint, absent))
            target.delivered += checkpoint.delivered
            target.dropped += checkpoint.dropped
            expired += progress.unread_before(span.start)
            expired += sum(first < span.start for first in checkpoint.owed.values())
        if expired:
            target.dropped += expired
            self.warnings.append(
                f"{name}: Kafka's retention had deleted at least {expired:,} of its pending "
                "events; they count as dropped"
            )

    async def _complete(self, checkpoint: stored.Checkpoint) -> None:
        """Add the jobs that did not fit in the commit."""
        if checkpoint.overflow is None:
            return
        offsets, changes, frontier, _ = checkpoint.overflow
        owed: dict[int, int] = {}
        for offset in offsets:
            message = await self._cluster.message_at(self._letter_topic, offset)
            part = message and message.is_verified and stored.fact_in(message.value)
            if not isinstance(part, stored.Owed):
                return
            owed |= part.firsts
        checkpoint.owed = {job: first for job, first in (owed | changes).items() if first >= 0}
        checkpoint.frontier = frontier

    def _add_fact(self, number: int, fact: stored.Fact) -> None:
        progress = self._progress[fact.target]
        match fact:
            case stored.Pause():
                self.targets[fact.target].paused = True
            case stored.Purged(event=(log, offset)):
                progress[log].outcomes[offset] = OldOutcome("purged", fact.at)
            case stored.Letter(event=(log, offset)):
                outcome = OldOutcome("dead", fact.at, fact.reason, fact.detail, fact.status)
                progress[log].outcomes[offset] = outcome
                if offset < self._spans[log].start:
                    self._copies[log][offset] = fact.summary.job, fact.body
            case stored.Rewind(partition=log):
                progress[log].add_replay(number, fact)
                for each in fact.revived:
                    if each.offset in progress[log].revived:
                        self._copies[log][each.offset] = each.job, each.body

    async def _read_states(self) -> None:
        async for message in self._whole(self._letter_topic):
            if not message.key.startswith(stored.RUN_STATE_KEY):
                continue
            _, target, key = message.key.decode(errors="replace").split("/", 2)
            kept, known = stored.kept_state_in(message.value), self._states.get((target, key))
            if kept is None:
                self._states.pop((target, key), None)
            elif self._is_valid(target, kept) and not (
                # A write that landed late, from a replica that was cut off, has a lower version.
                known and known.partition == kept.partition and known.version > kept.version
            ):
                self._states[target, key] = kept

    def _is_valid(self, target: str, kept: stored.KeptState) -> bool:
        """A replica that committed without storing its states has made the earlier ones stale."""
        if target not in self._progress or kept.partition >= self.logs:
            return False
        since, owner = self._progress[target][kept.partition].checkpoint.states or (1, 0)
        return since <= min(owner, kept.version[0])

    def _event(self, log: int, offset: int, accepted_at: float, record: Record) -> OldEvent:
        event, is_in_topic = OldEvent(offset, accepted_at, record), offset in self._spans[log]
        for name, progress in self._progress.items():
            progress[log].describe(name, event, is_in_topic)
        if is_in_topic and offset >= self._unrouted_from[log]:
            event.pending[NO_TARGET] = record.replay
        return event


@asynccontextmanager
async def open_kafka_source(
    settings: KafkaSettings, configured: Collection[str]
) -> AsyncIterator[KafkaSource]:
    """`configured` names the targets of the config that the buffer last ran with."""
    with closing(KafkaCluster(settings)) as cluster:
        source = KafkaSource(cluster, settings)
        await source.load(configured)
        yield source
