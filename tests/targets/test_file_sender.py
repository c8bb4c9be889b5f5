import asyncio
import errno
import json
import os
import resource
import stat
import threading

import pytest

from gateway.targets.base import Verdict
from gateway.targets.file import FileSender, FileTarget, lines
from tests.support.waiting import until


@pytest.fixture
def path(tmp_path):
    return tmp_path / "lineage.jsonl"


@pytest.fixture
async def sender(path):
    made = []

    def make(**settings):
        made.append(FileSender(FileTarget(**{"type": "file", "path": path, **settings})))
        return made[-1]

    yield make
    for each in made:
        await each.close()


def event(number):
    """A line of 200 bytes, with its line break."""
    return json.dumps({"number": number, "pad": "." * (176 - len(str(number)))}).encode()


def numbers(*files):
    return [json.loads(line)["number"] for file in files for line in file.read_bytes().splitlines()]


async def deliver(sender, chosen):
    answers = await asyncio.gather(*(sender.send(event(number), "job", None) for number in chosen))
    assert {answer.verdict for answer in answers} == {Verdict.DELIVERED}


async def test_a_pretty_printed_event_takes_one_line(sender, tmp_path):
    path = tmp_path / "new/folders/lineage.jsonl"
    document = {"sql": "select 1\n  from  梨 ", "rows": [10**30, {}]}
    pretty = json.dumps(document, indent=2, ensure_ascii=False).replace("\n", "\r\n") + "\n"
    await sender(path=path).send(pretty.encode(), "job", None)
    line, rest = path.read_bytes().split(b"\n")
    assert (json.loads(line), rest, b"\r" in line) == (document, b"", False)


async def test_delivery_waits_for_a_shared_sync_off_the_loop(sender, path, monkeypatch):
    synced, release = [], threading.Event()

    def slow_sync(descriptor):
        synced.append(numbers(path))
        release.wait(60)

    monkeypatch.setattr(lines, "_sync", slow_sync)
    writer = sender()
    first = asyncio.create_task(deliver(writer, [0]))
    await until(lambda: synced)
    rest = [asyncio.create_task(writer.send(event(number), "job", None)) for number in range(1, 9)]
    await asyncio.sleep(0)
    rest.pop().cancel()
    assert not first.done()
    release.set()
    await asyncio.gather(first, *rest)
    assert synced == [[0], list(range(8))]


@pytest.mark.parametrize("max_files", [1, 3])
async def test_rotation_keeps_the_newest_files(sender, path, max_files):
    await deliver(sender(max_file_bytes=2000, max_files=max_files), range(45))
    files = sorted(path.parent.iterdir(), reverse=True)
    assert [file.suffix for file in files] == [".2", ".1", ".jsonl"][-max_files:]
    assert [file.stat().st_size for file in files] == [2000, 2000, 1000][-max_files:]
    assert numbers(*files) == list(range(50 - 10 * max_files, 45))


def oldest_first(path):
    numbered = [path.with_name(f"{path.name}.{number}") for number in range(99, 0, -1)]
    return [*sorted(path.parent.glob("*Z")), *filter(os.path.exists, numbered), path]


async def test_without_max_files_nothing_is_deleted_and_only_nine_files_move(sender, path):
    writer = sender(max_file_bytes=400)
    await deliver(writer, range(60))
    dated = {file: file.read_bytes() for file in path.parent.glob("*Z")}
    await deliver(writer, range(60, 120))
    assert len(dated) == 20
    assert {file: file.read_bytes() for file in dated} == dated
    assert numbers(path.with_suffix(".jsonl.1"), path) == [116, 117, 118, 119]
    assert numbers(*oldest_first(path)) == list(range(120))


async def test_files_with_the_same_time_get_different_names(sender, path):
    await deliver(sender(max_file_bytes=200, max_files=20), range(13))
    for file in path.parent.iterdir():
        os.utime(file, (86400, 86400))
    await deliver(sender(max_file_bytes=200), [13])
    assert oldest_first(path)[0].name == "lineage.jsonl.19700102T000000.000000Z"
    assert numbers(*oldest_first(path)) == list(range(14))


@pytest.mark.parametrize("max_files", [1, 3, 10, 11, 15, 25])
async def test_a_limit_that_is_set_later_deletes_the_oldest_and_tells(sender, path, max_files):
    await deliver(sender(max_file_bytes=400), range(40))
    (foreign := path.with_suffix(".jsonl.1.gz")).touch()
    writer, deleted = sender(max_file_bytes=400, max_files=max_files), []
    writer.on_deletion = lambda file, events: deleted.append(events)
    for end in range(42, 70, 2):
        await deliver(writer, [end - 2, end - 1])
        kept = numbers(*oldest_first(path))
        assert kept == list(range(end))[-2 * max_files :]
        assert sum(deleted) == end - len(kept)
    assert foreign.exists()


def modes(*paths):
    return {stat.S_IMODE(each.stat().st_mode) for each in paths}


async def test_what_it_makes_is_closed_to_other_users_whatever_the_umask(sender, tmp_path):
    path, umask = tmp_path / "new/folders/lineage.jsonl", os.umask(0)
    try:
        await deliver(sender(path=path, max_file_bytes=200), range(12))
    finally:
        os.umask(umask)
    assert modes(*path.parent.iterdir()) == {0o640}
    assert modes(*path.parents[:2]) == {0o750}


async def test_so_are_the_files_that_it_finds_but_not_their_neighbours(sender, path):
    await deliver(sender(max_file_bytes=200), range(12))
    own, neighbour = oldest_first(path), path.with_suffix(".jsonl.txt")
    neighbour.touch()
    for file in (*own, neighbour):
        file.chmod(0o644)
    sender()
    assert (modes(*own), modes(neighbour)) == ({0o640}, {0o644})


async def test_an_event_over_the_limit_gets_a_file_to_itself(sender, path):
    writer = sender(max_file_bytes=2000)
    for body in (event(0), json.dumps({"number": 1, "pad": "." * 3000}).encode(), event(2)):
        await writer.send(body, "job", None)
    assert [numbers(file) for file in sorted(path.parent.iterdir())] == [[2], [1], [0]]


async def test_two_senders_share_a_file_through_rotations(sender, path):
    async def one_by_one(chosen):
        writer = sender(max_file_bytes=2000)
        for number in chosen:
            await deliver(writer, [number])

    await asyncio.gather(one_by_one(range(100)), one_by_one(range(100, 200)))
    files = list(path.parent.iterdir())
    assert (sorted(numbers(*files)), len(files)) == (list(range(200)), 20)


async def test_a_file_that_is_moved_away_is_started_again(sender, path):
    writer = sender()
    await deliver(writer, [0])
    moved = path.rename(path.with_name("shipped"))
    await deliver(writer, [1])
    assert (numbers(moved), numbers(path)) == ([0], [1])


@pytest.mark.parametrize(
    ("found", "mended"),
    [
        (b'{"a":1}\n{"b":"\xe6\xa2', b'{"a":1}\n'),
        (b'{"b"', b""),
        (b'{"a":1}\n\0\0\0', b'{"a":1}\n'),
        (b'{"a":1}', b'{"a":1}\n'),
        (b"someone's notes", b"someone's notes\n"),
    ],
)
async def test_only_a_torn_line_is_removed_on_opening(sender, path, found, mended):
    path.write_bytes(found)
    writer = sender()
    assert path.read_bytes() == mended
    await deliver(writer, [0])
    assert path.read_bytes() == mended + event(0) + b"\n"


async def test_a_write_that_runs_out_of_room_leaves_no_trace(sender, path):
    writer = sender()
    await deliver(writer, [0])
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (300, limits[1]))
    try:
        answer = await writer.send(event(1), "job", None)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (answer.verdict, numbers(path)) == (Verdict.UNAVAILABLE, [0])
    await deliver(writer, [1])
    assert numbers(path) == [0, 1]


async def test_a_disk_that_is_full_from_the_start_is_an_outage(sender, path, monkeypatch):
    def no_space(*arguments):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(os, "open", no_space)
        writer = sender()
        answer = await writer.send(event(0), "job", None)
    assert answer.verdict is Verdict.UNAVAILABLE
    assert answer.detail == f"cannot write to {path}: No space left on device"
    await deliver(writer, [0])


@pytest.mark.parametrize(("make", "cause"), [(os.mkdir, "directory"), (os.mkfifo, "regular file")])
async def test_a_path_that_can_never_work_is_refused(sender, path, make, cause):
    make(path)
    with pytest.raises(ValueError, match=f"{path}: .*{cause}"):
        sender()
