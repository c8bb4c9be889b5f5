"""The suites that SQLite passes, on a real PostgreSQL."""

import pytest

from tests.buffer.contract import BufferContract
from tests.buffer.space_contract import SpaceContract
from tests.buffer.window_contract import WindowContract
from tests.imports.contract import HistoryContract
from tests.order.contract import OrderContract


class TestBuffer(BufferContract, SpaceContract, WindowContract):
    pass


class TestOrder(OrderContract):
    pass


class TestImports(HistoryContract):
    @pytest.fixture
    def buffer(self, settings):
        return settings
