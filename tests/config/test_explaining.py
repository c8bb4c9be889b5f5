import pytest

from gateway.targets.registry import TYPES

TYPE_NAMES = ", ".join(TYPES)

SECRET = "hunter2-hunter2"


def test_every_problem_is_listed_with_its_line_and_path(refused):
    message = refused("""
        sever: {}
        targets:
          hub:
            type: datahub
            url: http://gms:8080
            timeout: 5
            auth:
              type: bearer
              tokn_file: /run/token
              token: t
            retry: {max_seconds: soon}
    """)
    assert message.splitlines() == [
        "gateway.yaml:1: sever: unknown key; did you mean server?",
        "gateway.yaml:6: targets.hub.timeout: unknown key; did you mean timeout_seconds?",
        "gateway.yaml:9: targets.hub.auth.tokn_file: unknown key; did you mean token_file?",
        "gateway.yaml:11: targets.hub.retry.max_seconds: must be a plain number, such as 30 or 0.5",
    ]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "targets: {file: {type: file, paht: x}}",
            "targets.file.paht: unknown key; did you mean path?",
        ),
        ("targets: {a: {type: file}}", "targets.a.path: is required"),
        (
            "targets: {a: {type: DataHub}}",
            f"targets.a.type: must be one of {TYPE_NAMES}; did you mean datahub?",
        ),
        (
            "targets: {a: {url: x}}",
            f"targets.a.type: must be one of {TYPE_NAMES}",
        ),
        ("targets: {a: 'http://a'}", "targets.a: must be a mapping of keys to values"),
        ("targets: [a]", "targets: must be a mapping of keys to values"),
        (
            "targets: {a: {type: marquez, url: 'http://a', auth: {type: bearer}}}",
            "targets.a.auth.token: is required (or token_file)",
        ),
        (
            "targets: {a: {type: file, path: a, poison_attempts: 3}}",
            "targets.a.poison_attempts: unknown key; did you mean retry.poison_attempts? "
            "Check the indentation",
        ),
        ("buffer: {type: redis}", "buffer.type: must be one of sqlite, postgres"),
        ("buffer: {pth: x}", "buffer.pth: unknown key; did you mean path?"),
        ("buffer: {url: x}", "buffer.url: unknown key for this type; it belongs to type postgres"),
        ("buffer: sqlite", "buffer: must be a mapping of keys to values"),
        (
            "admin: {zzz: 1}",
            "admin.zzz: unknown key; the keys here are host, port, token, token_file",
        ),
        (
            "ingest: {validation: strickt}",
            "ingest.validation: must be one of repair, strict; did you mean strict?",
        ),
        ("redact: {keys: pin}", "redact.keys: must be a list, such as [a, b]"),
        ("redact: {enabled: maybe}", "redact.enabled: must be true or false"),
        ("admin: {port: 99999}", "admin.port: must be less than or equal to 65535"),
    ],
)
def test_one_mistake_gets_one_plain_message(refused, text, expected):
    assert refused(text) == f"gateway.yaml:1: {expected}"


@pytest.mark.parametrize(
    "text",
    [
        f"admin: {{tokn: {SECRET}}}",
        f"admin: {{token: [{SECRET}]}}",
        f"admin: {{token: '{SECRET} x'}}",
        f"admin: {{token_file: {SECRET}}}",
        f"admin: {{token_file: {SECRET}/Zm9v+A==}}",
        f"admin: {{token:{SECRET}}}",
        f"admin:\n  token={SECRET}: x",
        f"admin:\n  token: '{SECRET}",
        f"admin:\n  token: {SECRET}: x",
        f"admin:\n  token: ${{{SECRET}",
        f"admin: {SECRET}",
        f"auth: {{api_keys: [{SECRET}]}}",
        f"auth: {{api_keys: [{{key: {SECRET}}}]}}",
        f"admin: {{token: {SECRET}}}\nauth: {{api_keys: [{{name: a, key: {SECRET}}}]}}",
        f"targets: {{a: {{type: marquez, url: 'ftp://me:{SECRET}@a'}}}}",
        f"targets: {{a: {{type: marquez, url: 'http://a', auth: {{token: {SECRET}}}}}}}",
    ],
)
def test_no_error_shows_a_secret(refused, text):
    assert SECRET not in refused(text)


def test_control_characters_in_a_key_do_not_reach_the_terminal(refused):
    assert "\x1b" not in refused('"\\e[2J": 1')
