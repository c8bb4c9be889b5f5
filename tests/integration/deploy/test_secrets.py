"""The chart takes no secret in clear."""

from typing import get_args

import pytest
import yaml

from gateway.config import annotations
from gateway.config.root import Config
from tests.integration.deploy.chart import CHART, template

SECRET = "hunter2"
ANY_NAME = "X-Password"


def leaves(annotation, path=()):
    """Yield the path of each value that the config can have, and whether it has a `_file` twin."""
    for choice in annotations.choices(annotation):
        if annotations.is_model(choice):
            for key, inner in annotations.fields(choice).items():
                yield from leaves(inner, (*path, key))
        elif annotations.is_mapping(choice):
            yield from leaves(get_args(choice)[1], (*path, ANY_NAME))
        elif annotations.is_list(choice):
            yield from leaves(get_args(choice)[0], (*path, 0))
        elif choice is not type(None):
            yield path, annotations.is_secret(choice)


LEAVES = set(leaves(Config))
SECRET_PATHS = sorted((path for path, is_secret in LEAVES if is_secret), key=str)


def nested(path, value):
    for key in reversed(path):
        value = [value] if key == 0 else {key: value}
    return value


def target(**settings):
    return {"config": {"targets": {"marquez": settings}}}


def variables(**values):
    return {"env": [{"name": name, "value": value} for name, value in values.items()]}


def assert_refused(values, mode="postgres"):
    error = template(mode, values, check=False).stderr
    assert "would put a secret in" in error
    assert SECRET not in error


def test_the_charts_lists_are_those_of_the_config():
    keys = {path[-2] if path[-1] == ANY_NAME else path[-1] for path in SECRET_PATHS}
    # The chart goes by a key's name alone, unless that name is no secret elsewhere.
    plain = {path[-1] for path, is_secret in LEAVES if not is_secret} - {ANY_NAME}
    placed = [".".join(path) for path in SECRET_PATHS if path[-1] in plain]
    named = {path[at - 1] for path, _ in LEAVES for at, key in enumerate(path) if key == ANY_NAME}
    listed = yaml.safe_load((CHART / "files/secret-keys.yaml").read_text())
    assert listed == {
        "secret": sorted(keys - plain),
        "secretIn": placed,
        "named": sorted(named - keys),
    }
    assert keys & plain == {place.rpartition(".")[2] for place in placed}


@pytest.mark.parametrize("path", SECRET_PATHS, ids=lambda path: ".".join(map(str, path)))
def test_each_key_with_a_file_twin_is_refused(path):
    value = f"http://me:{SECRET}@proxy.example:3128" if path[-1] == "proxy" else SECRET
    assert_refused({"config": nested(path, value)})


@pytest.mark.parametrize(
    "values",
    [
        target(token=SECRET),
        *(
            target(auth={"token": token})
            for token in (f"${{T:-{SECRET}}}", f"{SECRET}${{T:-}}", f"$${{{SECRET}}}")
        ),
        *(
            target(headers={name: SECRET})
            for name in ("X-Api-Key", "X-Auth", "Cookie", "x-token-v2", "X.Signature", "X-Pass")
        ),
        target(headers={"Authorization": f"Bearer {SECRET}"}),
        target(headers={"Authorization": f"Basic {SECRET}=="}),
        target(headers={"X-Upstream": f"Basic {SECRET}="}),
        target(headers={"X-Caller": f"eyJhbGci.eyJzdWIi.{SECRET}"}),
        target(headers={"Cookie": f"a=${{A}}; b={SECRET}"}),
        target(proxy=f"http://me:12/{SECRET}@proxy.example"),
        target(proxy=f"http://{SECRET}@proxy.example"),
        target(url=f"https://me:{SECRET}@catalog.example"),
        target(url=f"https://catalog.example/?tenant=a&code={SECRET}"),
        target(endpoint=f"/events?api_key={SECRET}"),
        target(auth={"token_url": f"https://login.example/?client_secret={SECRET}"}),
        target(tls={"key_file": f"-----BEGIN PRIVATE KEY-----\n{SECRET}"}),
        {"config": {"rewrite": {"sources": [{"namespace": f"mysql://me:{SECRET}@db.example"}]}}},
        {"config": {"targets": {"platforms": {"auth": {"token": SECRET}}}}},
        target(auth={"token": "${HUB}"}) | variables(HUB=SECRET),
        target(proxy="http://me:${WORD}@proxy.example") | variables(WORD=SECRET),
        variables(LINEAGE_GATEWAY_AUTH__API_KEYS__0__KEY=SECRET),
        variables(LINEAGE_GATEWAY_TARGETS__MARQUEZ__HEADERS__X_AUTH=SECRET),
        variables(LINEAGE_GATEWAY_ADMIN=f'{{"token": "{SECRET}"}}'),
        variables(LINEAGE_GATEWAY_AUTH__API_KEYS=f'[{{"name": "a", "key": "{SECRET}"}}]'),
        {"config": {"buffer": {"url": "postgresql://gateway@db.example/lineage"}}},
        {"config": {"buffer": {"url": f"host=db.example password={SECRET}"}}},
        {"config": {"buffer": {"url": "${DATABASE}"}}} | variables(DATABASE=f"password={SECRET}"),
        variables(LINEAGE_GATEWAY_BUFFER__URL=f"host=db.example password={SECRET}"),
        variables(LINEAGE_GATEWAY_BUFFER=f'{{"url": "password={SECRET}"}}'),
        variables(PGPASSWORD=SECRET),
        {"migrate": {"kafka": {"sasl": {"password": SECRET}}}},
        variables(AWS_SECRET_ACCESS_KEY=SECRET),
        variables(HTTPS_PROXY=f"me:{SECRET}@proxy.example:3128"),
    ],
    ids=str,
)
def test_so_is_a_secret_in_any_other_form(values):
    assert_refused(values)


def test_and_one_in_a_sidecars_url():
    assert_refused({"sidecar": {"forwardUrl": f"http://me:{SECRET}@gateway:5080"}}, "sidecar")


@pytest.mark.parametrize(
    "values",
    [
        target(auth={"token": "${T}", "password": "${P:-}", "client_secret": "${A}${B}"}),
        target(headers={"X-Tenant": "acme", "X-Author": "pat", "User-Agent": "gateway 1"}),
        target(headers={"Authorization": "Bearer ${T}", "Cookie": "a=${A}; b=${B}"}),
        target(headers={"Authorization": 'Token token="${T}"', "X-Auth": "me:${PASSWORD}"}),
        target(headers={"X-Api-Key_file": "/etc/secrets/lineage-gateway-key/api-key"}),
        target(proxy="http://proxy.example:3128", auth={"proxy": "direct"}),
        target(proxy="http://me:${PASSWORD}@proxy.example", auth={"proxy": "${PROXY}"}),
        target(url="https://catalog.example/?tenant=a&code=${CODE}"),
        target(url="${URL}") | variables(URL="http://marquez:5000"),
        {"config": {"buffer": {"url_file": None, "url": "${URL}", "password": "${PASSWORD}"}}},
        {"config": {"targets": {"buffer": {"type": "marquez", "url": "http://marquez:5000"}}}},
        variables(LINEAGE_GATEWAY_TARGETS__BUFFER__URL="http://marquez:5000"),
        target(rewrite={"catalog_mappings": {"token": "key"}}),
        target(rewrite={"locations": [{"prefix": "abfss://raw@lake.dfs.example:443/a"}]}),
        {"config": {"redact": {"keys": ["password"], "patterns": [r"://\w+:(\w+)@"]}}},
        variables(LINEAGE_GATEWAY_ADMIN__TOKEN="$(FROM_A_SECRET)", NO_PROXY="a.example,b.example"),
        variables(LINEAGE_GATEWAY_REDACT__KEYS='["pin"]', AWS_WEB_IDENTITY_TOKEN_FILE="/run/a"),
    ],
    ids=str,
)
def test_what_only_names_a_secret_or_is_none_passes(values):
    assert template("postgres", values, check=False).stderr == ""
