import asyncio

import pytest

from gateway.discovery.index_file import IndexDirectory
from gateway.discovery.refresh import Discovery
from tests.discovery.support import recorded_lake
from tests.standins.gravitino_metadata import MetadataApi


@pytest.fixture
async def lake(backend):
    """A stand-in that governs what the recorded server did."""
    return await backend(MetadataApi, **recorded_lake())


@pytest.fixture
async def discover(tmp_path):
    """Starts a discovery; its `changes` are what it knew at each call of `on_change`."""
    tasks = []

    def start(rewrite, directory=tmp_path):
        discovery = Discovery(
            rewrite.metalake, rewrite.discover, directory and IndexDirectory(directory)
        )
        discovery.changes = []

        async def on_change():
            discovery.changes.append(discovery.index.known)

        tasks.append(asyncio.create_task(discovery.run(on_change)))
        return discovery

    yield start
    for task in tasks:
        assert task.cancel(), "discovery ended by itself"
    await asyncio.gather(*tasks, return_exceptions=True)
