import gzip
import json
import re
from pathlib import Path

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.config.document import ConfigError
from gateway.config.loading import load

CONFIG = """\
server:
  port: 6000
targets:
  hub:
    type: marquez
    url: http://marquez:5000
    auth: {type: basic, username: zoë, password: pear}
"""


def with_password(password):
    return f"""
    targets:
      hub:
        type: marquez
        url: http://marquez:5000
        auth:
          type: basic
          username: u
          password: {password}
    """


@pytest.mark.parametrize(
    "raw",
    [
        CONFIG.replace("\n", "\r\n").encode(),
        CONFIG.replace("\n", "\r").encode(),
        CONFIG.replace("\n", "\n\n").encode(),
        CONFIG.replace("\n", " \t\n").encode(),
        CONFIG.replace("\n", "\n\t\n").encode(),
        CONFIG.replace(": ", ":\t").encode(),
        CONFIG.rstrip().encode(),
        f"---\n{CONFIG}...\n".encode(),
        CONFIG.encode("utf-8-sig"),
        CONFIG.encode("utf-16"),
        b"\xfe\xff" + CONFIG.encode("utf-16-be"),
        json.dumps(yaml.safe_load(CONFIG), indent="\t").encode(),
    ],
    ids=range(12),
)
def test_however_an_editor_saves_it_the_config_is_the_same(loaded, raw):
    assert loaded(raw).config == loaded(CONFIG).config


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (CONFIG.replace("  ", "\t"), "gateway.yaml:2: a tab in the indentation"),
        (CONFIG.replace("  ", "\xa0\xa0"), "gateway.yaml:2: a no-break space"),
        (CONFIG.replace("url: ", "url:\xa0"), "gateway.yaml:6: a no-break space"),
        (CONFIG.replace("pear", "\u201cpear\u201d"), "auth.password: curly quotes"),
        (f"```yaml\n{CONFIG}```", "gateway.yaml:1: a Markdown code fence"),
        (CONFIG + "server: {}\n", "gateway.yaml:8: server: duplicate key, first on line 1"),
        (CONFIG + "    url: http://other\n", "targets.hub.url: duplicate key, first on line 6"),
        (CONFIG + "---\n" + CONFIG, "gateway.yaml:8: a second YAML document"),
        ("admin: {token: ${TOKEN}}", 'write "${VAR}" in quotes'),
        ("admin: {port:6000}", "put a space after each colon"),
        ("redact:\n  keys: [*key]", "a value that starts with * needs quotes"),
        ("server: &a {tls: *a}", "does an alias contain itself?"),
        ("server: &a {<<: *a}", "`<<` must name another mapping"),
        ("server:\n  host: \x07", "a control character"),
        ("# all gone\n", "the config is empty"),
        ("- server", "must be a mapping"),
        ("server:\n  port:\n", "gateway.yaml:2: server.port: has no value"),
        ("server: {port: null}", "server.port: cannot be null"),
        ("server: {shutdown_seconds: 1:30}", "server.shutdown_seconds: must be a plain number"),
        ("server: {shutdown_seconds: inf}", "server.shutdown_seconds: must be a finite number"),
        ("buffer: {max_bytes: 10GiB}", "buffer.max_bytes: must be a plain whole number"),
    ],
)
def test_a_file_that_cannot_be_read_gets_its_cause_named(refused, text, expected):
    assert expected in refused(text.encode())


def test_a_legacy_encoding_is_named(refused):
    assert "UTF-8" in refused(CONFIG.encode("latin-1"))


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(ConfigError, match=r"gone\.yaml: cannot read the config: No such file"):
        load(tmp_path / "gone.yaml")


@pytest.mark.parametrize(
    "text", ["no", "on", "1:30", "0123", "1.10", "1e3", "0x1F", "1_000", "2026-01-02", ".inf", "="]
)
def test_yaml_does_not_reinterpret_text(loaded, text):
    auth = loaded(with_password(text)).config.targets["hub"].auth
    assert auth.password.get_secret_value() == text


def test_keys_stay_as_written(loaded):
    config = loaded("targets: {007: {type: file, path: a}, no: {type: file, path: 1.10}}").config
    assert {name: target.path for name, target in config.targets.items()} == {
        "007": Path("a"),
        "no": Path("1.10"),
    }


def test_a_leading_zero_is_not_octal_and_no_is_false_where_a_boolean_is_due(loaded):
    config = loaded("server: {port: 06000}\nredact: {enabled: no}").config
    assert (config.server.port, config.redact.enabled) == (6000, False)


@pytest.mark.parametrize(
    "password", ["#pear", "&pear", "!pear", "*pear", "@pear", "[pear", "{pear}"]
)
def test_a_password_that_yaml_takes_for_syntax_is_refused_and_not_shown(refused, password):
    assert "pear" not in refused(with_password(password))


def test_a_comma_in_a_flow_mapping_does_not_cut_a_secret_short(refused):
    message = refused("admin: {token: apple,pear}")
    assert "quotes around a value that has a comma" in message
    assert "pear" not in message


def test_a_blank_section_has_its_defaults_but_a_blank_list_is_refused(loaded, refused):
    config = loaded("auth:\nbuffer:\nrewrite:\ntargets:\n").config
    assert (config.buffer.type, config.rewrite, config.targets) == ("sqlite", None, {})
    assert "auth.api_keys[0].job_namespaces: has no value" in refused("""
        auth:
          api_keys:
            - name: spark
              key: a-long-enough-key-for-spark
              job_namespaces:
    """)


def test_anchors_and_merges_work(loaded):
    targets = loaded("""
        targets:
          a: &shared {type: marquez, url: "http://a", concurrency: 3}
          b:
            url: http://b
            <<: *shared
    """).config.targets
    assert (targets["b"].url, targets["b"].concurrency) == ("http://b", 3)


@settings(max_examples=150)
@given(
    start=st.integers(0, len(CONFIG)),
    length=st.integers(0, 30),
    patch=st.lists(st.sampled_from([*"{}[]:,-?&*!|$\n\t\0 a1", "${", "null", "_file", '"\\0"'])),
)
def test_no_damage_to_the_file_gives_a_traceback(loaded, start, length, patch):
    try:
        loaded((CONFIG[:start] + "".join(patch) + CONFIG[start + length :]).encode())
    except ConfigError as error:
        message = str(error)
    else:
        return
    assert message.startswith("gateway.yaml")


@pytest.mark.parametrize("mark", ["", "\ufeff"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_every_unicode_encoding_gives_the_same_config(loaded, encoding, mark):
    text = mark + "targets:\r\n  a: {type: file, path: груша 🍐}\r\n"
    assert str(loaded(text.encode(encoding)).config.targets["a"].path) == "груша 🍐"


@pytest.mark.parametrize(
    ("raw", "cause"),
    [
        ("a\nkey: café\n".encode("latin-1"), "not valid UTF-8 .* on line 2"),
        (b"\xef\xbb\xbf\n\n\xff", "not valid UTF-8 .* on line 3"),
        (CONFIG.encode("utf-16")[:-1], "not valid UTF-16"),
        (gzip.compress(b"{}"), "gzip"),
    ],
    ids=["latin-1", "marked", "cut", "gzip"],
)
def test_bytes_that_are_not_text_name_the_cause(refused, raw, cause):
    assert re.search(cause, refused(raw))
