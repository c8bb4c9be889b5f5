import pytest

from tests.migrate.support import CENTURY_HOURS

pytest.register_assert_rewrite("tests.migrate.contract")


@pytest.fixture
def buffer(tmp_path):
    """The new buffer's section of the config."""
    return {"path": str(tmp_path / "new"), "retention_hours": CENTURY_HOURS}
