import hashlib
import json

import pytest
from aiohttp import web
from structlog.testing import capture_logs

from gateway.events.paths import normal_uri
from tests.discovery.support import failed, refreshed, rewrite_for, stored
from tests.standins.gravitino_filesets import FilesetApi
from tests.support.waiting import until

FILESETS = {
    "files.raw.landing": {"unknown": "s3a://b/landing/", "dr": "hdfs://nn/landing"},
    "media.web.thumbs": {"local": "file:///img"},
}
KNOWN = {
    "s3://b/landing": "files.raw.landing",
    "hdfs://nn/landing": "files.raw.landing",
    "file:/img": "media.web.thumbs",
}


@pytest.fixture
async def api(backend):
    return await backend(FilesetApi, filesets=FILESETS)


def locations(known):
    return {normal_uri(uri): name for name, uris in known.fileset_locations.items() for uri in uris}


def stored_locations(rewrite, directory):
    return locations(stored(rewrite, directory))


async def test_every_location_is_indexed_and_only_a_change_is_announced(api, discover):
    discovery = discover(rewrite_for(api))
    await refreshed(discovery)
    assert list(map(locations, discovery.changes)) == [KNOWN]
    assert discovery.failures == 0
    del api.filesets["files.raw.landing"]
    api.filesets["media.web.a/b ü?"] = {"unknown": "gs://g"}
    await refreshed(discovery)
    assert locations(discovery.index.known) == {
        "file:/img": "media.web.thumbs",
        "gs://g": "media.web.a/b ü?",
    }


async def test_credentials_and_a_path_prefix_are_used(backend, api, discover):
    guarded = await backend(FilesetApi, filesets=FILESETS, token="s3cret", prefix="/gravitino")
    auth = {"type": "bearer", "token": "s3cret"}
    for url in (f"{guarded.url}/gravitino", f"{guarded.url}/gravitino/api/"):
        discovery = discover(rewrite_for(guarded, url=url, auth=auth), directory=None)
        await refreshed(discovery)
        assert locations(discovery.index.known) == KNOWN


async def test_a_shared_location_is_kept_for_both_filesets_and_never_flips(api, discover):
    api.filesets["media.web.again"] = {"unknown": "file:/img"}
    discovery = discover(rewrite_for(api))
    await refreshed(discovery)
    (known,) = discovery.changes
    assert known.fileset_locations["media.web.again"] == ("file:/img",)
    assert known.fileset_locations["media.web.thumbs"] == ("file:///img",)


async def test_the_index_outlives_an_outage_and_a_restart_in_it(api, discover, tmp_path):
    first = discover(rewrite_for(api))
    await refreshed(first)
    await api.stop()
    second = discover(rewrite_for(api))
    assert locations(second.index.known) == stored_locations(rewrite_for(api), tmp_path) == KNOWN
    await failed(second)
    assert locations(first.index.known) == locations(second.index.known) == KNOWN
    assert stored_locations(rewrite_for(api, metalake="other"), tmp_path) == {}
    api.filesets["files.raw.new"] = {"unknown": "s3://b/new"}
    await api.start()
    await until(lambda: "s3://b/new" in stored_locations(rewrite_for(api), tmp_path))


@pytest.mark.parametrize("answer", [401, 403, 404, 500, 503, "<html>", '{"code": 0}'])
@pytest.mark.parametrize("ending", ["/catalogs", "files/schemas", "raw/filesets", "/landing"])
async def test_what_cannot_be_read_keeps_its_locations(api, discover, ending, answer):
    discovery = discover(rewrite_for(api), directory=None)
    await until(lambda: locations(discovery.index.known))

    def fault(path):
        if path.endswith(ending):
            return answer if isinstance(answer, int) else web.Response(text=answer)
        return None

    api.fault = fault
    await failed(discovery)
    assert list(map(locations, discovery.changes)) == [KNOWN]


async def test_one_broken_catalog_does_not_freeze_the_others(api, discover):
    discovery = discover(rewrite_for(api))
    await refreshed(discovery)
    api.fault = lambda path: 500 if "/files/" in path else None
    api.filesets["media.web.new"] = {"unknown": "s3://b/new"}
    await failed(discovery)
    assert locations(discovery.index.known) == {**KNOWN, "s3://b/new": "media.web.new"}


async def test_a_disabled_catalog_keeps_its_names_and_is_no_failure(api, discover):
    discovery = discover(rewrite_for(api))
    await refreshed(discovery)
    api.disabled.add("files")
    await refreshed(discovery)
    assert locations(discovery.index.known) == KNOWN


async def test_a_wrong_metalake_is_logged_with_the_servers_answer(api, discover):
    with capture_logs() as logs:
        await failed(discover(rewrite_for(api, metalake="typo")))
    assert "metalakes/typo/catalogs: 404" in logs[0]["problem"]
    assert "NoSuchMetalakeException" in logs[0]["problem"]


async def test_an_unwritable_directory_is_a_failure_but_the_index_is_used(api, discover, tmp_path):
    (tmp_path / "a-file").touch()
    discovery = discover(rewrite_for(api), directory=tmp_path / "a-file")
    await failed(discovery)
    assert locations(discovery.index.known) == KNOWN


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda text: text[:-5], "truncated"),
        (lambda text: json.dumps({**json.loads(text), "version": 3}), "format 3"),
        (lambda text: json.dumps({**json.loads(text), "metalake": "sea"}), "metalake sea"),
    ],
)
async def test_an_unusable_index_file_is_ignored_with_its_cause(
    api, discover, tmp_path, damage, cause
):
    once = discover(rewrite_for(api, refresh_seconds=3600))
    await until(lambda: once.refreshed_at)
    (file,) = tmp_path.iterdir()
    file.write_text(damage(file.read_text()))
    with capture_logs() as logs:
        assert stored_locations(rewrite_for(api), tmp_path) == {}
    assert cause in logs[0]["problem"]
    anew = discover(rewrite_for(api))
    assert anew.holding
    await refreshed(anew)
    assert stored_locations(rewrite_for(api), tmp_path) == KNOWN


async def test_an_index_of_format_1_is_used_and_then_replaced(api, discover, tmp_path):
    digest = hashlib.sha256(f"{api.url} lake".encode()).hexdigest()[:16]
    file = tmp_path / f"filesets-{digest}.json"
    released = '{"version":1,"metalake":"lake","filesets":{"files.raw.old":["s3a://b/old/"]}}'
    file.write_text(released)
    await api.stop()
    discovery = discover(rewrite_for(api))
    await failed(discovery)
    for globs in ([], ["*"]):
        rewrite = rewrite_for(api, table_locations=globs)
        assert stored_locations(rewrite, tmp_path) == {"s3://b/old": "files.raw.old"}
    assert file.read_text() == released
    assert discovery.holding, "it knows no tables yet"
    api.disabled.add("files")
    await api.start()
    await refreshed(discovery)
    assert json.loads(file.read_text())["version"] == 2
    assert stored_locations(rewrite_for(api), tmp_path) == {
        "s3://b/old": "files.raw.old",
        "file:/img": "media.web.thumbs",
    }
