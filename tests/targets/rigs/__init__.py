"""One module for each type of target, named as the type, with its `RIG` for the contract suite."""

import asyncio
from abc import ABC, abstractmethod
from contextlib import asynccontextmanager

from tests.support.backend import Backend
from tests.support.waiting import until


class Rig(ABC):
    """A backend that the suite can look into and break. It is an async context manager."""

    run_by = None
    """If the backend needs more than Python: the test file that runs the suite on this rig."""
    can_reject = True
    """False if the backend takes any document."""

    @abstractmethod
    def settings(self):
        """The target's section of the config."""

    @abstractmethod
    async def received(self):
        """All that the backend has taken, as a list of JSON documents."""

    @abstractmethod
    def outage(self):
        """An async context in which the backend is down."""

    @abstractmethod
    def hanging(self):
        """An async context in which no send ends. Yields an async function that awaits a send."""

    def spoil(self, body):
        """Turn a good body into one that the backend rejects."""
        return body[:-1]


class StandInRig(Rig):
    """For an HTTP backend with a stand-in."""

    stand_in = Backend

    def __init__(self, directory):
        self.server = self.stand_in()

    async def __aenter__(self):
        await self.server.start()
        return self

    async def __aexit__(self, *_):
        await self.server.stop()

    def settings(self):
        return self.server.target()

    async def received(self):
        return self.server.events

    @asynccontextmanager
    async def outage(self):
        await self.server.stop()
        yield
        await self.server.start()

    @asynccontextmanager
    async def hanging(self):
        held = []
        self.server.fault = lambda document: held.append(document) or asyncio.Event().wait()
        yield lambda: until(lambda: held)
        self.server.fault = None
