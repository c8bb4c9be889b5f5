"""Which SQLite buffers and old configs `migrate` takes, and what it says of the others."""

import json
import os
import shutil
import sqlite3
import subprocess
from contextlib import closing

import pytest

from tests.buffer import released_2
from tests.migrate.contract import data, lines
from tests.migrate.support import files_in, from_buffers, migrate
from tests.support.events import number_of, run_event
from tests.support.gateway import COMMAND
from tests.support.waiting import until

# Root may write to a read-only directory, unless it gives that up.
AS_A_USER = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] * (os.geteuid() == 0)


@pytest.fixture
async def new(gateway, buffer):
    return await gateway(start=False, buffer=buffer)


@pytest.fixture
def old(tmp_path):
    released_2.unpack_sqlite(tmp_path / "old", "")
    return tmp_path / "old"


def run_as_a_user(new, *arguments):
    if AS_A_USER and not shutil.which("setpriv"):
        pytest.skip("root needs setpriv to be bound by permissions")
    command = [*AS_A_USER, *COMMAND, "migrate", *map(str, arguments), "-c", str(new.config_file)]
    return subprocess.run(command, capture_output=True, text=True)


async def test_a_buffer_in_use_is_refused(gateway, new):
    running = await gateway()
    done = await migrate(new, "--from-buffer", data(running), exits=1)
    assert f"a gateway is still using {data(running)}; stop it first" in done.stderr
    await running.accept(run_event())


@pytest.mark.parametrize("ending", ["stop", "kill"])
async def test_a_read_only_directory_is_read(gateway, new, ending):
    old = await gateway()
    await old.accept(run_event(number=0), run_event(number=1))
    await getattr(old, ending)()
    before = files_in(data(old))
    for path in (*data(old).iterdir(), data(old)):
        path.chmod(0o500)
    done = run_as_a_user(new, "--from-buffer", data(old))
    data(old).chmod(0o700)
    assert done.returncode == 0, done.stderr
    assert files_in(data(old)) == before
    assert list(map(number_of, await lines(new, "export"))) == [0, 1]


@pytest.mark.parametrize("name", ["buffer.db", "learned.db"])
async def test_a_private_file_is_named(old, new, name):
    (old / name).chmod(0)
    done = run_as_a_user(new, "--from-buffer", old)
    assert done.returncode == 1
    assert f"{old / name} is private" in done.stderr


async def test_one_buffer_cannot_be_given_twice(old, new, tmp_path):
    (link := tmp_path / "link").symlink_to(old)
    assert "given twice" in (await migrate(new, *from_buffers(old, link), exits=2)).stderr
    copy = shutil.copytree(old, tmp_path / "copy")
    assert "copies of one buffer" in (await migrate(new, *from_buffers(old, copy), exits=1)).stderr


async def test_a_source_cannot_be_the_destination(gateway, old):
    before = files_in(old)
    same = await gateway(start=False, buffer={"path": str(old)})
    done = await migrate(same, "--from", same.config_file, exits=2)
    assert "both an old buffer and the new one" in done.stderr
    assert files_in(old) == before


async def test_what_is_no_buffer_is_named(old, new, tmp_path):
    assert "--from OLD.yaml or --from-buffer" in (await migrate(new, exits=2)).stderr
    done = await migrate(new, *from_buffers(old, tmp_path / "absent"), exits=1)
    assert f"there is no buffer in {tmp_path / 'absent'}" in done.stderr
    with closing(sqlite3.connect(old / "buffer.db")) as db:
        db.execute("PRAGMA user_version = 99")
    assert "newer gateway" in (await migrate(new, "--from-buffer", old, exits=1)).stderr
    (old / "learned.db").replace(old / "buffer.db")
    assert "not a Lineage Gateway" in (await migrate(new, "--from-buffer", old, exits=1)).stderr
    assert not (tmp_path / "new").exists()


async def test_a_damaged_buffer_is_refused_with_the_way_out(old, new):
    with (old / "buffer.db").open("r+b") as file:
        file.seek(30 * 4096)
        file.write(bytes(8 * 4096))
    done = await migrate(new, "--from-buffer", old, exits=1)
    assert "is damaged" in done.stderr
    assert f"export --buffer {old}" in done.stderr


async def test_a_damaged_key_name_does_not_become_a_good_one(gateway, backend, buffer):
    old, target = await gateway(), await backend()
    await old.accept(run_event("damaged", 0), run_event("whole", 1))
    await old.stop()
    with closing(sqlite3.connect(data(old) / "buffer.db")) as db, db:
        for table in ("events", "heads"):
            db.execute(f"UPDATE {table} SET key_name = 'anonymouS' WHERE job = 'damaged'")
    new = await gateway(start=False, buffer=buffer, targets={"a": target.target()})
    await migrate(new, "--from-buffer", data(old))
    await new.start()
    await until(lambda: target.events)
    await new.drained()
    assert list(map(number_of, target.events)) == [1]
    assert len(await lines(new, "dead-letters", "list")) == 1


async def test_of_the_old_config_only_the_buffer_must_load(gateway, old, tmp_path):
    """The variables describe the new buffer, and the old targets' secrets are gone."""
    (config := tmp_path / "old.yaml").write_text(
        f"buffer: {{path: {old}}}\n"
        "targets: {a: {type: marquez, url: '${GONE}', auth: {token_file: /gone}}}\n"
    )
    variables = {"LINEAGE_GATEWAY_BUFFER__PATH": str(tmp_path / "elsewhere")}
    new = await gateway(start=False, env=variables)
    assert "Migrated 150 events." in (await migrate(new, "--from", config)).stdout
    assert (tmp_path / "elsewhere/buffer.db").exists()

    config.write_text("buffer:\n  pth: old\n")
    done = await migrate(new, "--from", config, exits=2)
    assert "old.yaml:2: buffer.pth: unknown key" in done.stderr


async def test_the_new_config_cannot_have_a_kafka_buffer(gateway, old):
    kafka = {"type": "kafka", "bootstrap_servers": ["kafka.example:9092"]}
    done = await migrate(await gateway(start=False, buffer=kafka), "--from-buffer", old, exits=2)
    assert "with a postgres or sqlite buffer" in done.stderr


async def test_a_backlog_over_the_new_limit_is_kept_and_reported(gateway, old, buffer):
    new = await gateway(start=False, buffer=buffer | {"max_bytes": 50_000})
    assert "over buffer.max_bytes" in (await migrate(new, "--from-buffer", old)).stdout
    exported = (await new.run("export", "--target", "paused")).stdout.splitlines()
    assert list(map(json.loads, exported)) == released_2.EVENTS
