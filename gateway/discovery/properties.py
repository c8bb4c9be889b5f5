"""What is kept of a catalog's properties. They can hold passwords, so only known shapes pass."""

import re

from gateway.discovery.api import CatalogAnswer
from gateway.events.paths import without_credentials
from gateway.transform.rewrite.known import KnownCatalog

_ADDRESS_KEYS = ("metastore.uris", "jdbc-url", "bootstrap.servers", "uri")
_SCHEME = re.compile(r"[A-Za-z][\w+.:-]*://")
_SERVER = re.compile(
    rf"(?P<scheme>{_SCHEME.pattern})?"
    r"(?P<host>(?:[\w.-]+|\[[0-9A-Fa-f:.]+\])(?::\d+)?)(?P<path>/[\w./~%$-]*)?"
)
# MySQL's (host=h,port=1,password=p) and address=(host=h)(port=1)(password=p).
_HOST_AND_PORT = re.compile(r"[(,]\s*host=([\w.-]+)(?:[,)(\s]+port=(\d+))?")


def describe(listed: CatalogAnswer) -> KnownCatalog:
    """Return the catalog without its schemas."""
    properties = {key: value.strip() for key, value in (listed.properties or {}).items() if value}
    backend = properties.get("catalog-backend", "").lower()
    address = next((properties[key] for key in _ADDRESS_KEYS if key in properties), "")
    return KnownCatalog(
        name=listed.name,
        type=listed.type.lower(),
        provider=(listed.provider or "").lower(),
        backend=backend,
        addresses=() if backend == "jdbc" else addresses_in(address),
        database=properties.get("jdbc-database", ""),
        warehouse=without_credentials(properties.get("warehouse", "")),
        region=properties.get("aws-region", ""),
        account=properties.get("aws-glue-catalog-id", ""),
    )


def is_in_use(listed: CatalogAnswer) -> bool:
    return (listed.properties or {}).get("in-use") != "false"


def addresses_in(text: str) -> tuple[str, ...]:
    """Split a URL or a list of servers into one address for each host."""
    text = re.split(r"[?;#]", text, maxsplit=1)[0]
    scheme = found[0] if (found := _SCHEME.match(text)) else ""
    if "(" in text and (pairs := _HOST_AND_PORT.findall(text)):
        return tuple(scheme + ":".join(filter(None, pair)) for pair in pairs)
    # A password may hold any character, so nothing before the last @ is trusted.
    hosts = text.removeprefix(scheme).rpartition("@")[2].split(",")
    servers = [server for host in hosts if (server := _SERVER.fullmatch(host.strip()))]
    return tuple(
        (each["scheme"] or scheme) + each["host"] + (each["path"] or servers[-1]["path"] or "")
        for each in servers
    )
