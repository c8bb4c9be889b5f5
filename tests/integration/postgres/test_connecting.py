"""How real gateways reach a real PostgreSQL, and what an operator sees when they cannot."""

import asyncio
import json
import uuid
from contextlib import closing, suppress
from urllib.parse import quote

import pytest
import trustme

from gateway.buffer.postgres.connection import connect
from gateway.buffer.postgres.database import PostgresDatabase
from gateway.buffer.protocol import Unavailable
from gateway.config.sections.buffer import PostgresSettings
from tests.support.events import run_event
from tests.support.ports import free_port
from tests.support.postgres import USER, Postgres
from tests.support.waiting import until

PASSWORD = "FAKE@p/a%s s'\\ö:FAKE"
AUTHORITY = trustme.CA()


@pytest.fixture(scope="module")
def postgres():
    """It offers TLS. The user `certified` needs a certificate, and new users need a password."""
    with Postgres() as server:
        server.halt("fast")
        own = AUTHORITY.issue_cert("127.0.0.1")
        server.write_file("server.crt", own.cert_chain_pems[0].bytes().decode())
        server.write_file("server.key", own.private_key_pem.bytes().decode())
        server.write_file("ca.crt", AUTHORITY.cert_pem.bytes().decode())
        server.write_file(
            "pg_hba.conf",
            f"""host all,replication {USER} 127.0.0.1/32 trust
            hostssl all certified 127.0.0.1/32 cert
            host all all 127.0.0.1/32 scram-sha-256""",
        )
        server.resume(ssl="on", ssl_ca_file="ca.crt")
        server.sql("postgres", "CREATE ROLE certified LOGIN SUPERUSER")
        server.sql("postgres", f"CREATE ROLE picker LOGIN PASSWORD $${PASSWORD}$$")
        yield server


@pytest.fixture
def user(postgres):
    """A user without privileges, and an empty database of that name."""
    name = postgres.create_database()
    postgres.sql(name, f"CREATE ROLE {name} LOGIN PASSWORD $${PASSWORD}$$")
    return name


@pytest.fixture
def buffer(postgres, user):
    """A config that works: the user may create the schema."""
    postgres.sql(user, f"GRANT CREATE ON DATABASE {user} TO {user}")
    return {"type": "postgres", "url": postgres.url(user, user), "password": PASSWORD}


@pytest.fixture
async def sink(backend):
    return await backend()


@pytest.fixture
def replica(gateway, sink):
    async def make(buffer, **options):
        return await gateway(buffer=buffer, targets={"sink": sink.target()}, **options)

    return make


async def delivers(running, sink, seconds=30):
    event = run_event(uuid.uuid4().hex)
    await running.accept(event)
    await until(lambda: event in sink.events, seconds)
    assert "FAKE" not in running.log_file.read_text()


async def status_of(running, path):
    async with running.session.get(running.admin_url + path) as response:
        return response.status


async def until_readiness(running, status):
    async def has_it():
        return await status_of(running, "/readyz") == status

    await until(has_it, 40, what=f"/readyz to answer {status}")


async def refusal(stopped):
    """What `serve` says as it gives up."""
    with suppress(AssertionError):
        await stopped.start()
    said = stopped.log_file.read_text()
    assert stopped.process.poll() == 1, said
    assert "FAKE" not in said
    assert "Traceback" not in said
    return said


def make_tables(buffer):
    connect(PostgresSettings(**buffer), writes=True).close()


@pytest.mark.parametrize(
    ("url", "password", "cause"),
    [
        ("picker@{server}/postgres", "FAKE-wrong", "password authentication failed"),
        ("picker:FAKE-wrong@{server},{nobody}/postgres", None, "password authentication failed"),
        ("picker@{server}/postgres", None, "no password supplied"),
        ("unknown@{server}/postgres", PASSWORD, 'authentication failed for user "unknown"'),
        ("picker@{server}/unknown", PASSWORD, 'database "unknown" does not exist'),
        ("picker@{server}/postgres?sslmode=yes", PASSWORD, 'invalid sslmode value: "yes"'),
        ("picker@{server}/postgres?connect_timeout=3s", PASSWORD, "connect_timeout"),
        ("picker@{server}/postgres?options=-cpears%3D1", PASSWORD, 'parameter "pears"'),
    ],
)
async def test_a_refused_connection_stops_start_up(replica, postgres, url, password, cause):
    url = url.format(server=f"127.0.0.1:{postgres.port}", nobody=f"127.0.0.1:{free_port()}")
    buffer = {"type": "postgres", "url": f"postgresql://{url}", "password": password}
    assert cause in await refusal(await replica(buffer, start=False))


SCHEMA = "CREATE SCHEMA lineage_gateway AUTHORIZATION {user};"
FORMAT_TABLE = f"{SCHEMA} SET ROLE {{user}}; CREATE TABLE buffer_format"
TAKE_OVER = f"REASSIGN OWNED BY {{user}} TO {USER};"
SHARE = f"{TAKE_OVER} GRANT USAGE ON SCHEMA lineage_gateway TO {{user}};"
SHARE_TABLES = f"{SHARE} GRANT ALL ON ALL TABLES IN SCHEMA lineage_gateway TO {{user}};"


@pytest.mark.parametrize(
    ("is_made", "script", "cause"),
    [
        (False, "REVOKE CREATE ON DATABASE {user} FROM {user}", "permission denied for database"),
        (False, "CREATE SCHEMA lineage_gateway", "permission denied for schema"),
        (False, f"{SCHEMA} CREATE TABLE events ()", '"events" already exists. Set buffer.schema'),
        (False, f"{SCHEMA} CREATE TYPE lease AS ENUM ()", "already exists. Set buffer.schema"),
        (False, f"{FORMAT_TABLE} (pears text)", "Set buffer.schema"),
        (False, f"{FORMAT_TABLE} (version text)", "Set buffer.schema"),
        (True, "DROP TABLE seen", "seen"),
        (True, "UPDATE buffer_format SET version = 2", "format 2, written by a newer gateway"),
        (True, TAKE_OVER, "permission denied for schema"),
        (True, f"{SHARE_TABLES} REVOKE DELETE ON seen FROM {{user}}", "not granted on seen"),
        (True, f"{SHARE_TABLES} REVOKE ALL ON live_replicas FROM {{user}}", "on live_replicas"),
        (True, f"{SHARE_TABLES} REVOKE ALL ON FUNCTION accept FROM PUBLIC", "on accept"),
        (False, "\\c postgres\nDROP DATABASE {user}; CREATE DATABASE {user} ENCODING LATIN1 "
         "LOCALE 'C' TEMPLATE template0", "encoding is LATIN1"),
    ],
)  # fmt: skip
async def test_an_unfit_database_stops_start_up_and_fails_the_probe(
    replica, cli, postgres, user, buffer, is_made, script, cause
):
    if is_made:
        make_tables(buffer)
    postgres.sql(user, f"SET search_path = lineage_gateway;\n{script.format(user=user)}")
    stopped = await replica(buffer, start=False)
    assert cause in await refusal(stopped)
    [report] = (await cli(stopped, "check", "--probe", "--json", exits=1)).lines
    assert cause in report["buffer"]["probe"]["detail"]


@pytest.mark.parametrize("script", [SCHEMA, SHARE_TABLES])
async def test_an_own_schema_or_granted_tables_are_enough(
    replica, sink, postgres, user, buffer, script
):
    if script == SHARE_TABLES:
        make_tables(buffer)
    postgres.sql(user, f"{script} REVOKE CREATE ON DATABASE {user} FROM {user}".format(user=user))
    await delivers(await replica(buffer), sink)


@pytest.mark.parametrize(
    "url",
    [
        *(
            f"postgresql://orchard:{password}@127.0.0.1:1/db"
            for password in ("FAKE@FAKE", "FAKE/FAKE", "1/FAKE", "a@FAKE/b", "FAKE%zz")
        ),
        "postgresql://orchard@azure:FAKE@127.0.0.1/db",
        "postgresql://orchard:FAKE/db",
        "postgresql://127.0.0.1?password=a@FAKE",
        "postgresql://127.0.0.1/db&password=FAKE",
        "postgresql://127.0.0.1/db\nFAKE",
        "host=127.0.0.1;password=FAKE",
        "host=127.0.0.1 dbname= password=FAKE",
        "host=127.0.0.1 password=FAKE FAKE",
        "jdbc:postgresql://127.0.0.1/db?password=FAKE",
    ],
)
async def test_a_url_whose_password_would_be_misread_is_refused_unquoted(replica, cli, url):
    stopped = await replica({"type": "postgres", "url": url}, start=False)
    said = (await cli(stopped, "check", exits=2)).output
    assert "buffer.url" in said
    assert "FAKE" not in said


@pytest.mark.parametrize("form", ["url_file", "key=value", "variables", "libpq's variables"])
async def test_each_way_to_name_the_database_works_and_hides_the_password(
    replica, sink, cli, postgres, user, buffer, tmp_path, form
):
    url, file = postgres.url(user, f"{user}:{quote(PASSWORD, safe='')}"), tmp_path / "url"
    file.write_text(f"{url}\r\n")
    quoted = PASSWORD.replace("\\", "\\\\").replace("'", "\\'")
    words = f"host=127.0.0.1 port={postgres.port} user={user} password='{quoted}'"
    libpq = {"PGHOST": "127.0.0.1", "PGPORT": str(postgres.port), "PGPASSWORD": PASSWORD}
    settings, env = {
        "url_file": ({"url_file": str(file)}, {}),
        "key=value": ({"url": words}, {}),
        "variables": ({}, {"LINEAGE_GATEWAY_BUFFER__URL": url}),
        "libpq's variables": ({"url": f"user={user}"}, libpq),
    }[form]
    running = await replica({"type": "postgres", **settings}, env=env)
    await delivers(running, sink)
    summary = (await running.run("check", "--probe")).stdout
    assert f"127.0.0.1:{postgres.port}/{user}" in summary
    assert "FAKE" not in summary + (await cli(running, "status", "--json", env=env)).output


async def test_replicas_that_start_together_share_a_schema_of_any_name(
    replica, sink, postgres, user, buffer
):
    name = """My "Own"; 100%s {} it's ?\\ é"""
    replicas = await asyncio.gather(*(replica(buffer | {"schema": name}) for _ in range(4)))
    for each in replicas:
        await delivers(each, sink)
        assert not [line for line in each.logs() if line["level"] == "error"]
    query = "SELECT schemaname FROM pg_tables WHERE tablename = 'inbox'"
    assert postgres.sql(user, query) == f"{name}\n"


async def test_a_standby_that_is_named_first_is_passed_over(replica, sink, postgres, user, buffer):
    make_tables(buffer)
    with postgres.standby() as standby:
        url = buffer["url"].replace("@", f"@127.0.0.1:{standby.port},")
        await delivers(await replica(buffer | {"url": url}), sink)


@pytest.mark.parametrize("key", ["password_file", "url_file"])
async def test_a_rotated_secret_is_taken_up_after_the_old_one_has_stopped_working(
    replica, sink, cli, postgres, user, buffer, tmp_path, key
):
    def write_secret(password):
        url = postgres.url(user, f"{user}:{quote(password, safe='')}")
        file.write_text(url if key == "url_file" else password)

    file = tmp_path / "secret"
    write_secret(PASSWORD)
    url = {} if key == "url_file" else {"url": buffer["url"]}
    running = await replica({"type": "postgres", key: str(file), **url})
    await delivers(running, sink)
    postgres.sql(
        user,
        f"""ALTER ROLE {user} PASSWORD 'FAKE-new';
        SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = '{user}'""",
    )
    await until_readiness(running, 503)
    answer = await running.post(run_event())
    said = (await cli(running, "status", exits=1)).output
    assert answer.status == 503
    assert "authentication failed" in " ".join(said.split())
    assert "FAKE" not in said + await answer.text()
    write_secret("FAKE-new")
    await until_readiness(running, 200)
    await delivers(running, sink)
    await until(lambda: "config reloaded" in running.log_file.read_text())
    assert await running.metric("config_restart_required") == 0


@pytest.mark.parametrize(
    ("trusted", "signer", "key_mode", "cause"),
    [
        (AUTHORITY, AUTHORITY, 0o600, None),
        (trustme.CA(), AUTHORITY, 0o600, "certificate verify failed"),
        (AUTHORITY, trustme.CA(), 0o600, "unknown ca"),
        (AUTHORITY, AUTHORITY, 0o644, "has group or world access"),
    ],
)
async def test_both_sides_certificates_are_verified(
    replica, sink, postgres, tmp_path, trusted, signer, key_mode, cause
):
    own = signer.issue_cert("certified", common_name="certified")
    files = {
        "sslrootcert": trusted.cert_pem,
        "sslcert": own.cert_chain_pems[0],
        "sslkey": own.private_key_pem,
    }
    url = postgres.url(user="certified") + "?sslmode=verify-full"
    for name, pem in files.items():
        pem.write_to_path(tmp_path / name)
        url += f"&{name}={tmp_path / name}"
    (tmp_path / "sslkey").chmod(key_mode)
    stopped = await replica(postgres.buffer(url=url), start=False)
    if cause:
        assert cause in await refusal(stopped)
    else:
        await delivers(await stopped.start(), sink)


async def test_it_starts_without_the_server_and_overrides_its_unsafe_defaults(
    replica, sink, own_postgres
):
    events = [run_event(f"it's \\ {n} \\' \"") for n in range(40)]
    own_postgres.halt("fast")
    running = await replica(buffer := own_postgres.buffer())
    assert await status_of(running, "/healthz") == 200
    assert await status_of(running, "/readyz") == 503
    assert (await running.post(events[0])).status == 503
    own_postgres.resume(
        synchronous_commit="off",
        wal_writer_delay="10s",
        default_transaction_isolation="serializable",
        standard_conforming_strings="off",
    )
    await until_readiness(running, 200)
    other = await replica(buffer)
    await asyncio.gather(running.accept(*events[:20]), other.accept(*events[20:]))
    await until(lambda: len(sink.events) == len(events), 30)
    assert all(event in sink.events for event in events)
    await other.kill()
    await running.accept(run_event("the last before the crash"))
    await running.kill()
    own_postgres.halt()
    own_postgres.resume()
    query = f"SET search_path = {buffer['schema']}; SELECT last_event % 1000 FROM inbox_in"
    assert own_postgres.sql("postgres", query).split()[-1] == "41"


class Proxy:
    """Passes connections on until `hang`. Like a real one, it then still answers TCP's probes."""

    def __init__(self, server_port):
        self.port = free_port()
        self.connections = []
        self.is_hanging = False
        self._server_port = server_port
        self._dead = set()

    def hang(self):
        """The connections of now, and those made while `is_hanging`, stay silent for ever."""
        self.is_hanging = True
        self._dead.update(self.connections)

    async def serve(self, reader, writer):
        self.connections.append(writer)
        if self.is_hanging:
            return

        async def pass_on(source, destination):
            with suppress(OSError):
                while (data := await source.read(65536)) and writer not in self._dead:
                    destination.write(data)
            if writer not in self._dead:
                destination.close()

        answers, server = await asyncio.open_connection("127.0.0.1", self._server_port)
        self.connections.append(server)
        with suppress(asyncio.CancelledError):  # Python 3.11 would log it
            await asyncio.gather(pass_on(reader, server), pass_on(answers, writer))


@pytest.fixture
async def proxy(postgres):
    proxy = Proxy(postgres.port)
    listener = await asyncio.start_server(proxy.serve, "127.0.0.1", proxy.port)
    proxy.url = postgres.url().replace(str(postgres.port), str(proxy.port))
    yield proxy
    listener.close()
    for each in proxy.connections:
        each.close()


@pytest.mark.timeout(300)
async def test_a_hanging_server_holds_up_no_producer_scrape_or_stop_and_is_given_up_on(
    replica, sink, postgres, proxy
):
    running = await replica(buffer := postgres.buffer(url=proxy.url))
    await delivers(running, sink)
    leaving = await replica(postgres.buffer(url=proxy.url))
    await delivers(leaving, sink)
    proxy.hang()
    stopping = asyncio.create_task(leaving.stop())
    async with asyncio.timeout(5):  # the OpenLineage clients' limit
        assert (await running.post(run_event())).status == 503
    await until_readiness(running, 503)
    assert await running.metric("buffer_writable") == 0
    late = await replica(buffer)
    assert await status_of(late, "/readyz") == 503
    assert await stopping == 0
    proxy.is_hanging = False
    for each in (running, late):
        await until_readiness(each, 200)
        # If the hang met the leader within a transaction, that has two minutes to answer.
        await delivers(each, sink, seconds=150)


def test_times_are_read_whole_where_the_server_would_round_them(postgres, user, buffer):
    postgres.sql(user, f"ALTER ROLE {user} SET extra_float_digits = 0")
    with closing(PostgresDatabase(lambda: PostgresSettings(**buffer), writes=True)) as db:
        assert db.only_query("SELECT {}::float8", 1772600767.123456) == [(1772600767.123456,)]


def test_a_held_lock_is_named_and_leaves_no_session_waiting(postgres):
    settings = PostgresSettings(**postgres.buffer())
    with closing(connect(settings, writes=True)) as other:
        other.execute(f"BEGIN; LOCK {settings.schema_name}.inbox_in")
        db = PostgresDatabase(lambda: settings, writes=True)
        with pytest.raises(Unavailable, match="lock timeout"):
            db.call(PostgresDatabase.only_query, "SELECT * FROM inbox_in")
        assert postgres.sql("postgres", "SELECT * FROM pg_locks WHERE NOT granted") == ""


async def test_check_connects_only_to_probe_and_creates_nothing(gateway, cli, postgres, proxy):
    buffer = postgres.buffer(url=proxy.url)
    rewrite = {"metalake": "orchard", "discover": {"url": f"http://127.0.0.1:{free_port()}"}}
    target = {"type": "file", "path": "out.jsonl", "identifiers": "gravitino"}
    stopped = await gateway(buffer=buffer, rewrite=rewrite, targets={"out": target}, start=False)
    await cli(stopped, "check")
    assert not proxy.connections

    async def probe(exits=0):
        [report] = (await cli(stopped, "check", "--probe", "--json", exits=exits)).lines
        return json.dumps(report["buffer"]["probe"])

    stopped.write_config(buffer=buffer, targets={"out": target | {"identifiers": "original"}})
    assert "can make its tables" in await probe()
    assert buffer["schema"] not in postgres.sql("postgres", "SELECT nspname FROM pg_namespace")
    make_tables(buffer | {"url": postgres.url()})
    assert "can use its tables" in await probe()
    proxy.hang()
    assert '"stage": "connection"' in await probe(exits=1)
