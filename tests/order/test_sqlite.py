import pytest

from tests.order.contract import OrderContract


class TestOrder(OrderContract):
    @pytest.fixture
    def settings(self, tmp_path):
        return {"path": tmp_path / "buffer"}
