import fcntl
import json
import threading
from contextlib import asynccontextmanager
from unittest.mock import patch

from tests.support.waiting import until
from tests.targets.rigs import Rig


class FileRig(Rig):
    can_reject = False

    def __init__(self, directory):
        self.path = directory / "lineage.jsonl"
        self.path.touch()

    async def __aenter__(self):
        return self

    async def __aexit__(self, *_):
        pass

    def settings(self):
        return {"type": "file", "path": self.path}

    async def received(self):
        return [json.loads(line) for line in self.path.read_bytes().splitlines()]

    @asynccontextmanager
    async def outage(self):
        aside = self.path.rename(self.path.with_suffix(".aside"))
        self.path.mkdir()
        yield
        self.path.rmdir()
        aside.rename(self.path)

    @asynccontextmanager
    async def hanging(self):
        """Another writer holds the file's lock."""
        asked, flock = threading.Event(), fcntl.flock
        with self.path.open() as file:
            flock(file, fcntl.LOCK_EX)
            with patch("fcntl.flock", lambda *arguments: asked.set() or flock(*arguments)):
                yield lambda: until(asked.is_set)


RIG = FileRig
