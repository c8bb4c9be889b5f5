import os
from unittest.mock import patch

from tests.standins.datazone import KEY_ID, SECRET, DataZone
from tests.targets.rigs import StandInRig


class DataZoneRig(StandInRig):
    stand_in = DataZone

    async def __aenter__(self):
        self._keys = patch.dict(os.environ, AWS_ACCESS_KEY_ID=KEY_ID, AWS_SECRET_ACCESS_KEY=SECRET)
        self._keys.start()
        return await super().__aenter__()

    async def __aexit__(self, *_):
        self._keys.stop()
        await super().__aexit__()


RIG = DataZoneRig
