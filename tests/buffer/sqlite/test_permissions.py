"""Other users cannot read the buffer, whatever the umask and whoever made its directory."""

import asyncio
import os
import shutil
import stat
import subprocess

import pytest

from gateway.buffer.sqlite.salvage import rebuild
from tests.discovery.support import path, writing
from tests.standins.gravitino_metadata import MetadataApi
from tests.support.gateway import COMMAND
from tests.support.waiting import until

FILES = {f"{name}.db{end}" for name in ("buffer", "learned") for end in ("", "-wal", "-shm")}
FILES |= {"buffer.lock", "filesets"}


@pytest.fixture(autouse=True)
def open_umask():
    before = os.umask(0)
    yield
    os.umask(before)


@pytest.fixture
async def stopped(gateway, backend):
    lake, target = await backend(MetadataApi), await backend()
    return await gateway(
        start=False,
        rewrite={"metalake": "lake", "discover": {"url": lake.url}},
        targets={"a": target.target(identifiers="gravitino")},
    )


async def fill(gateway, prefix=()):
    await gateway.start(prefix)
    await gateway.accept(writing(path("t", "db.a")))
    await until(lambda: list((gateway.directory / "data").glob("filesets-*.json")))


def mode_of(file):
    return stat.S_IMODE(file.stat().st_mode)


def modes_in(directory):
    """A draft of the index comes and goes at each start. It becomes the index, mode and all."""
    return {
        "filesets" if each.suffix == ".json" else each.name: mode_of(each)
        for each in directory.iterdir()
        if not each.match("filesets-*.draft")
    }


async def test_new_files_are_private_and_old_ones_become_so(stopped):
    data = stopped.directory / "data"
    await fill(stopped)
    assert (mode_of(data), modes_in(data)) == (0o750, dict.fromkeys(FILES, 0o600))

    await stopped.kill()
    for name in ("buffer.db.damaged", "not-ours"):
        (data / name).touch()
    for file in data.iterdir():
        file.chmod(0o644)
    data.chmod(0o755)
    await stopped.start()
    private = dict.fromkeys([*FILES, "buffer.db.damaged"], 0o600)
    assert (mode_of(data), modes_in(data)) == (0o750, private | {"not-ours": 0o644})


async def test_a_rebuilt_file_and_an_export_are_private(stopped):
    data, saved = stopped.directory / "data", stopped.directory / "saved.jsonl"
    await fill(stopped)
    await stopped.kill()
    rebuild.salvage(data, ["a"])
    assert "buffer.db.damaged" in modes_in(data)
    assert set(modes_in(data).values()) == {0o600}
    with saved.open("wb") as file:
        export = [*COMMAND, "export", "--all", "--buffer", data]
        await asyncio.to_thread(subprocess.run, export, stdout=file, check=True)
    assert (mode_of(saved), len(saved.read_text().splitlines())) == (0o600, 1)


async def test_a_shared_directory_stays_open_but_its_files_do_not(stopped):
    data = stopped.directory / "data"
    data.mkdir()
    data.chmod(0o1777)
    await fill(stopped)
    assert (mode_of(data), modes_in(data)) == (0o1777, dict.fromkeys(FILES, 0o600))


@pytest.mark.skipif(
    os.geteuid() != 0 or not shutil.which("setpriv"), reason="needs root and setpriv to chown"
)
async def test_a_volume_that_is_another_users_works_through_its_group(stopped):
    """As with Kubernetes' fsGroup. Without its capabilities, root is a user like any other."""
    data, unprivileged = stopped.directory / "data", ["setpriv", "--bounding-set=-all"]
    data.mkdir()
    os.chown(data, 12345, os.getegid())
    data.chmod(0o2775)
    await fill(stopped, unprivileged)
    assert (mode_of(data), modes_in(data)) == (0o2775, dict.fromkeys(FILES, 0o600))

    await stopped.kill()
    os.chown(data / "buffer.db", 12345, -1)
    status = [*unprivileged, *COMMAND, "status", "--buffer", data]
    done = await asyncio.to_thread(subprocess.run, status, capture_output=True, text=True)
    assert "run this as the gateway's user" in done.stderr
