import pytest

from tests.cli.conftest import cli, events_file

__all__ = ["cli", "events_file"]

pytest.register_assert_rewrite("tests.imports.contract")
