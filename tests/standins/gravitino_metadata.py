"""A loopback stand-in for the part of Gravitino's API that lists and loads what it governs."""

import asyncio
import inspect

from aiohttp import web

from tests.support.backend import Backend

MEDIA_TYPE = "application/vnd.gravitino.v1+json"
_TYPES = {"fileset": "fileset", "kafka": "messaging", "model": "model"}
_COLLECTIONS = {"relational": "tables", "fileset": "filesets", "messaging": "topics"}
_PRIVILEGES = {"tables": "SELECT_TABLE", "filesets": "READ_FILESET", "topics": "CONSUME_TOPIC"}
_PAIMON = "lakehouse-paimon"
_WITH_VIEWS = {"hive", "lakehouse-iceberg", _PAIMON}


class MetadataApi(Backend):
    """`catalogs` maps a name to its provider and properties.

    `objects` maps catalog.schema.name to a table's location, to a fileset's locations by name, or
    to None. `fault` gets the path.
    """

    def __init__(self, catalogs=None, objects=None, token=None, prefix=""):
        super().__init__()
        self.catalogs, self.objects = catalogs or {}, objects or {}
        self.token, self.prefix = token, prefix
        self.views, self.disabled = set(), set()
        self.privileges = None
        """With authorization on, those that the user has on the metalake. Views need none."""
        self.configs_status = 200
        """What a proxy in front answers for /configs."""
        self.down = set()
        """The catalogs whose metastore cannot be reached."""
        self.by_spark = {}
        """The `location` of each table that Spark made in a metastore. `objects` has its path."""
        self.loaded = []
        """The tables that were loaded, which the real server imports."""
        self.most_at_once = self._at_once = 0

    def add_routes(self, app):
        path = f"{self.prefix}/api/metalakes/{{metalake}}/catalogs"
        for step in ("", "/{catalog}/schemas", "/{schema}/{collection}", "/{name}"):
            path += step
            app.router.add_get(path, self.answer)
        app.router.add_get(f"{self.prefix}/configs", self._configs)

    async def _configs(self, request):
        if self.configs_status != 200:
            return web.Response(status=self.configs_status)
        return web.json_response({"gravitino.authorization.enable": self.privileges is not None})

    def _visible(self, names, privilege):
        return names if self.privileges is None or privilege in self.privileges else []

    async def answer(self, request):
        self.requests.append(request.headers)
        self._at_once += 1
        self.most_at_once = max(self.most_at_once, self._at_once)
        try:
            await asyncio.sleep(0)
            fault = self.fault(request.path) if self.fault else None
            fault = await fault if inspect.isawaitable(fault) else fault
        finally:
            self._at_once -= 1
        if fault is not None:
            return web.Response(status=fault) if isinstance(fault, int) else fault
        if MEDIA_TYPE not in request.headers.get("Accept", ""):
            return web.Response(status=406)
        if request.headers.get("Authorization") != (self.token and f"Bearer {self.token}"):
            return _error(401, 1011, "UnauthorizedException")
        metalake, *steps = request.match_info.values()
        if metalake != "lake":
            return _error(404, 1003, "NoSuchMetalakeException")
        if not steps:
            return self._catalogs(request.query.get("details") == "true")
        if steps[0] in self.disabled:
            return _error(409, 1009, "CatalogNotInUseException")
        if steps[0] in self.down:
            return _error(500, 1002, "RuntimeException")
        if len(steps) == 1:
            return self._schemas(steps[0], request.query.get("parentSchema", ""))
        return self._objects(*steps)

    def _catalogs(self, details):
        names = self._visible(self.catalogs, "USE_CATALOG")
        if not details:
            return _listing([], names)
        return _ok(catalogs=[self._catalog(name) for name in sorted(names)])

    def _catalog(self, name):
        provider, properties = self.catalogs[name]
        in_use = "false" if name in self.disabled else "true"
        return {
            "name": name,
            "type": _TYPES.get(provider, "relational"),
            "provider": provider,
            "properties": {**properties, "in-use": in_use},
        }

    def _schemas(self, catalog, parent):
        above = parent.split(":") if parent else []
        full = {name.split(".")[1] for name in self.objects if name.startswith(f"{catalog}.")}
        nested = [levels for each in full if (levels := each.split(":"))[: len(above)] == above]
        below = {":".join(levels[: len(above) + 1]) for levels in nested if levels != above}
        return _listing([catalog], self._visible(below, "USE_SCHEMA"))

    def _objects(self, catalog, schema, collection, name=None):
        described, prefix = self._catalog(catalog), f"{catalog}.{schema}."
        is_views = collection == "views" and described["provider"] in _WITH_VIEWS
        if not is_views and collection != _COLLECTIONS.get(described["type"]):
            return _error(405, 1006, "UnsupportedOperationException")
        if name is None:
            known = self.views if is_views else self._visible(self.objects, _PRIVILEGES[collection])
            names = [each.removeprefix(prefix) for each in known if each.startswith(prefix)]
            return _listing([catalog, schema], names)
        if prefix + name not in self.objects:
            return _error(404, 1003, "NoSuchEntityException")
        place = self.objects[prefix + name]
        if collection == "filesets":
            default = {"storageLocation": place["unknown"]} if "unknown" in place else {}
            return _ok(fileset={"name": name, "storageLocations": place, **default})
        self.loaded.append(prefix + name)
        if prefix + name in self.by_spark:
            properties = {"location": self.by_spark[prefix + name], "serde.parameter.path": place}
        else:
            properties = {"path" if described["provider"] == _PAIMON else "location": place}
        return _ok(table={"name": name, "properties": {k: v for k, v in properties.items() if v}})


def _ok(**content):
    return web.json_response({"code": 0, **content}, content_type=MEDIA_TYPE)


def _listing(scope, names):
    return _ok(identifiers=[{"namespace": ["lake", *scope], "name": n} for n in sorted(names)])


def _error(status, code, kind):
    return web.json_response({"code": code, "type": kind, "message": kind}, status=status)
