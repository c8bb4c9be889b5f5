"""One check of one target: what it should hold, what it shows, and what differs.

A part is compared only while nothing of it is on its way. So it is put off if its last event is
pending, if another came while it was read, or if it differs and the catalog's index may still lag.
"""

import asyncio
from collections.abc import Iterator
from time import monotonic, time

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from gateway.buffer.admin import Verified
from gateway.buffer.engine.current_graph import CurrentGraph
from gateway.events.graph import RUN, JobEdge, OldName, Part, ShownPart
from gateway.events.names import glob_matcher
from gateway.targets.base import CannotRead, PartUnreadable, ReadBack
from gateway.transform.pipeline import Pipeline
from gateway.verify.differences import differences_in, extra_edges, stale_name
from gateway.verify.expected import Doubt, ExpectedGraph, decode_part
from gateway.verify.model import Difference, VerifyReport
from gateway.verify.old_names import OldNames
from gateway.verify.scratch import Scratch
from gateway.workers import Worker

_PARTS_PER_STEP = 50
_MOST_FAILURES_IN_A_ROW = 20
_LOOK_AGAIN_SECONDS = 0.5
_MOST_NOTES = 100

_decode_difference = msgspec.json.Decoder(Difference).decode


class StoredPart(Struct):
    key: bytes
    part: Part
    source: str
    position: int
    doubt: Doubt
    why: str


class Verification:
    def __init__(
        self,
        target: str,
        graph: CurrentGraph,
        pipeline: Pipeline,
        read_back: ReadBack,
        worker: Worker,
        job_glob: str | None,
    ) -> None:
        self.target, self.graph, self.pipeline = target, graph, pipeline
        self.is_whole = job_glob is None
        self.progress = VerifyReport(doing="Starting")
        self.notes: list[str] = []
        self.removable: list[OldName] = []
        self.written_at = 0.0
        """When healing last wrote to the catalog."""
        self.scratch = Scratch()
        self.names = OldNames(self.scratch)
        is_wanted = glob_matcher([job_glob or "*"])
        self.expected = ExpectedGraph(
            target, graph, pipeline, read_back.expect, worker, self.scratch, is_wanted
        )
        self.catalog = read_back.open(self.expected)
        self._failures_in_a_row = 0
        self._problem: str | None = None

    async def run(self) -> None:
        """Raises `CannotRead`, after which none of the differences count."""
        self.begin("Reaching the catalog")
        await self.catalog.begin()
        await self.graph.catch_up()
        self.begin("Preparing events", await self.graph.count())
        await self.expected.catch_up(self.advance)
        self.begin("Reading earlier names")
        await self.names.load(self.graph, self.pipeline, is_whole=self.is_whole)
        await self.compare("job IS NOT NULL", notes_others=True)
        await self.find_stale(self.names.stale)

    async def compare(self, condition: str, *, notes_others: bool = False) -> None:
        """`condition` is SQL that chooses the parts."""
        run = self.scratch.run
        run(f"UPDATE parts SET progress = 'due' WHERE {condition}")
        self.begin("Reading the catalog", self._count("due"))
        await self._compare_due(notes_others)
        until = monotonic() + self.catalog.lag_seconds
        while self._count("put off"):
            self.begin("Waiting for what is on its way", self._count("put off"))
            await asyncio.sleep(_LOOK_AGAIN_SECONDS)
            is_last = monotonic() > until
            run("UPDATE parts SET progress = 'due' WHERE progress = 'put off'")
            await self._compare_due(notes_others)
            if is_last:
                break
        if self._problem and not self._count("compared"):
            raise CannotRead(self._problem)

    async def find_stale(self, names: list[OldName]) -> None:
        self.begin("Looking for stale names", len(names))
        self.removable, self.notes = [], []
        self.scratch.run("UPDATE differences SET is_open = 0 WHERE part IS NULL")
        async for old, why_kept in self.catalog.leftovers(names, self.names.is_own_job):
            if not why_kept:
                self.removable.append(old)
                self._store(None, stale_name(old))
            elif len(self.notes) < _MOST_NOTES:
                name = " ".join(filter(None, old.name))
                self.notes.append(
                    f"The gateway no longer sends {name}. It stays, since {why_kept}."
                )
            self.advance()

    def stored_part(self, key: bytes) -> StoredPart:
        query = "SELECT content, source, position, doubt, why FROM parts WHERE key = ?"
        content, *rest = next(self.scratch.run(query, key))
        return StoredPart(key, decode_part(content), *rest)

    def extra_edges(
        self, stored: StoredPart, shown: ShownPart
    ) -> tuple[set[JobEdge], set[JobEdge]]:
        """Return all that the job should not have, and those of them that the gateway wrote."""
        extra = extra_edges(stored.part, shown, self.names.is_stale)
        ours = {each for each in extra if self.names.was_sent(each[1], stored.source)}
        return extra, set() if shown.has_other_writer else ours

    def differences(self, *, is_healed: bool) -> Iterator[Difference]:
        """After healing, those that are gone are among them."""
        query = "SELECT content, is_open FROM differences WHERE is_open OR ? ORDER BY part, rowid"
        for content, is_open in self.scratch.run(query, is_healed):
            difference = _decode_difference(content)
            yield replace(difference, healed=not is_open) if is_healed else difference

    def result(self) -> Verified:
        kinds = "SELECT kind, count(*) FROM differences WHERE is_open GROUP BY kind"
        jobs = "SELECT count(DISTINCT job) FROM parts WHERE progress IS NOT NULL"
        left_out = self.scratch.value(jobs + " AND progress != 'compared'")
        unread = self._count("unread")
        return Verified(
            at=time(),
            jobs=self.scratch.value(jobs) - left_out,
            differences=dict(self.scratch.run(kinds)),
            not_compared=left_out,
            problem=f"{unread:,} of its parts could not be read: {self._problem}"
            if unread
            else None,
            renamed=0 if self.removable or not self.is_whole else self.names.renamed,
        )

    def begin(self, doing: str, total: int = 0) -> None:
        self.progress = VerifyReport(doing=doing, total=total)

    def advance(self) -> None:
        self.progress = replace(self.progress, done=self.progress.done + 1)

    async def close(self) -> None:
        self.scratch.close()
        await self.catalog.close()

    def _count(self, progress: str) -> int:
        return int(self.scratch.value("SELECT count(*) FROM parts WHERE progress = ?", progress))

    async def _compare_due(self, notes_others: bool) -> None:
        due = f"SELECT key FROM parts WHERE progress = 'due' LIMIT {_PARTS_PER_STEP}"
        while keys := [key for (key,) in self.scratch.run(due)]:
            await self.expected.catch_up()
            parts = [*map(self.stored_part, keys)]
            finished = await self.graph.finished_at([each.position for each in parts])
            began, read = time(), []
            for each in parts:
                if each.doubt == Doubt.ALL or each.position not in finished:
                    self._mark(each, "in doubt" if each.position in finished else "put off")
                elif shown := await self._read(each):
                    read.append((each, shown))
                self.advance()
            await self.expected.catch_up()
            since = await self.graph.finished_at([each.position for each, _ in read])
            for each, shown in read:
                at = finished[each.position]
                is_same = self.stored_part(each.key).position == each.position
                may_lag = max(at, self.written_at) + self.catalog.lag_seconds > began
                if is_same and since.get(each.position) == at:
                    self._judge(each, shown, may_lag=may_lag, notes_others=notes_others)
                else:
                    self._mark(each, "put off")

    async def _read(self, stored: StoredPart) -> ShownPart | None:
        try:
            shown = await self.catalog.read(stored.part)
        except PartUnreadable as error:
            self._failures_in_a_row += 1
            if self._failures_in_a_row == _MOST_FAILURES_IN_A_ROW:
                raise
            self._problem = str(error)
            self._mark(stored, "unread")
            return None
        self._failures_in_a_row = 0
        return shown

    def _judge(
        self, stored: StoredPart, shown: ShownPart, *, may_lag: bool, notes_others: bool
    ) -> None:
        if stored.doubt == Doubt.EDGES and shown.exists:
            self._mark(stored, "in doubt")
            self.scratch.run("UPDATE differences SET is_open = 0 WHERE part = ?", stored.key)
            return
        part, (extra, ours) = stored.part, self.extra_edges(stored, shown)
        state = self.expected.get(RUN, part.run).state if part.run and not stored.doubt else ""
        found = [*differences_in(part, shown, state, extra, ours, stored.why)]
        if may_lag and any(each.remedy != "none" for each in found):
            self._mark(stored, "put off")
            return
        self._mark(stored, "compared")
        self.scratch.run("UPDATE differences SET is_open = 0 WHERE part = ?", stored.key)
        for each in found:
            self._store(stored.key, each)
        if notes_others and (shown.edits or (extra - ours and not shown.is_behind)):
            before = msgspec.msgpack.encode(replace(shown, edges=extra - ours))
            self.scratch.run("UPDATE parts SET before = ? WHERE key = ?", before, stored.key)

    def _mark(self, stored: StoredPart, progress: str) -> None:
        self.scratch.run("UPDATE parts SET progress = ? WHERE key = ?", progress, stored.key)

    def _store(self, part: bytes | None, difference: Difference) -> None:
        subject = msgspec.json.encode(replace(difference, found="", remedy="none", detail=""))
        self.scratch.run(
            """INSERT INTO differences VALUES (?, ?, ?, ?, ?, 1) ON CONFLICT
                DO UPDATE SET remedy = excluded.remedy, content = excluded.content, is_open = 1""",
            *(subject, part, difference.kind, difference.remedy, msgspec.json.encode(difference)),
        )
