"""`${VAR}` in the file, and the variables that override it."""

from pathlib import Path

import pytest

from gateway.config.loading import load
from gateway.config.root import Config
from gateway.config.sections.ingest import Server

HUB = """
targets:
  Data-Hub.eu:
    type: datahub
    url: http://gms:8080
    auth: {type: bearer, token: from-the-file}
"""


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("${SET}", "pear"),
        ("a${SET}b${SET}", "apearbpear"),
        ("${SET:-other}", "pear"),
        ("${UNSET:-http://a:1}", "http://a:1"),
        ("${EMPTY:-other}", "other"),
        ("$${SET}", "${SET}"),
        ("$$$$", "$$"),
        ("$$${SET}", "$pear"),
        ("$SET a$", "$SET a$"),
        ("${TRICKY}", "a: [${SET}] # $$"),
    ],
)
def test_expansion(loaded, written, expected):
    text = f"buffer: {{path: '{written}'}}"
    config = loaded(text, SET="pear", EMPTY="", TRICKY="a: [${SET}] # $$").config
    assert config.buffer.path == Path(expected)


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("${UNSET}", "the environment variable UNSET is not set"),
        ("${EMPTY}", "the environment variable EMPTY is empty"),
        ("${SET", "`${` must start ${VAR} or ${VAR:-default}; write $$ for a plain $"),
        ("${A:-${SET}}", "`${` must start ${VAR} or ${VAR:-default}; write $$ for a plain $"),
    ],
)
def test_a_bad_reference_is_the_only_error(refused, written, expected):
    message = refused(f"server: {{port: '{written}'}}", SET="1", EMPTY="")
    assert message == f"gateway.yaml:1: server.port: {expected}"


def test_variables_give_numbers_types_and_unset_settings_but_comments_are_left_alone(loaded):
    config = loaded(
        """
        # ${NOT_SET}
        server:
          port: ${PORT}
        admin:
          token: ${TOKEN:-}
        targets:
          a: {type: "${KIND}", path: a}
        """,
        PORT="6000",
        KIND="file",
    ).config
    assert (config.server.port, config.admin.token, config.targets["a"].type) == (
        6000,
        None,
        "file",
    )


def test_overrides_reach_every_depth_and_leave_the_rest(loaded):
    config = loaded(
        HUB,
        LINEAGE_GATEWAY_SERVER__PORT="6000",
        LINEAGE_GATEWAY_TARGETS__DATA_HUB_EU__AUTH__TOKEN="[007]${X}",
        LINEAGE_GATEWAY_TARGETS__DATA_HUB_EU__RETRY='{"max_seconds": 7}',
        LINEAGE_GATEWAY_TARGETS__NEW__TYPE="file",
        LINEAGE_GATEWAY_TARGETS__NEW__PATH="new.jsonl",
        LINEAGE_GATEWAY_REDACT__KEYS='["pin", "otp"]',
    ).config
    hub = config.targets["Data-Hub.eu"]
    assert list(config.targets) == ["Data-Hub.eu", "new"]
    assert (hub.url, hub.retry.max_seconds) == ("http://gms:8080", 7)
    assert hub.auth.token.get_secret_value() == "[007]${X}"
    assert (config.server.port, config.redact.keys) == (6000, ("pin", "otp"))


def test_list_items_are_overridden_and_added_by_number(loaded):
    added = {f"LINEAGE_GATEWAY_REDACT__KEYS__{n}": f"k{n}" for n in range(1, 12)}
    keys = loaded("redact: {keys: [first, second]}", **added).config.redact.keys
    assert keys == ("first", *added.values())


def test_an_override_replaces_an_unset_variable_and_a_secret_file(loaded):
    config = loaded(
        "server: {port: '${UNSET}'}\nadmin: {token_file: /nowhere}",
        LINEAGE_GATEWAY_SERVER__PORT="6000",
        LINEAGE_GATEWAY_ADMIN__TOKEN="from-the-environment",
    ).config
    assert config.server.port == 6000
    assert config.admin.token.get_secret_value() == "from-the-environment"


def test_overrides_apply_without_a_file(monkeypatch):
    monkeypatch.setenv("LINEAGE_GATEWAY_SERVER__PORT", "6000")
    assert load(None).config.server.port == 6000


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("SERVER__PROT", "server.prot: unknown key; did you mean port?"),
        ("SEVER__PORT", "sever: unknown key; did you mean server?"),
        ("SERVER__PORT", "server.port: must be a plain whole number, with no unit"),
        ("REDACT__KEYS__3", "the next item of redact.keys is 0"),
    ],
)
def test_a_bad_override_is_named(refused, name, expected):
    variable = f"LINEAGE_GATEWAY_{name}"
    assert refused(HUB, **{variable: "x"}) == f"{variable}: {expected}"


def test_an_override_that_fits_two_targets_is_refused(refused):
    text = "targets: {a-b: {type: file, path: a}, a_b: {type: file, path: b}}"
    assert "could mean a-b or a_b" in refused(text, LINEAGE_GATEWAY_TARGETS__A_B__PATH="c")


def test_the_variables_of_kubernetes_and_of_the_commands_are_harmless(loaded):
    expected = loaded(HUB)
    variables = {"LINEAGE_GATEWAY_CONFIG": "other.yaml", "LINEAGE_GATEWAY_API_KEY": "k"}
    for service in ("", "_ADMIN", "_SERVER", "_HEADLESS", "__BLUE"):
        links = {
            "PORT": "tcp://10.96.0.9:5080",
            "SERVICE_HOST": "10.96.0.9",
            "SERVICE_PORT": "5080",
            "SERVICE_PORT_ADMIN": "5081",
            "PORT_5080_TCP": "tcp://10.96.0.9:5080",
            "PORT_5080_TCP_PORT": "5080",
            "PORT_5080_TCP_ADDR": "10.96.0.9",
        }
        variables |= {f"LINEAGE_GATEWAY{service}_{name}": links[name] for name in links}
    got = loaded(HUB, **variables)
    assert (got.config, got.warnings) == (expected.config, expected.warnings)


@pytest.mark.parametrize("name", ["SERVER_PORT", "ADMIN_TOKEN"])
def test_one_underscore_for_two_is_warned_about(loaded, name):
    assert loaded(HUB, **{f"LINEAGE_GATEWAY_{name}": "6000"}).warnings == [
        f"LINEAGE_GATEWAY_{name} has no effect; "
        f"did you mean LINEAGE_GATEWAY_{name.replace('_', '__')}?"
    ]


def test_a_config_built_in_code_does_not_read_the_variables(loaded):
    config = loaded(HUB, LINEAGE_GATEWAY_SERVER__PORT="7001").config
    assert (type(config), config.server.port) == (Config, 7001)
    assert Config().server == Config.model_validate({}).server == Server()
