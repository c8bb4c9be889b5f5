import pytest

from tests.delivery.rig import Rig


@pytest.fixture
async def rig(tmp_path):
    """`await rig(name=target, ...)` runs a real buffer and delivery in the test's own process.

    A second call restarts them on the same storage.
    """
    rigs = []

    async def start(**targets):
        if rigs:
            await rigs.pop().close()
        rigs.append(await Rig.start(tmp_path / "buffer", targets))
        return rigs[-1]

    yield start
    for each in rigs:
        await each.close()
