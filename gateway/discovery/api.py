"""The requests that discovery makes of Gravitino, and what their failures mean."""

from typing import Any, TypeVar
from urllib.parse import quote

import msgspec
from msgspec import Struct, field
from yarl import URL

from gateway.clients.client import Client
from gateway.clients.failures import TimedOut
from gateway.clients.transport import Reply

_HEADERS = {"Accept": "application/vnd.gravitino.v1+json"}
_MAX_REPLY_BYTES = 32 * 1024 * 1024
# These are about the server or our credentials, so asking on would only add to its load.
_UNAVAILABLE = frozenset({401, 429, 503})
# Releases after 1.3.0 answer 502 when they cannot reach the metastore or database of a catalog.
_BACKEND_DOWN = frozenset({502, 504})

_Shape = TypeVar("_Shape")


class CrawlFailed(Exception):
    """Gravitino should not be asked anything more for now."""


class ReadFailed(Exception):
    """One list or object could not be read."""

    def __init__(self, problem: str, status: int | None) -> None:
        super().__init__(problem)
        self.status = status

    @property
    def is_about_the_catalog(self) -> bool:
        return self.status is None or self.status in _BACKEND_DOWN

    @property
    def may_be_about_the_catalog(self) -> bool:
        """Gravitino 1.3.0 answers alike for one broken table and for a backend that is down."""
        return self.status == 500


class CatalogAnswer(Struct):
    name: str
    type: str
    provider: str | None = None
    properties: dict[str, str | None] | None = None


class _Catalogs(Struct):
    catalogs: list[CatalogAnswer]


class _Named(Struct):
    name: str


class _Listing(Struct):
    identifiers: list[_Named]


class _Fileset(Struct, rename="camel"):
    storage_location: str | None = None
    storage_locations: dict[str, str] | None = None


class _LoadedFileset(Struct):
    fileset: _Fileset


class _TableProperties(Struct):
    location: str | None = None
    path: str | None = None
    serde_path: str | None = field(default=None, name="serde.parameter.path")


class _Table(Struct):
    properties: _TableProperties | None = None


class _LoadedTable(Struct):
    table: _Table


class _Configs(Struct):
    authorizes: bool = field(name="gravitino.authorization.enable")


class _Error(Struct):
    type: str


class MetalakeApi:
    """Each call raises `ReadFailed`, `CrawlFailed` or the client's `NoAnswer`."""

    def __init__(self, client: Client, url: str, metalake: str) -> None:
        self._client = client
        self._server = URL(url)
        prefix = self._server.raw_path.rstrip("/").removesuffix("/api")
        self._catalogs_path = f"{prefix}/api/metalakes/{quote(metalake, safe='')}/catalogs"
        self._configs_path = f"{prefix}/configs"

    async def may_hide(self) -> bool:
        """Whether lists may be filtered by privilege: yes, unless the server says otherwise."""
        try:
            return (await self._get_path(_Configs, self._configs_path, {})).authorizes
        except (ReadFailed, CrawlFailed):  # a proxy may pass on nothing but /api
            return True

    async def catalogs(self) -> list[CatalogAnswer]:
        return (await self._get(_Catalogs, (), details="true")).catalogs

    async def names(self, *steps: str, **query: str) -> list[str]:
        return [each.name for each in (await self._get(_Listing, steps, **query)).identifiers]

    async def locations(
        self, provider: str, catalog: str, schema: str, collection: str, name: str
    ) -> set[str]:
        steps = catalog, "schemas", schema, collection, name
        if collection == "filesets":
            fileset = (await self._get(_LoadedFileset, steps)).fileset
            found = [fileset.storage_location, *(fileset.storage_locations or {}).values()]
        else:
            properties = (await self._get(_LoadedTable, steps)).table.properties
            found = [_location(provider, properties)] if properties else []
        return set(filter(None, found))

    async def _get(self, shape: type[_Shape], steps: tuple[str, ...], **query: Any) -> _Shape:
        path = "/".join([self._catalogs_path, *(quote(step, safe="") for step in steps)])
        return await self._get_path(shape, path, query)

    async def _get_path(self, shape: type[_Shape], path: str, query: dict[str, Any]) -> _Shape:
        url = self._server.with_path(path, encoded=True).with_query({**self._server.query, **query})
        try:
            reply = await self._client.request(
                "GET", url, headers=_HEADERS, max_bytes=_MAX_REPLY_BYTES
            )
        except TimedOut as error:
            raise ReadFailed(f"GET {path}: {error}", None) from None
        if reply.status == 200:
            try:
                return msgspec.json.decode(reply.body, type=shape)
            except (ValueError, RecursionError) as error:
                problem = f"GET {path} is not answered as Gravitino would: {error}"
        else:
            is_top = path == self._catalogs_path
            said = self._client.excerpt(reply.body) if is_top else _exception_in(reply)
            problem = f"GET {path}: {reply.status} {said}".rstrip()
        if reply.status in _UNAVAILABLE:
            raise CrawlFailed(problem)
        raise ReadFailed(problem, reply.status)


def is_placeholder(location: str) -> bool:
    """Spark makes such a location up for an external table in a format that Hive cannot read."""
    return location.rstrip("/").endswith("-__PLACEHOLDER__")


def _location(provider: str, properties: _TableProperties) -> str | None:
    if provider == "lakehouse-paimon":
        return properties.path
    # Only Spark keeps the serde's path up to date, so a true `location` goes first.
    places = properties.location, properties.serde_path
    return next((each for each in places if each and not is_placeholder(each)), None)


def _exception_in(reply: Reply) -> str:
    """Only its type: a driver's message can quote the catalog's URL, with the password in it."""
    try:
        return msgspec.json.decode(reply.body, type=_Error).type[:100]
    except (ValueError, RecursionError):
        return ""
