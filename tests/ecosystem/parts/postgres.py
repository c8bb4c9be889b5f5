"""A real PostgreSQL server."""

import os
import shutil
import subprocess
import tempfile
import uuid
from pathlib import Path

from tests.ecosystem.parts.processes import INSTALLER
from tests.support.ports import free_port
from tests.support.tools import program

USER = "orchard"
PASSWORD = "FAKE-not-a-secret"  # the server trusts loopback; this only shows up in URLs


class Postgres:
    def __init__(self):
        self.port = free_port()
        debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
        self._bin = Path(debian[-1] if debian else program("initdb", INSTALLER)).resolve().parent
        # PostgreSQL refuses to run as root, and no other user can enter root's pytest directory.
        self._owner = "nobody" if os.geteuid() == 0 else None
        self._directory = tempfile.mkdtemp(prefix="postgres-")
        if self._owner:
            shutil.chown(self._directory, self._owner)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self):
        self._run("initdb", "-D", "data", "-U", USER, "-A", "trust", "-E", "UTF8", "--no-sync")
        options = f"-h 127.0.0.1 -p {self.port} -k '' -c fsync=off"
        self._run("pg_ctl", "start", "-D", "data", "-l", "log", "-o", options)

    def stop(self):
        self._run("pg_ctl", "stop", "-D", "data", "-m", "immediate")
        shutil.rmtree(self._directory)

    def sql(self, database, statement):
        """Run a script, and return its rows as text."""
        options = ["-X", "--no-align", "--tuples-only", "--set=ON_ERROR_STOP=1"]
        return self._run("psql", *self._address(database), *options, stdin=statement)

    def dump(self, database):
        """A script that creates the database again, with all that it holds."""
        return self._run("pg_dump", *self._address(database), "--create")

    def create_orchard(self):
        """The database `orchard` with its tables `pears` and `bottles`."""
        self.sql(
            self.create_database("orchard"),
            """CREATE TABLE pears (variety text, kilos int);
            INSERT INTO pears VALUES ('Bosc', 30), ('Comice', 12);
            CREATE TABLE bottles (variety text, bottles numeric)""",
        )

    def create_database(self, name=None):
        name = name or f"d{uuid.uuid4().hex}"
        self.sql("postgres", f"CREATE DATABASE {name}")
        return name

    def jdbc_url(self, database):
        return f"jdbc:postgresql://127.0.0.1:{self.port}/{database}"

    def _address(self, database):
        return ["-h", "127.0.0.1", "-p", str(self.port), "-U", USER, "-d", database]

    def _run(self, name, *arguments, stdin=None):
        done = subprocess.run(
            [self._bin / name, *arguments],
            cwd=self._directory,
            user=self._owner,
            input=stdin,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout
