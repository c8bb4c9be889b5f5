import pytest

from tests.cli.conftest import cli, events_file
from tests.support.postgres import Postgres

__all__ = ["cli", "events_file"]

pytest.register_assert_rewrite("tests.imports.contract")


@pytest.fixture
def own_postgres():
    """For a test that stops the server, or changes it."""
    with Postgres() as server:
        yield server


@pytest.fixture
def settings(postgres):
    return postgres.buffer()
