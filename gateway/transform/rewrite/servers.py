"""One spelling for each database server, metastore or cluster of brokers, whoever reported it."""

import re

from msgspec import Struct

from gateway.events.names import Memo
from gateway.events.paths import STORES, normal_uri, scheme_of

_ALIASES = {
    "postgresql": "postgres",
    "mariadb": "mysql",
    "mssql": "sqlserver",
    "thrift": "hive",
    "unity-catalog": "unitycatalog",
    **dict.fromkeys(("plaintext", "ssl", "sasl_plaintext", "sasl_ssl"), "kafka"),
}
_PORTS = {
    "cassandra": "9042",
    "clickhouse": "8123",
    "db2": "50000",
    "doris": "9030",
    "hive": "9083",
    "kafka": "9092",
    "mongodb": "27017",
    "mysql": "3306",
    "oceanbase": "2881",
    "oracle": "1521",
    "postgres": "5432",
    "redshift": "5439",
    "sqlserver": "1433",
    "starrocks": "9030",
    "teradata": "1025",
    "vertica": "5433",
}
_WEB_PORTS = {"http": "80", "https": "443"}
# Any other store's path is part of its address, as is the instance of a SQL Server.
_DATABASE_IN_PATH = _PORTS.keys() - {"kafka", "sqlserver"}

_AWS_SERVICE = re.compile(r"(?:arn:)?(aws[a-z-]*:(glue|s3tables):.*?)/?", re.I | re.S)
_URL = re.compile(r"(\w[\w+.-]*)(?::[a-z]+)?://([^/]*)(.*)", re.I | re.S)
_PARAMETERS = re.compile(r";|\?(?=[\w.]+=)")
_DATABASE_PARAMETER = re.compile(r"[?&;/,](?:database|databasename|dbname|db)=([^&;,]+)", re.I)
_HOST = re.compile(r"(\[[^\]]*\]|[^:]*)(?::(.*))?", re.S)
_HOST_AND_PORT = re.compile(r"(?:\[[^\]]*\]|[\w.*?-]+):(\d+)")
_ORACLE = re.compile(r"oracle:(?:(?:thin|oci8?):[^@]*)?@(?://)?([^:/(]+(?::\d+)?)(?:[:/](.*))?")
_DESCRIPTOR_FIELD = re.compile(r"\(\s*(address|host|port|service_name|sid)\s*=\s*([^()\s]*)", re.I)


class ServerName(Struct, frozen=True, gc=False):
    kind: str
    """The store: a scheme under its usual name, a bare word, or the service of an ARN."""
    addresses: tuple[str, ...]
    """One for each host, sorted, with no user, database or parameter. Never empty."""
    database: str = ""
    """The one that the namespace's path or parameters name."""


def _read(namespace: str) -> ServerName:
    if service := _AWS_SERVICE.fullmatch(namespace):
        return ServerName(service[2].lower(), (f"arn:{service[1]}",))
    if scheme_of(namespace) in STORES or namespace.startswith("/"):
        return ServerName(scheme_of(namespace), (normal_uri(namespace) or namespace,))
    text = namespace[5:] if scheme_of(namespace) == "jdbc" else namespace
    if (scheme_of(text) == "oracle" or text.startswith("(")) and (oracle := _oracle(text)):
        return oracle
    url, *_ = _PARAMETERS.split(text, maxsplit=1)
    parameter = _DATABASE_PARAMETER.search(text)
    if found := _URL.fullmatch(url):
        kind, hosts, path = _kind(found[1]), found[2], found[3].rstrip("/")
        if kind == "kafka":
            # Each broker of a list may have a scheme of its own.
            hosts, path = re.sub(r"\b\w+://", "", hosts + path), ""
        database = parameter[1] if parameter else ""
        if kind in _DATABASE_IN_PATH:
            database, path = database or ("" if "=" in path else path[1:]), ""
        return ServerName(kind, _addresses(kind, hosts.rpartition("@")[2], path), database)
    if _are_brokers(url):
        return ServerName("kafka", _addresses("kafka", url))
    kind = _kind(scheme_of(url))
    return ServerName(kind, (url if ":" in url or kind not in _PORTS else kind,))


servers: Memo[str, ServerName] = Memo(_read)
"""By namespace. A glob may stand for one: its wildcards stay where they are."""


def _kind(scheme: str) -> str:
    return _ALIASES.get(scheme.lower(), scheme.lower())


def _addresses(kind: str, hosts: str, path: str = "") -> tuple[str, ...]:
    return tuple(sorted({f"{kind}://{_host(kind, each)}{path}" for each in hosts.split(",")}))


def _host(kind: str, text: str) -> str:
    found = _HOST.fullmatch(text.strip().lower())
    host, port = (found[1], found[2]) if found else (text, None)
    if kind == "snowflake":
        return host.removesuffix(".snowflakecomputing.com")
    # Airflow writes None for a connection without a port.
    if not port or port in ("none", _WEB_PORTS.get(kind)):
        port = None if host.endswith("*") else _PORTS.get(kind)
    return f"{host}:{port}" if port else host


def _are_brokers(text: str) -> bool:
    """Only Kafka's clients report hosts without a scheme, but the port may say otherwise."""
    hosts = [_HOST_AND_PORT.fullmatch(each.strip()) for each in text.split(",")]
    return all(each and (each[1] == "9092" or each[1] not in _PORTS.values()) for each in hosts)


def _oracle(text: str) -> ServerName | None:
    if short := _ORACLE.fullmatch(_PARAMETERS.split(text, maxsplit=1)[0]):
        return ServerName("oracle", _addresses("oracle", short[1]), short[2] or "")
    addresses: list[dict[str, str]] = [{}]
    service = ""
    for key, value in _DESCRIPTOR_FIELD.findall(text):
        if key.lower() == "address":
            addresses.append({})
        elif key.lower() in ("host", "port"):
            addresses[-1][key.lower()] = value
        else:
            service = value
    hosts = [f"{each['host']}:{each.get('port', '')}" for each in addresses if "host" in each]
    return ServerName("oracle", _addresses("oracle", ",".join(hosts)), service) if hosts else None
