"""The password in a URL, told from a port and a path that has an @ in it."""

import re
from collections.abc import Iterator

from gateway.config.sections.ingest import compile_re2
from gateway.ingest import secret_rules as rules
from gateway.ingest.secret_lookalikes import FILE_SCHEMES
from gateway.ingest.secret_sql import Span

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
        self._password = compile_re2(rules.URL_PASSWORD)
        self._up_to_server = compile_re2(_UP_TO_SERVER)
        self._without_host = [compile_re2(each) for each in rules.PASSWORDS_WITHOUT_HOST]
        self._maybe_without_host = compile_re2(rules.MAYBE_PASSWORD_WITHOUT_HOST)

    def like_urls(self, data: bytes) -> Iterator[Span]:
        """Passwords that look like the rest of a URL, as p@ss/word and abc://def do."""
        for start, end in rules.secret_spans(self._up_to_server, data):
            password = data[start:end]
            is_path = _PORT_AND_MORE.match(password) or _HOLDS_ADDRESS.search(password)
            has_address = _HOST_AND_MORE.match(data, end)
            if not is_path and (b"://" in password or (b"@" in password and has_address)):
                yield start, end

    def before_host(self, data: bytes) -> Iterator[Span]:
        for start, end in rules.secret_spans(self._password, data):
            is_image_digest = data.startswith(b"@sha256:", end)
            before = data[max(start - 256, 0) : start]
            is_path = data.startswith(b"/", start) and _BEFORE_PATH.search(before)
            is_url = data.startswith(b"//", start) and _INNER_SCHEME.search(before)
            if not (is_image_digest or is_path or is_url or _has_port(data, before, start, end)):
                yield start, end

    def without_host(self, data: bytes) -> Iterator[Span]:
        spans = [span for rule in self._without_host for span in rules.secret_spans(rule, data)]
        maybe = rules.secret_spans(self._maybe_without_host, data)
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
