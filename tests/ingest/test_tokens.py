import asyncio
import json
import time

import jwt
import pytest
from aiohttp import web
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

from gateway.ingest.http import tokens
from tests.support.backend import Backend
from tests.support.events import run_event
from tests.support.waiting import until

SHARED_SECRET = b"a secret that the provider should never have published"
KEYS = {
    "rsa": ("RS256", rsa.generate_private_key(65537, 2048)),
    "ec": ("ES256", ec.generate_private_key(ec.SECP256R1())),
    "ed": ("EdDSA", ed25519.Ed25519PrivateKey.generate()),
    "shared": ("HS256", SHARED_SECRET),
}


class Provider(Backend):
    """Stands in for an identity provider's JWKS URL."""

    def __init__(self, kids=tuple(KEYS)):
        super().__init__()
        self.kids = kids
        self.answering = asyncio.Event()
        self.answering.set()

    def add_routes(self, app):
        app.router.add_get("/jwks", self.publish)

    async def publish(self, request):
        self.requests.append(request.headers)
        await self.answering.wait()
        unusable = {"kty": "RSA", "kid": "unusable"}
        keys = web.json_response({"keys": [unusable, *map(_public, self.kids)]})
        return keys if self.fault is None else self.fault

    def auth(self, **settings):
        jwks_url = f"{self.url}/jwks"
        return {"jwt": {"jwks_url": jwks_url, "issuer": "idp", "audience": "lineage", **settings}}


def _public(kid):
    algorithm, key = KEYS[kid]
    public = key if isinstance(key, bytes) else key.public_key()
    return {**json.loads(jwt.get_algorithm_by_name(algorithm).to_jwk(public)), "kid": kid}


def token(signer="ec", header=None, **claims):
    algorithm, key = KEYS[signer]
    claims = {"iss": "idp", "aud": "lineage", "exp": time.time() + 600, **claims}
    given = {name: value for name, value in claims.items() if value is not None}
    return jwt.encode(given, key, algorithm, {"kid": signer} if header is None else header)


async def status(p, bearer):
    return (await p.post(run_event(), bearer))[0]


async def test_tokens_work_beside_api_keys_under_one_label(port, backend):
    provider = await backend(Provider)
    p = await port(auth={**provider.auth(), "api_keys": [{"name": "dots", "key": "a.b.c"}]})
    tokens = [token(kid, sub=kid) for kid in ("rsa", "ec", "ed")]
    tokens.append(token("ed", header={}, aud=["other", "lineage"], nbf=time.time() + 20))
    assert await asyncio.gather(*(status(p, each) for each in [*tokens, "a.b.c"])) == [200] * 5
    assert p.metric("events_accepted_total", key="jwt") == 4
    assert len({record.digest for record in p.records}) == 5
    assert len(provider.requests) == 1


async def test_a_renewed_token_still_makes_a_duplicate(port, backend):
    p = await port(auth=(await backend(Provider)).auth())
    for jti in ("old", "new"):
        await status(p, token(sub="spark", jti=jti))
    assert p.records[0].digest == p.records[1].digest


async def test_a_bad_token_gets_401_with_the_cause(port, backend):
    p = await port(auth=(await backend(Provider)).auth())
    head, _, signature = token().split(".")
    for bearer, cause in [
        (token(exp=time.time() - 1), "expired"),
        (token(exp=time.time() - 1000), "expired"),
        (token(exp=None), "no exp claim"),
        (token(exp="never"), "malformed"),
        (token(exp=float("inf")), "malformed"),
        (token(exp=[1]), "JWT"),
        (token(nbf=time.time() + 1000), "not valid yet"),
        (token(iss="other"), "auth.jwt.issuer"),
        (token(iss=None), "no iss claim"),
        (token(aud="other"), "auth.jwt.audience"),
        (token(aud=None), "no aud claim"),
        (token("shared"), "must be signed with"),
        (token("shared", {"kid": "rsa"}), "must be signed with"),
        (jwt.encode({"iss": "idp"}, None, "none"), "must be signed with"),
        (token("ec", {"kid": "rsa"}), "not signed by"),
        (token("rsa", {"kid": "ed"}), "not signed by"),
        (token("ec", {"kid": "unknown"}), "not signed by"),
        (f"{head}.{token(sub='admin').split('.')[1]}.{signature}", "not signed by"),
        ("a.b.c", "malformed"),
    ]:
        found, answer = await p.post(run_event(), bearer)
        assert (found, cause in answer["error"]) == (401, True), (cause, answer)
    assert p.records == []


@pytest.mark.parametrize("issuer", ["https://idp.example/realms/data", "https://idp.example", ""])
async def test_a_part_of_the_issuer_is_another_issuer(port, backend, issuer):
    ours = "https://idp.example/realms/data-prod"
    p = await port(auth=(await backend(Provider)).auth(issuer=ours))
    assert await status(p, token(iss=issuer)) == 401
    assert await status(p, token(iss=ours)) == 200


async def test_a_remembered_token_still_expires(port, backend, monkeypatch):
    p, bearer = await port(auth=(await backend(Provider)).auth()), token()
    assert await status(p, bearer) == 200
    later = time.time() + 601
    monkeypatch.setattr(time, "time", lambda: later)
    assert await status(p, bearer) == 401


@pytest.mark.parametrize(
    ("claims", "expected"),
    [
        ({"lineage.namespaces": ["orch*"]}, 200),
        ({"lineage": {"namespaces": "other orchard"}}, 200),
        ({"lineage": {"namespaces": ["other"]}}, 403),
        ({"lineage": {"namespaces": [5]}}, 403),
        ({"lineage": True}, 403),
        ({}, 403),
    ],
)
async def test_a_claim_limits_the_job_namespaces(port, backend, claims, expected):
    p = await port(auth=(await backend(Provider)).auth(job_namespaces_claim="lineage.namespaces"))
    assert await status(p, token(**claims)) == expected


async def test_a_new_key_works_at_once_and_the_withdrawn_one_stops(port, backend):
    provider = await backend(Provider, kids=["ec"])
    p, old = await port(auth=provider.auth()), token("ec")
    assert await status(p, old) == 200
    provider.kids = ["ed"]
    assert await status(p, token("ed")) == 200
    assert await status(p, old) == 401


async def test_a_withdrawn_key_stops_working_after_a_refresh(port, backend):
    provider = await backend(Provider, kids=["ec"])
    p, bearer = await port(auth=provider.auth(refresh_seconds=0.05)), token("ec")
    assert await status(p, bearer) == 200
    provider.kids = ["ed"]

    async def refused():
        return await status(p, bearer) == 401

    await until(refused)


async def test_made_up_key_ids_cause_one_fetch(port, backend, monkeypatch):
    monkeypatch.setattr(tokens, "_PAUSE_SECONDS", 600)
    provider = await backend(Provider)
    p = await port(auth=provider.auth())
    assert await status(p, token()) == 200
    assert {await status(p, token("ec", {"kid": str(n)})) for n in range(20)} == {401}
    assert len(provider.requests) == 2


async def test_known_keys_outlast_an_outage_and_a_reload_while_others_get_503(port, backend):
    provider = await backend(Provider, kids=["ec"])
    p = await port(auth=provider.auth(refresh_seconds=0.001))
    assert await status(p, token("ec")) == 200
    await provider.stop()
    assert await status(p, token("ed")) == 503
    assert p.response.headers["Retry-After"] == "1"
    p.reload(auth=provider.auth())
    assert await status(p, token("ec", sub="another")) == 200


@pytest.mark.parametrize("fault", ["hang", "error", "not a JWKS"])
async def test_without_keys_it_is_503_until_the_provider_is_back(port, backend, monkeypatch, fault):
    monkeypatch.setattr(tokens, "_FETCH_SECONDS", 0.2)
    monkeypatch.setattr(tokens, "_PAUSE_SECONDS", 0.05)
    provider = await backend(Provider)
    if fault == "hang":
        provider.answering.clear()
    else:
        provider.fault = web.Response(status=500 if fault == "error" else 200, text="<html>")
    p = await port(auth=provider.auth())
    assert await status(p, token()) == 503
    assert p.metric("events_refused_total", reason="jwks_unavailable") == 1
    provider.fault = None
    provider.answering.set()

    async def taken():
        return await status(p, token()) == 200

    await until(taken)


@pytest.mark.parametrize(
    "claims",
    [
        {"kubernetes.io": {"namespace": "orchard"}},
        {"kubernetes": {"io.namespace": "orchard"}, "kubernetes.io": {"pod": {}}},
        {"kubernetes.io.namespace": "orchard", "kubernetes.io": {"namespace": "other"}},
    ],
)
async def test_a_dot_in_the_claims_path_may_belong_to_a_key(port, backend, claims):
    provider = await backend(Provider)
    p = await port(auth=provider.auth(job_namespaces_claim="kubernetes.io.namespace"))
    assert await status(p, token(**claims)) == 200
    assert await status(p, token(**{"kubernetes.io": {"namespace": "other"}})) == 403
