"""Secrets that show by their place or their shape, without a secret name.

In each RE2 pattern, the part to replace is the group whose name starts with `secret`, or else the
match. Each has a hint, which is found, ignoring case, in the JSON of every string that the pattern
matches. `UrlPasswords` tells the password in a URL from a port, and from a path with an @ in it.
"""

import re
from collections.abc import Iterator
from enum import StrEnum
from typing import Any

from gateway.config.sections.ingest import compile_re2
from gateway.ingest.redact.lookalikes import FILE_SCHEMES, Span


class Redaction(StrEnum):
    """The labels under which replaced secrets are counted."""

    URL_PASSWORD = "url_password"
    PARAMETER = "parameter"
    LITERAL = "literal"
    COMMAND = "command"
    AUTHORIZATION = "authorization"
    PRIVATE_KEY = "private_key"
    TOKEN = "token"
    SECRET_KEY = "secret_key"
    PATTERN = "pattern"


# A password never holds ://, where a further URL starts that may have one of its own.
URL_PASSWORD = (
    r'://[^\s/:"\[]*:(?P<secret>(?://[^\s@":;,?&]*|/?(?:[^\s/@":]/*|:/?)*)'
    r"""(?:@(?:[^\s/@"'=]*|[^\s/@"'?;&,]*))*)@"""
)
# Airflow writes a connection that has no host as type://login:password, just like a host and port.
_CLOUD = r"(?:azure[\w-]*|aws)://"
_CONNECTION = r"(?:airflow_conn_|conn[_-]uri)"
_LOGIN = r"""[^\s/:"'@\[]*:"""
_NO_HOST = r"""(?P<secret>[^\s/?@"'\\]+)(?:[\s/?"'\\]|$)"""
PASSWORDS_WITHOUT_HOST = (
    rf"(?i)\b{_CLOUD}{_LOGIN}{_NO_HOST}",
    rf"""(?i){_CONNECTION}\w*[\s=:"'\\]+[\w+-]+://{_LOGIN}{_NO_HOST}""",
)
# With any other scheme it takes a query, and a value that does not read as a name.
MAYBE_PASSWORD_WITHOUT_HOST = rf"""://{_LOGIN}(?P<secret>[^\s/?@"'\\:,;=]{{8,}})/?\?\w+="""

# Only shapes with a vendor's prefix, which no table or path has by chance. The prefixes and
# lengths are those that gitleaks knows.
_TOKEN_SHAPES = "|".join(
    (
        r"AKIA[A-Z2-7]{16}",  # AWS
        r"dapi[0-9a-f]{32}(?:-\d)?",  # Databricks
        r"gh[opsur]_[[:alnum:]]{36,}|github_pat_\w{82}",
        r"glpat-[\w-]{20,}(?:\.\w\w\.\w+)?",  # GitLab
        r"AIza[\w-]{34}\w",  # Google
        r"hf_[[:alpha:]]{34}",  # Hugging Face
        r"hv[bs]\.[\w-]{90,}",  # Vault
        r"sk-(?:ant|proj|svcacct|admin)-[\w-]{90,}",  # Anthropic, OpenAI
        r"xox[bpe]-\d{10,}-[[:alnum:]-]{24,}",  # Slack
        r"[rs]k_(?:live|test)_[[:alnum:]]{24,}",  # Stripe
    )
)
_SLACK_HOOK = r"hooks\.slack\.com/services/"

RULES = (
    (
        Redaction.PRIVATE_KEY,
        r"(?s)-----BEGIN [A-Z ]*PRIVATE KEY-----(?P<secret>.+?)(?:-----END|\z)",
    ),
    (
        Redaction.URL_PASSWORD,
        r"(?i)oracle:(?:thin|oci8?):[^\s/@:]+/"
        r'(?P<secret>"[^"]*"|[^\s@]*(?:@[^\s@/:;?]*)*)@',
    ),
    (
        Redaction.AUTHORIZATION,
        r"""(?i)authorization[\\"']*\s*[:=]\s*[\\"']*(?:bearer|basic|token)\s+"""
        r"(?P<secret>[\w.~+/=-]+)",
    ),
    (Redaction.URL_PASSWORD, r"https?://(?P<secret>[\w-]{20,})@"),
    (Redaction.AUTHORIZATION, r"eyJ[\w-]+\.eyJ[\w-]+\.[\w-]+"),
    (Redaction.TOKEN, rf"\b(?:{_TOKEN_SHAPES})\b"),
    (Redaction.TOKEN, rf"{_SLACK_HOOK}T\w+/B\w+/(?P<secret>\w+)"),
    (Redaction.PARAMETER, r"(?i)[?&]sig=(?P<secret>[\w%+/=.~-]+)"),
    # The key of an Azure function. Elsewhere, `code` is an ordinary parameter.
    (
        Redaction.PARAMETER,
        r"(?i)\.azurewebsites\.net[\w:/.-]*\?(?:[\w.%=-]*&)*?code=(?P<secret>[\w%+/=-]{16,})",
    ),
    (Redaction.PARAMETER, r"(?i)[?&]code=(?P<secret>[\w%+/-]{54,}(?:==|%3D%3D))"),
    (
        Redaction.PARAMETER,
        r"""(?i)url_?params[\\"']*\s*[:=]\s*\{?[^{}]*?\bcode[\\"']*\s*[:=]\s*[\\"']*"""
        r"(?P<secret>[\w%+/=-]{16,})",
    ),
    # How the scripts of Oracle, Teradata and Db2 log in.
    (
        Redaction.COMMAND,
        r"""(?i)\b(?:conn|connect|exp|imp|sql) +(?:userid=)?\w+/(?P<secret>"[^"\s]*"|[^\s@/]+)@""",
    ),
    (Redaction.COMMAND, r"(?im)^ *conn(?:ect)? +\w+/(?P<secret>[^\s@/;]+)(?: +as +sys|;|\r?$)"),
    (Redaction.COMMAND, r"(?i)\.logon +[\w./:${}-]+ *, *(?P<secret>[^\s;,]+)"),
    (
        Redaction.COMMAND,
        r"(?i)\bconnect +to +\w+ +user +\w+ +using +"
        r"""(?:'(?P<secret>[^']*)|(?P<secret2>[^\s;"]+))""",
    ),
    (
        Redaction.LITERAL,
        r"(?i)(?:\bidentified\s+(?:with\s+\S+\s+)?by\s+(?:(?:password|values)\s+)?"
        r"|\bset\s+password\s+for\s+\S+\s*=\s*)"
        r"""(?:'(?P<secret>(?:[^'\\]|\\.|'')*)|"(?P<secret2>[^"]*))""",
    ),
    (
        Redaction.LITERAL,
        r"(?i)\b(?:user|role|link|to)\s+(?:if\s+not\s+exists\s+)?\S+\s+identified\s+by\s+"
        r"""(?:(?:password|values)\s+['"]|(?P<secret>[^\s;'"]+))""",
    ),
)

SPACE = r"(?:\s|\\[nrtf])"
"""White space, in a string or in its JSON."""
HINTS = "|".join(
    (
        r'://[^ /:"]*:[^ "]*@',
        rf'{_CLOUD}[^ /:"]*:|{_CONNECTION}|://[^ /:"]*:[^ /?@":,;=]{{8,}}/?\?',
        r"private key-----|oracle:(?:thin|oci8?):[^@]|https?://[\w-]{20,}@|\.eyJ|[?&]sig=",
        rf"identified{SPACE}|password{SPACE}+for|[?&]code=[\w%+/=-]{{16}}|url_?params",
        r"(?:conn|connect|exp|imp|sql) +(?:userid=)?\w+/|\.logon |connect +to +\w+ +user ",
        rf"(?-i:{_TOKEN_SHAPES})|{_SLACK_HOOK}",
    )
)


def secret_spans(pattern: Any, data: bytes) -> Iterator[Span]:
    groups = [index for name, index in pattern.groupindex.items() if name.startswith(b"secret")]
    for found in pattern.finditer(data):
        yield max(found.span(group) for group in groups or [0])


# host:1433;user=me@corp and host:8020/home/me@corp have a port, not a password.
_PORT = rb"(?:\d+|None|\$?\{+\w+\}+|\$\w+)"
_PORT_AND_MORE = re.compile(_PORT + rb"(?:/|[;?,][^=:]*[=:])")
_PORT_ALONE = re.compile(_PORT + rb"(?:[;,:)]|\Z)|(?i:<?port>?)\Z")
_READS_AS_NAME = re.compile(rb"[a-z_.-]+[\d_]*|[A-Z_.]+[\d_]*")
# file://C:/me@corp and hdfs://nn:/me@corp have a path. An S3 URL may have a key that starts so.
_BEFORE_PATH = re.compile(rf"(?i)\b(?!s3|s?ftp)(?:{FILE_SCHEMES}|sqlite)://[^:]*:\Z".encode())
# proxy://https://me@host is one URL inside another, and no password that starts with //.
_INNER_SCHEMES = f"https?|thrift|{FILE_SCHEMES}"
_INNER_SCHEME = re.compile(rf"(?i)://(?:{_INNER_SCHEMES}):\Z".encode())

# After the address of such a server comes the name of a database, which hardly ever has an @.
_SERVERS = (
    "(?:mysql|mariadb|postgres(?:ql)?|redshift|mssql|sqlserver|mongodb|rediss?|amqps?|clickhouse"
    r"|snowflake|db2|teradata|vertica|trino|presto|cassandra)(?:\+\w+)?"
)
_BEFORE_DATABASE = re.compile(rf"(?i)\b{_SERVERS}://[^:.]*:\Z".encode())
_UP_TO_SERVER = (
    rf"""(?i)\b{_SERVERS}://[^\s/:"\[]*:(?P<secret>[^\s"',;?&|]*)@[\w.-]+(?::\d|/|[\s"']|$)"""
)
_HOLDS_ADDRESS = re.compile(
    rf"(?i)@[\w.-]{{1,256}}:\d|(?:{_INNER_SCHEMES}|{_SERVERS})://|@[\w-]{{1,64}}\.".encode()
)
_NUMBER_AND_PATH = re.compile(rb"(\d+)/(?![^?;,]*+[?;,&][^=:]*+[=:])")
_HOST_AND_PORT = re.compile(rb"@(?:[a-zA-Z][\w.-]{0,256}|\d+\.\d+\.\d+\.\d+):\d{2,5}(?![\w:.-])")
_HOST_AND_MORE = re.compile(rb"@[\w.-]+(?::\d|/)")
_OF_FILES = re.compile(rf"(?i)\b(?!s?ftp)(?:{FILE_SCHEMES})://[^:]*:\Z".encode())
_AFTER_KEY_ID = re.compile(rb"s3[an]?://[A-Z0-9]{16,}:\Z")
_USUAL_PORTS = frozenset(
    b"21 22 80 81 389 443 445 446 636 873 990 1025 1433 3306 3307 5432 5433 5439 5671 5672 6379 "
    b"6432 8080 8123 8443 9000 9042 27017 50000".split()
)


class UrlPasswords:
    def __init__(self) -> None:
        self._password = compile_re2(URL_PASSWORD)
        self._up_to_server = compile_re2(_UP_TO_SERVER)
        self._without_host = [compile_re2(each) for each in PASSWORDS_WITHOUT_HOST]
        self._maybe_without_host = compile_re2(MAYBE_PASSWORD_WITHOUT_HOST)

    def like_urls(self, data: bytes) -> Iterator[Span]:
        """Passwords that look like the rest of a URL, as p@ss/word and abc://def do."""
        for start, end in secret_spans(self._up_to_server, data):
            password = data[start:end]
            is_path = _PORT_AND_MORE.match(password) or _HOLDS_ADDRESS.search(password)
            has_address = _HOST_AND_MORE.match(data, end)
            if not is_path and (b"://" in password or (b"@" in password and has_address)):
                yield start, end

    def before_host(self, data: bytes) -> Iterator[Span]:
        for start, end in secret_spans(self._password, data):
            is_image_digest = data.startswith(b"@sha256:", end)
            before = data[max(start - 256, 0) : start]
            is_path = data.startswith(b"/", start) and _BEFORE_PATH.search(before)
            is_url = data.startswith(b"//", start) and _INNER_SCHEME.search(before)
            if not (is_image_digest or is_path or is_url or _has_port(data, before, start, end)):
                yield start, end

    def without_host(self, data: bytes) -> Iterator[Span]:
        spans = [span for rule in self._without_host for span in secret_spans(rule, data)]
        maybe = secret_spans(self._maybe_without_host, data)
        spans += (span for span in maybe if not _READS_AS_NAME.fullmatch(data, *span))
        return (span for span in sorted(spans) if not _PORT_ALONE.match(data, *span))


def _has_port(data: bytes, before: bytes, start: int, end: int) -> bool:
    """Whether a:123/b@c is a host, a port and a path. In doubt it is, so that no name changes."""
    number = _NUMBER_AND_PATH.match(data, start, end)
    if not number:
        return _PORT_AND_MORE.match(data, start, end) is not None
    port = number[1]
    if port.startswith(b"0") or len(port) > 5 or int(port) > 65535:
        return False
    if _AFTER_KEY_ID.search(before):
        return False
    if port in _USUAL_PORTS or _OF_FILES.search(before):
        return True
    if _HOST_AND_PORT.match(data, end):
        return False
    is_dotted = b"." in before.rpartition(b"/")[2]
    return is_dotted or (int(port) >= 1024 and not _BEFORE_DATABASE.search(before))
