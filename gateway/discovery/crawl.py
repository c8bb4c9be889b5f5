"""One reading of a metalake. Gravitino cannot look an object up by its address or path."""

import asyncio
from bisect import bisect_right
from collections import deque
from collections.abc import Awaitable, Callable, Collection, Container, Iterable
from functools import partial
from typing import TypeVar

from msgspec import structs

from gateway.discovery.api import CrawlFailed, MetalakeApi, ReadFailed, is_placeholder
from gateway.discovery.properties import describe, is_in_use
from gateway.events.paths import without_credentials
from gateway.transform.rewrite.known import Known, KnownCatalog, Locations, Schemas

CONNECTIONS = 4

_COLLECTIONS = {"relational": "tables", "messaging": "topics", "fileset": "filesets"}
_PRIVILEGES = {
    "catalogs": "USE_CATALOG",
    "schemas": "USE_SCHEMA",
    "tables": "SELECT_TABLE",
    "topics": "CONSUME_TOPIC",
    "filesets": "READ_FILESET",
}
_WITH_VIEWS = frozenset({"hive", "lakehouse-iceberg", "lakehouse-paimon"})
# Older servers lack the route, and some backends of these providers have no views.
_NO_VIEWS = frozenset({404, 405, 406})

_Item = TypeVar("_Item")
_Answer = TypeVar("_Answer")
_Place = tuple[KnownCatalog, str, str, str]
"""Catalog, schema, collection and name."""


class Rotation:
    """Which tables one refresh loads. Each costs Gravitino a metastore request and a write."""

    def __init__(self, reloads: int, last_reloaded: str = "") -> None:
        self.last_reloaded = last_reloaded
        self._reloads = reloads
        self._failed: dict[str, None] = {}
        """The one that failed longest ago comes first."""

    def choose(self, listed: Collection[str], located: Container[str]) -> list[str]:
        """Return all new tables, then a share of those known, then of those that failed.

        The failed come last, since one that always times out ends the reading of its catalog.
        """
        self._failed = {name: None for name in self._failed if name in listed}
        others = sorted(name for name in listed if name not in self._failed)
        new = [name for name in others if name not in located]
        old = [name for name in others if name in located]
        start = bisect_right(old, self.last_reloaded)
        due = (old[start:] + old[:start])[: self._reloads]
        if due:
            self.last_reloaded = due[-1]
        return [*new, *due, *list(self._failed)[: self._reloads]]

    def note(self, name: str, *, failed: bool) -> None:
        self._failed.pop(name, None)
        if failed:
            self._failed[name] = None


class Crawl:
    """Starts from what was known and changes only what it has read, so it may stop anywhere."""

    def __init__(
        self, api: MetalakeApi, last: Known, is_wanted: Callable[[str], bool], rotation: Rotation
    ) -> None:
        """`is_wanted` tells whether a table's location is."""
        self.problems: list[str] = []
        self.doubts: list[str] = []
        """Where a missing privilege may have emptied the lists. That is no failure to read."""
        self._api = api
        self._last = last
        self._is_wanted = is_wanted
        self._rotation = rotation
        self._catalogs: dict[str, KnownCatalog] | None = None
        self._schemas: dict[str, Schemas] = {}
        self._down: set[str] = set()
        self._with_objects: set[str] = set()
        """Views do not count: Gravitino 1.3.0 lists them to every user."""
        self._has_all_lists = False
        self._listed: dict[str, dict[str, _Place]] = {"tables": {}, "filesets": {}}
        self._locations = {
            "tables": dict(last.table_locations),
            "filesets": dict(last.fileset_locations),
        }

    async def read_lists(self) -> None:
        """Raises `CrawlFailed`, or the client's `NoAnswer`. So do the other readings."""
        try:
            listed = await self._api.catalogs()
        except ReadFailed as error:
            raise CrawlFailed(str(error)) from None
        self._catalogs = catalogs = {each.name: describe(each) for each in listed}
        for each in self._last.catalogs:
            if each.schemas is not None:
                self._schemas[each.name] = dict(each.schemas)
        in_use = [catalogs[each.name] for each in listed if is_in_use(each)]
        readable = [each for each in in_use if each.type in _COLLECTIONS]
        schemas: list[tuple[KnownCatalog, str]] = []

        async def list_schemas(catalog: KnownCatalog) -> None:
            schemas.extend([(catalog, name) for name in await self._list_schemas(catalog)])

        await _in_parallel(list_schemas, readable)
        await _in_parallel(lambda each: self._list_objects(*each), schemas)
        self._has_all_lists = not self.problems
        doubts = self._doubts_about(readable) if listed else [_doubt("the metalake", "catalogs")]
        if self._has_all_lists and doubts and await self._api.may_hide():
            self.doubts = doubts

    async def read_filesets(self) -> None:
        await _in_parallel(self._load, self._listed["filesets"].values())

    async def read_locations(self) -> None:
        await self.read_filesets()
        tables = self._listed["tables"]
        chosen = self._rotation.choose(tables, self._locations["tables"])
        await _in_parallel(self._load, (tables[name] for name in chosen))

    @property
    def is_whole(self) -> bool:
        """Whether every list was read, and every wanted location now or by an earlier crawl."""
        return self._has_all_lists and all(
            listed.keys() <= self._locations[collection].keys()
            for collection, listed in self._listed.items()
        )

    def known(self) -> Known:
        """Return what is known so far."""
        if self._catalogs is None:
            return self._last
        catalogs = tuple(
            structs.replace(self._catalogs[name], schemas=self._copy_of_schemas(name))
            for name in sorted(self._catalogs)
        )
        exists = _existence(catalogs)
        tables, filesets = (
            {name: places for name, places in self._locations[each].items() if exists(name)}
            for each in ("tables", "filesets")
        )
        return Known(catalogs, True, tables, filesets)

    def _doubts_about(self, catalogs: Iterable[KnownCatalog]) -> list[str]:
        return [
            _doubt(
                f"the catalog {each.name}",
                _COLLECTIONS[each.type] if self._schemas.get(each.name) else "schemas",
            )
            for each in catalogs
            if each.name not in self._with_objects
        ]

    def _copy_of_schemas(self, catalog: str) -> Schemas | None:
        return dict(self._schemas[catalog]) if catalog in self._schemas else None

    async def _list_schemas(self, catalog: KnownCatalog) -> list[str]:
        names = partial(self._api.names, catalog.name, "schemas")
        top = await self._top_schemas(catalog.name)
        if top is None:
            return []
        found, kept = dict.fromkeys(top), []
        before = self._schemas.get(catalog.name, {})
        nests = catalog.provider == "lakehouse-iceberg" and catalog.backend != "hive"
        parents = list(found) if nests else []
        while parents:
            parent = parents.pop()
            children = await self._ask(catalog.name, partial(names, parentSchema=parent))
            if children is None:
                kept += [name for name in before if name.startswith(parent)]
            # A server from before nested schemas ignores the parameter, and lists the top again.
            parents += [name for name in children or () if name not in found]
            found.update(dict.fromkeys(children or ()))
        self._schemas[catalog.name] = {name: before.get(name) for name in (*found, *kept)}
        return list(found)

    async def _top_schemas(self, catalog: str) -> list[str] | None:
        """A catalog that cannot list them counts as down."""
        try:
            return await self._api.names(catalog, "schemas")
        except ReadFailed as error:
            self.problems.append(str(error))
            self._down.add(catalog)
            return None

    async def _list_objects(self, catalog: KnownCatalog, schema: str) -> None:
        collection, schemas = _COLLECTIONS[catalog.type], self._schemas[catalog.name]
        names = partial(self._api.names, catalog.name, "schemas", schema)
        objects = await self._ask(catalog.name, partial(names, collection))
        if objects is None:
            return
        if objects:
            self._with_objects.add(catalog.name)
        views: Iterable[str] | None = ()
        if catalog.provider in _WITH_VIEWS:
            views = await self._ask(catalog.name, partial(self._views, catalog.name, schema))
        others = schemas[schema] or () if views is None else views
        schemas[schema] = tuple(sorted({*objects, *others}))
        # A database's tables have no location, so loading them would only import them.
        if collection == "topics" or catalog.provider.startswith("jdbc-"):
            return
        for name in objects:
            full_name = f"{catalog.name}.{schema}.{name}"
            if collection == "filesets" or self._is_wanted(full_name):
                self._listed[collection][full_name] = catalog, schema, collection, name

    async def _views(self, catalog: str, schema: str) -> list[str]:
        try:
            return await self._api.names(catalog, "schemas", schema, "views")
        except ReadFailed as error:
            if error.status in _NO_VIEWS:
                return []
            raise

    async def _load(self, place: _Place) -> None:
        catalog, schema, collection, name = place
        if catalog.name in self._down:
            return
        full_name = f"{catalog.name}.{schema}.{name}"
        load = partial(
            self._api.locations, catalog.provider, catalog.name, schema, collection, name
        )
        found = await self._ask(catalog.name, load)
        if collection == "tables":
            self._rotation.note(full_name, failed=found is None)
        if found is not None:
            self._locations[collection][full_name] = tuple(sorted(map(without_credentials, found)))

    async def _ask(self, catalog: str, request: Callable[[], Awaitable[_Answer]]) -> _Answer | None:
        if catalog in self._down:
            return None
        try:
            return await request()
        except ReadFailed as error:
            self.problems.append(str(error))
            if error.is_about_the_catalog:
                self._down.add(catalog)
            elif error.may_be_about_the_catalog and catalog not in self._down:
                # Counting failures would take a row of broken tables for an outage.
                await self._top_schemas(catalog)
            return None


def worth_keeping(locations: Locations, is_wanted: Callable[[str], bool]) -> Locations:
    """Sift stored locations. A wanted table that is left out counts as new, so it is loaded first.

    An earlier release stored Spark's placeholders, and no location for Paimon's tables.
    """
    return {
        name: places
        for name, places in locations.items()
        if is_wanted(name) and places and not any(map(is_placeholder, places))
    }


def _doubt(place: str, collection: str) -> str:
    return (
        f"{place} lists no {collection}: it has none, "
        f"or the user of rewrite.discover.auth lacks {_PRIVILEGES[collection]}"
    )


def _existence(catalogs: Iterable[KnownCatalog]) -> Callable[[str], bool]:
    """Return a test of whether a full name is listed, or lies where nothing could be listed."""
    listed: set[str] = set()
    unlisted: list[str] = []
    for catalog in catalogs:
        if catalog.schemas is None:
            unlisted.append(f"{catalog.name}.")
        for schema, names in (catalog.schemas or {}).items():
            prefix = f"{catalog.name}.{schema}."
            if names is None:
                unlisted.append(prefix)
            listed.update(prefix + name for name in names or ())
    prefixes = tuple(unlisted)
    return lambda name: name in listed or name.startswith(prefixes)


async def _in_parallel(work: Callable[[_Item], Awaitable[None]], items: Iterable[_Item]) -> None:
    waiting = deque(items)

    async def work_through() -> None:
        while waiting:
            await work(waiting.popleft())

    # Not a TaskGroup: before Python 3.13, a worker's failure hides the caller's cancellation.
    workers = [asyncio.create_task(work_through()) for _ in range(CONNECTIONS)]
    try:
        done, _ = await asyncio.wait(workers, return_when=asyncio.FIRST_EXCEPTION)
    finally:
        for worker in workers:
            worker.cancel()
        await asyncio.gather(*workers, return_exceptions=True)
    for worker in done:
        worker.result()
