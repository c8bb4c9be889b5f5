"""Learning from events, from the appender to what a target is sent."""

import asyncio
import gzip
import json
import os
import pickle
import sqlite3
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import closing

import pytest
from structlog.testing import capture_logs

from gateway.buffer.protocol import Receipt
from gateway.config.root import Config
from gateway.events.packing import unpack
from gateway.events.relations import UNKNOWN, EventHead
from gateway.ingest.records import IngestSettings, Principal, RecordMaker, RequestInfo
from gateway.locations.file import LearnedFile, NewerLearnedFile, temporary_file
from gateway.locations.learner import Learner
from gateway.locations.learning import Learning
from gateway.locations.memory import Copy, Memory
from gateway.locations.recorder import MOST_CLAIMS_PER_PATH
from gateway.locations.rows import facts_in
from gateway.service.stored_names import stored_memory
from gateway.targets.registry import make_adapter
from gateway.transform.pipeline import Pipeline
from gateway.transform.rewrite.known import NOTHING_KNOWN, Known
from gateway.transform.rewrite.rewriter import Rewriter
from gateway.workers import Worker
from tests.discovery.support import path, writing, writing_in, written
from tests.support.events import ROOT, facet
from tests.support.waiting import until

BARE, URI = path("t"), "s3://lake/t"
A, B = "spark_catalog.db.a", "spark_catalog.db.b"


class Rig:
    """Is its own buffer. Names are asked for after all events, as behind a backlog."""

    def __init__(self, directory, **rewrite):
        target = {"type": "openlineage", "url": "http://127.0.0.1", "identifiers": "gravitino"}
        self.config = config = Config.model_validate(
            {
                "buffer": {"path": directory},
                "rewrite": {"metalake": "lake", **rewrite},
                "targets": {"a": target},
            }
        )
        self.learner, self.worker, self.stored = Learner(stored_memory(config)), Worker(), []
        self.learning = Learning(self.learner, self.worker, config)
        self.maker = RecordMaker(IngestSettings(config.server, config.ingest, config.redact))

    async def append(self, records):
        at = time.time()
        self.stored += [(record, at) for record in records]
        return [Receipt("id") for _ in records]

    async def send(self, *events, batch=False, targets=None, key=("*",)):
        """A dataset stands for an event that writes it."""
        events = [
            each if "job" in each else writing(each, number=len(self.stored) + n)
            for n, each in enumerate(events)
        ]
        info = RequestInfo(Principal("key", key), None, False, False, targets)
        records = [self.maker.make(json.dumps(each).encode(), info).results[0] for each in events]
        for request in [records] if batch else [[each] for each in records]:
            assert len(await self.learning.append(self, request)) == len(request)

    def pipeline(self, known=NOTHING_KNOWN, **changes):
        rewrite = type(self.config.rewrite)(**self.config.rewrite.model_dump() | changes)
        target, memory = self.config.targets["a"], self.learner.memory
        return Pipeline(target, rewrite, make_adapter, Rewriter(rewrite, known), memory)

    def claims(self):
        """How many each path has."""
        rows = {row[:2]: row[2] for page in self.learner.memory.pages() for row in page}
        return Counter(each.subject for each in facts_in(rows.values()) for _ in each.claims)

    def sent(self, pipeline=None):
        pipeline = pipeline or self.pipeline()
        return [
            json.loads(pipeline.prepare(unpack(record.packed), "key", 0, None, at).bodies[0])
            for record, at in self.stored
        ]

    def names(self, pipeline=None):
        return written(self.sent(pipeline))


@pytest.fixture
def rig(tmp_path):
    return Rig(tmp_path)


ICEBERG = {"catalog": {"name": "ice", "framework": "iceberg"}}
CONNECTOR = {
    "catalog": {
        "name": "barn",
        "framework": "hive",
        "catalogProperties": {"gravitino.metalake": "lake"},
    }
}
STORIES = {
    "the connector's name outlasts the guess of a job without it": (
        [path("t", "db.a"), path("t", "db.a", **CONNECTOR), BARE, path("t", "db.a"), BARE],
        [A, "barn.db.a", "barn.db.a", A, "barn.db.a"],
    ),
    "only later events, and only whole segments": (
        [BARE, path("t", "db.a"), BARE, path("t/day=1/f.parquet"), path("t2")],
        [URI, A, A, A, f"{URI}2"],
    ),
    "another spelling of the path": (
        [path("t", "db.a"), {"namespace": "s3a://lake/", "name": "/t/"}],
        [A, A],
    ),
    "a newer claim": ([path("t", "db.a"), BARE, path("t", "db.b"), BARE], [A, A, B, B]),
    "a drop": ([path("t", "db.a"), BARE, path("t", "db.a", "DROP"), BARE], [A, A, A, URI]),
    "a drop by path alone": ([path("t", "db.a"), path("t", None, "DROP"), BARE], [A, A, URI]),
    "a drop by name alone": (
        [
            path("t", "db.a"),
            path("", None, "DROP") | {"namespace": "hive://metastore:9083", "name": "db.a"},
            BARE,
        ],
        [A, A, URI],
    ),
    "a drop of another table there": (
        [path("t", "db.a"), path("t", "db.b", "DROP"), BARE],
        [A, B, A],
    ),
    "a rename that moves it": (
        [
            path("t", "db.a"),
            path("u", "db.b", "RENAME", {"namespace": "s3://lake", "name": "t"}),
            BARE,
            path("u"),
        ],
        [A, B, URI, B],
    ),
    "a rename in place": (
        [
            path("t", "db.a"),
            path("t", "db.b", "RENAME", {"namespace": "s3://lake", "name": "t"}),
            BARE,
        ],
        [A, B, B],
    ),
    "the nearest table": (
        [path("t", "db.a"), path("t/in", "db.b"), path("t/in/f"), path("t/f")],
        [A, B, B, A],
    ),
    "less evidence of one table": (
        [path("t", "db.a", **ICEBERG), path("t", "db.a"), BARE],
        ["ice.db.a", A, "ice.db.a"],
    ),
    "never a bucket": ([path("/", "db.a"), BARE], [A, URI]),
    "bookkeeping": ([path("t", "db.a"), path("t/_delta_log"), path("t/metadata")], [A]),
}


@pytest.mark.parametrize(("datasets", "names"), STORIES.values(), ids=STORIES)
async def test_names_follow_the_claims_of_their_time(rig, tmp_path, datasets, names):
    await rig.send(*datasets)
    assert rig.names() == names
    assert rig.names(pickle.loads(pickle.dumps(rig.pipeline()))) == names
    restarted = Rig(tmp_path)
    assert rig.names(restarted.pipeline()) == names


async def test_a_batch_is_named_in_its_own_order(rig):
    datasets = [path("t", "db.a"), BARE, path("t", "db.b"), BARE, path("t", "db.b", "DROP"), BARE]
    await rig.send(*datasets, batch=True)
    assert rig.names() == [A, A, B, B, B, URI]


async def test_an_old_event_sent_again_or_a_failed_drop_undoes_nothing(rig):
    first = writing(path("t", "db.a"))
    failed = writing(path("t", "db.b", "DROP"), number=9, event_type="FAIL")
    await rig.send(first, path("t", "db.b"), first, failed, BARE)
    assert rig.names()[-1] == B


async def test_history_teaches_only_paths_of_which_no_live_event_has_spoken(rig):
    await rig.send(path("t", "db.a"), writing(path("t", "db.a"), number=90))
    history = path("t", "db.b"), path("u", "db.a"), path("u", "db.b"), path("v", "db.a")
    await rig.send(*history, targets=("a",))
    await rig.send(writing(path("v", "db.a"), number=91))
    await rig.send(path("v", "db.b"), targets=("a",))
    await rig.send(BARE, path("u"), path("v"))
    assert rig.names()[-3:] == [A, B, A]


async def test_a_fix_to_the_config_reaches_old_claims(rig):
    await rig.send(path("t", "db.a"), BARE)
    assert rig.names(rig.pipeline(catalog_mappings={"spark_catalog": "h"})) == ["h.db.a"] * 2
    assert rig.names(rig.pipeline(learn_locations=False)) == [A, URI]


async def test_what_wins_over_a_claim(rig):
    await rig.send(path("t", "db.a", **ICEBERG), path("t/x"), path("t/in/x"))
    by_hand = rig.pipeline(locations=[{"prefix": URI, "table": "my.own.name"}])
    assert rig.names(by_hand)[1:] == ["my.own.name"] * 2
    table = Known(table_locations={"found.db.t": (URI,)})
    assert rig.names(rig.pipeline(table))[1:] == ["found.db.t"] * 2
    filesets = Known(fileset_locations={"f.s.around": ("s3://lake",), "f.s.in": (f"{URI}/in",)})
    assert rig.names(rig.pipeline(filesets))[1:] == ["ice.db.a", "f.s.in"]


async def test_references_and_facets_follow(rig):
    lineage = facet(fields={"c": {"inputFields": [{**BARE, "field": "c"}]}})
    reader = path("other") | {"facets": {"columnLineage": lineage}}
    await rig.send(path("t", "db.a"), reader, path("t", datasetType={"datasetType": "FILE"}))
    _, referring, typed = (event["outputs"][0]["facets"] for event in rig.sent())
    assert referring["columnLineage"]["fields"]["c"]["inputFields"][0]["name"] == A
    assert "datasetType" not in typed


async def test_a_bare_path_is_ordered_with_every_table_that_lay_there(rig):
    order = rig.pipeline().order

    def relations(record):
        return order.relations(EventHead(0, "j", None, None, "key", None, record.footprint), "a")

    await rig.send(path("t/f"))
    alone = dict(relations(rig.stored[0][0]).parts[1])
    await rig.send(path("t", "db.a"), path("t", "db.b"))
    names = [*alone, f"lake {A}", f"lake {B}"]
    assert relations(rig.stored[0][0]).parts[1] == {(name, UNKNOWN) for name in names}


async def test_no_path_is_claimed_when_switched_off(tmp_path):
    await Rig(tmp_path, learn_locations=False).send(path("t", "db.a"))
    assert not Rig(tmp_path).claims()


async def test_a_large_event_is_read_in_the_worker(rig):
    await rig.send(writing(*(path(f"t{n}", f"db.t{n}") for n in range(2500))))
    rig.worker.close()
    assert len(rig.claims()) == 2500


async def test_at_the_limit_what_was_not_heard_of_for_longest_gives_way(rig, tmp_path, monkeypatch):
    rig.learner.memory.file.most_rows = 6
    await rig.send(path("a", "db.a"), path("b", "db.b"), path("c", "db.c"))
    monkeypatch.setattr("gateway.locations.recorder._WEEK_SECONDS", 3600)  # so weeks have passed
    with capture_logs() as logs:
        await rig.send(path("a", "db.a"), path("d", "db.d"), path("e", "db.e"))
    for each in (rig, Rig(tmp_path)):
        assert {uri[-1] for uri in each.claims()} == set("ade")
    assert rig.learner.forgotten == 4
    assert [each["event"] for each in logs] == ["learned names have reached a limit"]
    await rig.send(path("b", "db.b"))
    assert rig.learner.memory.sightings("dbb")


async def test_a_backlog_keeps_its_names_past_what_the_cache_holds(rig, monkeypatch):
    monkeypatch.setattr("gateway.locations.memory._CACHED_FACTS", 20)
    count = 300
    await rig.send(*(path(f"t{n}", f"db.t{n}") for n in range(count)), batch=True)
    await rig.send(*(path(f"t{n}") for n in range(count)), batch=True)
    assert rig.names()[count:] == [f"spark_catalog.db.t{n}" for n in range(count)]
    assert len(pickle.dumps(rig.learner.memory)) < 500


async def test_a_path_keeps_a_bounded_history(rig):
    for number in range(MOST_CLAIMS_PER_PATH + 1):
        await rig.send(path("t", f"db.t{number}"), BARE)
    assert rig.claims()[URI] == MOST_CLAIMS_PER_PATH
    assert rig.names()[1:4:2] == [URI, "spark_catalog.db.t1"]


async def test_a_store_that_fails_costs_no_event_and_is_tried_again(tmp_path):
    rig = Rig(tmp_path / "missing")
    await rig.send(path("t", "db.a"), BARE)
    assert rig.names() == [A, A]
    assert "learned.db" in rig.learner.problem
    (tmp_path / "missing").mkdir()
    await until(lambda: rig.learner.problem is None)
    assert Rig(tmp_path / "missing").claims() == {URI: 1}


async def test_while_the_store_fails_what_waits_for_it_is_bounded(tmp_path, monkeypatch):
    monkeypatch.setattr("gateway.locations.learner._MOST_UNSAVED", 4)
    rig = Rig(tmp_path / "missing")
    with capture_logs() as logs:
        await rig.send(*(path(f"t{n}", f"db.t{n}") for n in range(5)))
    assert (len(rig.stored), len(rig.learner.memory.unsaved)) == (5, 4)
    assert "no more are learned" in logs[-1]["limit"]
    (tmp_path / "missing").mkdir()
    await until(lambda: rig.learner.problem is None)
    await rig.send(path("t4", "db.t4"))
    assert rig.learner.memory.sightings("dbt4")


async def test_a_store_that_cannot_be_read_costs_no_event_and_nothing_that_it_holds(rig, tmp_path):
    await rig.send(path("t", "db.a"))
    restarted = Rig(tmp_path)

    def fail(subject):
        raise OSError("disk I/O error")

    restarted.learner.memory.file.bodies = fail
    await restarted.send(path("t", "db.b"))
    assert (len(restarted.stored), restarted.learner.problem) == (1, "disk I/O error")
    await until(lambda: restarted.learner.problem is None)
    assert rig.names(Rig(tmp_path).pipeline()) == [A]


async def test_a_copy_tells_its_database_of_each_row_that_comes_and_goes(rig, tmp_path):
    (file := LearnedFile(tmp_path, is_copy=True)).most_rows = 4
    learner, database = Learner(Memory(file), is_copy=True), {}
    learning = Learning(learner, rig.worker, rig.config)
    (tmp_path / "other").mkdir()
    elsewhere = Rig(tmp_path / "other")
    await elsewhere.send(*(path(n, f"db.{n}") for n in "abcd"))
    for record, at in elsewhere.stored:
        database |= await learning.learn_from([(None, record, at)])
        await until(lambda: learner.is_saved)
    database |= await learning.learn_from([])
    (page,) = file.pages()
    assert {(*key, body) for key, body in database.items() if body} == set(page)
    assert len(page) == 4


async def test_a_path_that_is_sent_again_after_a_claim_makes_its_sender_one_of_the_table(rig):
    await rig.send(*(writing_in(n, one, 0) for n, one in [("a", BARE), ("b", path("t", "db.a"))]))
    await rig.send(writing_in("a", BARE, 0))
    assert [each.sender[1] for each in rig.learner.memory.sightings("dba")] == ["b", "a"]


async def test_a_newer_format_is_refused(rig, tmp_path):
    await rig.send(path("t", "db.a"))
    with closing(sqlite3.connect(tmp_path / "learned.db")) as db:
        db.execute("PRAGMA user_version = 3")
    with pytest.raises(NewerLearnedFile, match="format 3, written by a newer gateway"):
        Rig(tmp_path)


async def test_a_released_file_opens_whole_and_for_everyone(tmp_path):
    """Release a6b05aa wrote it: t became db.a and then db.b, u is in ice, and v was dropped."""
    released = ROOT / "tests/data/learned-format-1.db.gz"
    (tmp_path / "learned.db").write_bytes(gzip.decompress(released.read_bytes()))
    rig = Rig(tmp_path)
    assert rig.claims().total() == 5
    await rig.send(BARE, path("u"), path("v"))
    learned_at = rig.learner.memory.claims("s3://lake/v")[-1].since
    rig.stored = [(record, learned_at) for record, _ in rig.stored]
    for each in (rig, Rig(tmp_path)):
        assert rig.names(each.pipeline()) == [B, "ice.db.u", "s3://lake/v"]
    assert not Rig(tmp_path).learner.memory.unsaved
    link = rig.learner.memory.claims(URI)[-1].evidence.hints.links[0]
    dropped = path("", None, "DROP") | dict(zip(("namespace", "name"), link, strict=True))
    await rig.send(writing(dropped, eventTime="2999-01-01T00:00:00Z"))
    assert rig.learner.memory.claims(URI)[-1].evidence is None


async def test_a_damaged_file_is_written_anew_with_what_can_be_read(rig, tmp_path):
    await rig.send(*(path(f"t{n}", f"db.t{n}") for n in range(600)), batch=True)
    await rig.learner.close()
    file = tmp_path / "learned.db"
    whole = file.read_bytes()
    file.write_bytes(whole[: len(whole) // 2].ljust(len(whole), b"x"))
    restarted = Rig(tmp_path)
    await restarted.send(path("u", "db.b"))
    await until(lambda: restarted.learner.is_saved)
    kept = Rig(tmp_path).claims()
    assert "s3://lake/u" in kept
    assert 100 < len(kept) < 600
    assert (tmp_path / "learned.db.damaged").exists()


async def test_a_file_that_is_no_database_is_written_anew(tmp_path):
    (tmp_path / "learned.db").write_bytes(b"noise" * 1000)
    await Rig(tmp_path).send(path("t", "db.a"))
    assert Rig(tmp_path).claims() == {URI: 1}


async def test_an_event_waits_for_its_own_claim_and_not_for_later_ones(rig, tmp_path):
    gates = []

    class GatedFile(LearnedFile):
        def save(self, rows):
            gates.append(gate := threading.Event())
            gate.wait(30)
            return super().save(rows)

    learner = Learner(Memory(GatedFile(tmp_path)))
    rig.learning = Learning(learner, rig.worker, rig.config)
    first = asyncio.create_task(rig.send(path("a", "db.a")))
    await until(lambda: gates)
    second = asyncio.create_task(rig.send(path("b", "db.b")))
    await until(lambda: learner.memory.claims("s3://lake/b"))
    assert not rig.stored
    gates[0].set()
    await first
    assert (len(rig.stored), learner.problem) == (1, None)
    await until(lambda: len(gates) == 2)
    gates[1].set()
    await second


def test_a_temporary_copy_goes_with_its_process_or_with_the_next_copy(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    script = (
        "import os; from gateway.locations.file import temporary_file; "
        "file = temporary_file(); file.save([]); os._exit(0)"
    )
    subprocess.run(
        [sys.executable, "-c", script], env={**os.environ, "TMPDIR": tmp_path}, check=True
    )
    (killed,) = tmp_path.iterdir()
    first = temporary_file()
    first.save([])
    second = temporary_file()
    assert len({*tmp_path.iterdir()} - {killed}) == len([*tmp_path.iterdir()]) == 2
    del first, second
    assert not [*tmp_path.iterdir()]


async def test_without_a_temporary_directory_a_copy_is_held_in_memory(rig, tmp_path, monkeypatch):
    await rig.send(path("t", "db.a"))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))
    with capture_logs() as logs:
        copy = Copy()
    for page in rig.learner.memory.pages():
        copy.add(page)
    assert copy.memory().claims(URI) == rig.learner.memory.claims(URI) != ()
    assert "TMPDIR" in logs[0]["problem"]
