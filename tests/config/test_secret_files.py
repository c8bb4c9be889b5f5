import pickle
from pathlib import Path

import pytest
import trustme


@pytest.mark.parametrize(
    "raw", [b"pear", b"pear\n", b"pear\r\n", b"\xef\xbb\xbfpear\n", "pear\r\n".encode("utf-16")]
)
def test_a_secret_is_read_without_its_line_end(loaded, raw):
    Path("token").write_bytes(raw)
    assert loaded("admin: {token_file: token}").config.admin.token.get_secret_value() == "pear"


def test_secrets_anywhere_come_from_files_which_are_all_listed(loaded):
    for name in ("key", "password", "header"):
        Path(name).write_text(f"the-{name}-of-the-${{orchard}}\n")
    trustme.CA().cert_pem.write_to_path("ca.pem")
    result = loaded("""
        auth:
          api_keys: [{name: spark, key_file: key}]
        targets:
          a:
            type: marquez
            url: https://marquez
            auth: {type: basic, username: u, password_file: password}
            headers: {X-Tenant_file: header}
            tls: {ca_file: ca.pem}
    """)
    config = pickle.loads(pickle.dumps(result.config))
    target = config.targets["a"]
    secrets = (config.auth.api_keys[0].key, target.auth.password, target.headers["X-Tenant"])
    assert [each.get_secret_value() for each in secrets] == [
        f"the-{name}-of-the-${{orchard}}" for name in ("key", "password", "header")
    ]
    assert "orchard" not in repr(result)
    assert set(map(str, result.files)) == {"gateway.yaml", "key", "password", "header", "ca.pem"}


@pytest.mark.parametrize(
    ("admin", "expected"),
    [
        ("token: a, token_file: ./empty", "give token or token_file, not both"),
        ("token_file: ./gone", "cannot read ./gone: No such file or directory"),
        ("token_file: .", "cannot read .: Is a directory"),
        ("token_file: ./empty", "./empty is empty"),
        ("token_file: [a]", "must be the path of a file"),
        ("token_file: '${UNSET}'", "the environment variable UNSET is not set"),
    ],
)
def test_a_bad_secret_file_is_named(refused, admin, expected):
    Path("empty").write_text("\n")
    assert refused(f"admin: {{{admin}}}") == f"gateway.yaml:1: admin.token_file: {expected}"


def test_only_secrets_have_files(refused):
    assert "admin.host_file: unknown key" in refused("admin: {host_file: x}")


def test_two_unreadable_secrets_are_not_taken_for_the_same_one(refused):
    message = refused("admin: {token_file: ./a}\nauth: {api_keys: [{name: spark, key_file: ./b}]}")
    assert [line.split(": ")[1] for line in message.splitlines()] == [
        "admin.token_file",
        "auth.api_keys[0].key_file",
    ]


def test_a_tilde_is_the_home_directory(loaded, tmp_path):
    Path("token").write_text("pear")
    result = loaded("admin: {token_file: ~/token}\nbuffer: {path: ~/data}", HOME=str(tmp_path))
    assert result.config.admin.token.get_secret_value() == "pear"
    assert result.config.buffer.path == tmp_path / "data"


@pytest.mark.parametrize("saved", ["Pear 7 \n", "Pear 7\n  \n", "\tPear 7", "Pear 7\r\n"])
def test_stray_space_around_a_password_is_kept_and_named(loaded, saved):
    Path("password").write_bytes(saved.encode())
    result = loaded("""
        buffer: {type: postgres, url: "postgresql://db/lineage", password_file: password}
        targets: {a: {type: file, path: events.jsonl}}
    """)
    kept = result.config.buffer.password.get_secret_value()
    assert kept == saved.rstrip("\r\n")
    named = [each for each in result.warnings if "buffer.password: begins or ends with" in each]
    assert len(named) == (kept != "Pear 7")
    assert "Pear" not in " ".join(result.warnings)
