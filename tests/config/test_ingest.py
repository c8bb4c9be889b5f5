import hashlib
import pickle

import pytest

from gateway.config.sections.ingest import (
    ApiKey,
    Auth,
    Ingest,
    Jwt,
    Redact,
    Server,
    require_auth_off_loopback,
)

KEY = {"name": "spark", "key": "FAKE-key"}
HASH = hashlib.sha256(b"FAKE-key").hexdigest()
JWT = {"jwks_url": "https://idp.example/jwks", "issuer": "idp", "audience": "lineage"}


@pytest.mark.parametrize(
    ("section", "settings", "cause"),
    [
        (Server, {"tls": {"ca_file": "ca.pem"}}, "needs cert_file"),
        (Server, {"max_in_flight_bytes": 1000}, "twice max_body_bytes"),
        (Server, {"max_body_bytes": 0}, "greater than 0"),
        (ApiKey, {"name": "spark"}, "exactly one"),
        (ApiKey, {**KEY, "key_sha256": HASH}, "exactly one"),
        (ApiKey, {**KEY, "key": ""}, "empty"),
        (ApiKey, {**KEY, "key": "FAKE-key\n"}, "line break"),
        (ApiKey, {**KEY, "key": "Bearer FAKE-key"}, "the key alone"),
        (ApiKey, {**KEY, "name": "anonymous"}, "reserved"),
        (ApiKey, {**KEY, "name": "a\nb"}, "letters"),
        (ApiKey, {**KEY, "job_namespaces": []}, "could send nothing"),
        (ApiKey, {"name": "spark", "key_sha256": "FAKE-key"}, "64 hex digits"),
        (ApiKey, {"name": "spark", "key_sha256": hashlib.sha256().hexdigest()}, "empty key"),
        (ApiKey, {"name": "a", "key_sha256": f"{hashlib.sha256().hexdigest()}  -"}, "empty key"),
        (ApiKey, {"name": "spark", "key_sha256": f"{HASH}0"}, "64 hex digits"),
        (Auth, {"api_keys": [KEY, {**KEY, "key": "other"}]}, "two keys are named spark"),
        (Auth, {"api_keys": [KEY, {"name": "b", "key_sha256": HASH}]}, "same key as spark"),
        (Jwt, {**JWT, "jwks_url": "file:///keys"}, "https://"),
        (Jwt, {**JWT, "jwks_url": "http://idp.example", "tls": {}}, "no effect"),
        (Ingest, {"assume_timezone": "Mars/Olympus"}, "Europe/Paris"),
        (Ingest, {"assume_timezone": "../etc"}, "Europe/Paris"),
        (Ingest, {"assume_timezone": "Europe"}, "Europe/Paris"),
        (Redact, {"patterns": ["(?<=a)FAKE-key"]}, "not an RE2 pattern"),
        (Redact, {"patterns": ["a*"]}, "matches empty text"),
        (Redact, {"keys": ["*NAME"]}, "also matches name"),
    ],
)
def test_a_setting_that_cannot_work_is_refused_without_echoing_a_secret(section, settings, cause):
    with pytest.raises(ValueError, match=cause) as raised:
        section(**settings)
    assert "FAKE-key" not in str(raised.value)


@pytest.mark.parametrize(
    ("section", "quiet", "change"),
    [
        (Auth, {"api_keys": [{**KEY, "job_namespaces": ["a"]}]}, {"allow_anonymous": True}),
        (Jwt, JWT, {"jwks_url": "http://idp.example/jwks"}),
        (Ingest, {"assume_timezone": "+05:30"}, {"validation": "strict"}),
        (Redact, {"keys": ["pin"]}, {"enabled": False}),
    ],
)
def test_a_setting_that_is_undone_by_another_is_warned_about(section, quiet, change):
    assert section(**quiet).warnings() == []
    assert len(section(**{**quiet, **change}).warnings()) == 1


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "10.0.0.1", "gateway.example"])
def test_off_loopback_someone_must_say_who_may_send(host):
    with pytest.raises(ValueError, match="allow_anonymous"):
        require_auth_off_loopback(Server(host=host), Auth())
    for auth in (Auth(allow_anonymous=True), Auth(api_keys=[KEY]), Auth(jwt=JWT)):
        require_auth_off_loopback(Server(host=host), auth)
    for loopback in ("127.0.0.2", "::1", "localhost"):
        require_auth_off_loopback(Server(host=loopback), Auth())


@pytest.mark.parametrize("rest", ["", "\n", "  -", "  -\n", " *-\r\n"])
def test_a_hash_may_be_given_just_as_sha256sum_prints_it(rest):
    assert ApiKey(name="spark", key_sha256=HASH + rest).digest == ApiKey(**KEY).digest


def test_the_bytes_in_flight_grow_with_the_largest_body():
    assert Server().in_flight_limit == 80 * 2**20
    assert Server(max_body_bytes=2**28).in_flight_limit == 2**29


def test_the_sections_can_cross_to_another_process():
    sections = (Ingest(assume_timezone="Asia/Tokyo"), Redact(patterns=["a+"]))
    assert pickle.loads(pickle.dumps(sections)) == sections
