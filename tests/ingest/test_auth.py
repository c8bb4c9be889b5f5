import hashlib

import pytest

from tests.ingest.helpers import SECRET, as_bytes, status_of
from tests.support.events import run_event

KEYS = [
    {"name": "all", "key": "all-key"},
    {"name": "hashed", "key_sha256": hashlib.sha256("clé".encode()).hexdigest().upper()},
    {"name": "prod", "key": "prod-key", "job_namespaces": ["prod*", "shared"]},
]
DATASET = {"namespace": "prod", "name": "pears"}


def in_namespace(namespace):
    return {**run_event(), "job": {"namespace": namespace, "name": "press_pears"}}


async def test_a_key_is_known_by_itself_or_its_hash(port):
    p = await port(auth={"api_keys": KEYS})
    for header in ("Bearer all-key", "bearer  clé"):
        assert (await p.post(run_event(), headers={"Authorization": header}))[0] == 200
    assert [record.key_name for record in p.records] == ["all", "hashed"]


@pytest.mark.parametrize(
    "header",
    [None, "Bearer", "Bearer all-ke", "Bearer ALL-KEY", "all-key", "Basic all-key", "Bearer a.b.c"],
)
async def test_anything_else_gets_401(port, header):
    p = await port(auth={"api_keys": KEYS})
    status, answer = await p.post(run_event(), headers=header and {"Authorization": header})
    assert (status, p.response.headers["WWW-Authenticate"], p.records) == (401, "Bearer", [])
    assert "all-ke" not in answer["error"]


async def test_a_hash_is_not_the_key(port):
    p = await port(auth={"api_keys": KEYS})
    assert (await p.post(run_event(), KEYS[1]["key_sha256"]))[0] == 401


async def test_anonymous_means_no_header_and_not_a_wrong_key(port):
    p = await port(auth={"api_keys": KEYS[:1], "allow_anonymous": True})
    assert (await p.post(run_event()))[0] == 200
    assert (await p.post(run_event(), "wrong"))[0] == 401
    assert [record.key_name for record in p.records] == ["anonymous"]


async def test_with_no_auth_on_loopback_a_jobs_key_is_ignored(port):
    assert (await (await port()).post(run_event(), "left-over"))[0] == 200


@pytest.mark.parametrize("path", ["/", "/api/v1/lineage/batch"])
@pytest.mark.parametrize("auth", [{}, {"api_keys": KEYS, "allow_anonymous": True}])
async def test_a_web_page_cannot_send_without_a_key(port, auth, path):
    p = await port(auth=auth)
    body = run_event() if path == "/" else [run_event()]
    origins = ["https://site.example", "null", f"http://127.0.0.1:{p.client.port}"]
    for origin in origins:
        headers = {"Origin": origin, "Content-Type": "text/plain"}
        status, answer = await p.post(body, path=path, headers=headers)
        assert (status, "Origin header" in answer["error"]) == (403, True)
    assert p.metric("events_refused_total", reason="cross_origin") == len(origins)
    assert p.records == []


async def test_only_a_key_that_was_checked_excuses_an_origin(port):
    p, headers = await port(), {"Origin": "https://site.example"}
    assert (await p.post(run_event(), "all-key", headers=headers))[0] == 403
    p.reload(auth={"api_keys": KEYS})
    assert (await p.post(run_event(), "all-key", headers=headers))[0] == 200


async def test_a_key_is_limited_to_its_job_namespaces(port):
    p = await port(auth={"api_keys": KEYS})
    for namespace in ("prod", "prod-eu", "shared"):
        assert (await p.post(in_namespace(namespace), "prod-key"))[0] == 200
    for namespace in ("dev", "shared2", "Prod", "", f"db://u:{SECRET}@h"):
        status, answer = await p.post(in_namespace(namespace), "prod-key")
        assert status == 403
        assert f"job.namespace '{namespace.replace(SECRET, 'REDACTED')}'" in answer["error"]
    assert len(p.records) == 3


async def test_only_an_unlimited_key_may_describe_a_dataset(port):
    p = await port(auth={"api_keys": KEYS})
    alone = {"eventTime": "2026-03-04T05:06:07Z", "dataset": DATASET}
    for event in (alone, {**in_namespace("prod"), "dataset": DATASET}):
        assert (await p.post(event, "prod-key"))[0] == 403
        assert (await p.post(event, "all-key"))[0] == 200


async def test_a_duplicate_key_carries_no_foreign_namespace_to_the_disk(port):
    p = await port(auth={"api_keys": KEYS})
    body = as_bytes(in_namespace("PLACE"))
    foreign_last = body.replace(b'"PLACE"', b'"prod", "namespace": "foreign"')
    foreign_first = body.replace(b'"PLACE"', b'"foreign", "namespace": "prod"')
    assert (await p.post(foreign_last, "prod-key"))[0] == 403
    assert (await p.post(foreign_first, "prod-key"))[0] == 200
    assert [b"foreign" in body for body in p.bodies] == [False]


@pytest.mark.parametrize("expect", [{}, {"Expect": "100-continue"}])
async def test_a_wrong_key_is_refused_before_any_of_the_body(port, upload, expect):
    p = await port(auth={"api_keys": KEYS})
    headers = {"Authorization": "Bearer \xff\xfe", "Content-Length": 1000, **expect}
    reader, _ = await upload(p.client.port, headers)
    assert await status_of(reader) == 401


async def test_a_right_key_is_invited_to_continue(port, upload):
    p, body = await port(auth={"api_keys": KEYS}), as_bytes(run_event())
    headers = {"Authorization": "Bearer all-key", "Content-Length": len(body)}
    reader, writer = await upload(p.client.port, {**headers, "Expect": "100-continue"})
    assert await status_of(reader) == 100
    writer.write(body)
    assert await status_of(reader) == 200


async def test_a_reload_replaces_the_keys(port):
    p = await port(auth={"api_keys": KEYS})
    p.reload(auth={"api_keys": [{"name": "new", "key": "new-key"}]})
    assert p.metric("events_accepted_total", key="new") == 0
    assert (await p.post(run_event(), "all-key"))[0] == 401
    assert (await p.post(run_event(), "new-key"))[0] == 200


async def test_a_reload_cannot_drop_auth_while_the_old_address_is_still_in_use(port):
    p = await port(server={"host": "0.0.0.0"}, auth={"api_keys": KEYS})
    with pytest.raises(ValueError, match="allow_anonymous"):
        p.reload(server={"host": "127.0.0.1"})
    assert (await p.post(run_event()))[0] == 401
