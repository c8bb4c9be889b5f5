import sqlite3
from contextlib import closing

from tests.migrate.contract import MigrationContract


class TestIntoSqlite(MigrationContract):
    def events_stored(self, buffer):
        try:
            uri = f"file:{buffer['path']}/buffer.db?mode=ro"
            with closing(sqlite3.connect(uri, uri=True, timeout=0)) as db:
                return db.execute("SELECT count(*) FROM events").fetchone()[0]
        except sqlite3.OperationalError:
            return 0

    async def check_serves_nothing(self, new):
        done = await new.run("serve")
        assert done.returncode == 1
        assert "`migrate` has not finished" in done.stderr
