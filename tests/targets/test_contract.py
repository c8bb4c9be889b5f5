"""The contract, for every registered type whose rig needs only Python."""

from importlib import import_module
from importlib.util import find_spec

import pytest

from gateway.targets.registry import TYPES
from tests.targets.contract import TargetContract

MODULES = {name: f"tests.targets.rigs.{name}" for name in TYPES}
RIGS = {name: import_module(module).RIG for name, module in MODULES.items() if find_spec(module)}


@pytest.mark.parametrize("name", TYPES)
def test_every_type_has_a_rig_that_is_run(name, pytestconfig):
    assert name in RIGS, f"add tests/targets/rigs/{name}.py"
    if run_by := RIGS[name].run_by:
        assert "(TargetContract)" in (pytestconfig.rootpath / run_by).read_text()


class TestTargets(TargetContract):
    @pytest.fixture(params=[name for name, rig in RIGS.items() if not rig.run_by])
    async def rig(self, request, tmp_path):
        async with RIGS[request.param](tmp_path) as rig:
            assert rig.settings()["type"] == request.param
            yield rig
