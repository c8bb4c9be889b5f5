import pytest

from tests.migrate.support import CENTURY_HOURS

pytest.register_assert_rewrite("tests.migrate.contract")


@pytest.fixture
def buffer(request, tmp_path):
    """The new buffer's section of the config: PostgreSQL, unless the test asks for "sqlite"."""
    if getattr(request, "param", "postgres") == "sqlite":
        return {"path": str(tmp_path / "new"), "retention_hours": CENTURY_HOURS}
    return request.getfixturevalue("postgres").buffer(retention_hours=CENTURY_HOURS)
