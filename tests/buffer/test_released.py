"""A gateway opens the SQLite buffer of release a6b05aa as it is."""

from tests.buffer import released_2

CENTURY_HOURS = 100 * 365 * 24


async def test_a_crashed_gateways_buffer_of_format_2_drains(gateway, backend, tmp_path):
    gravitino = await backend()
    released_2.unpack_sqlite(tmp_path, gravitino.url)
    await gravitino.stop()
    buffer = {"path": str(tmp_path), "retention_hours": CENTURY_HOURS}
    await released_2.check_drains(gateway, backend, buffer, gravitino.url)
