"""What was discovered, stored, so that names stay the same through a restart in an outage."""

import hashlib
import os
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

import msgspec
import structlog
from msgspec import Struct, structs
from yarl import URL

from gateway.discovery.summary import IndexSummary
from gateway.events.paths import normal_uri
from gateway.transform.rewrite.known import NOTHING_KNOWN, Known, Locations

_VERSION = 2


class Index(Struct, frozen=True):
    known: Known = NOTHING_KNOWN
    read_at: float | None = None
    """When a refresh last ran to its end. None until one has left nothing unknown."""
    problems: tuple[str, ...] = ()
    """The first few of the last refresh."""
    problem_count: int = 0
    last_reloaded: str = ""
    """The table that the rotation has reached."""


class _Versioned(Struct):
    version: int


class _Format1(_Versioned):
    metalake: str
    filesets: Locations


class _Format2(_Versioned):
    metalake: str
    index: Index


class IndexStore(Protocol):
    """Its calls block, and raise `OSError`."""

    def names(self) -> list[str]:
        """Return the one written last at the end."""

    def read(self, name: str) -> bytes: ...

    def write(self, name: str, content: bytes) -> None:
        """Replace it in one step, so that a crash leaves the old index or the new."""


class IndexDirectory:
    def __init__(self, directory: Path) -> None:
        self._directory = directory

    def names(self) -> list[str]:
        files = self._directory.glob("filesets-*.json")
        return [each.name for each in sorted(files, key=lambda each: each.stat().st_mtime)]

    def read(self, name: str) -> bytes:
        return (self._directory / name).read_bytes()

    def write(self, name: str, content: bytes) -> None:
        self._directory.mkdir(0o750, parents=True, exist_ok=True)
        descriptor, draft_name = tempfile.mkstemp(".draft", Path(name).stem, self._directory)
        draft = Path(draft_name)
        try:
            with os.fdopen(descriptor, "wb") as file:
                file.write(content)
                file.flush()
                os.fsync(descriptor)
            draft.replace(self._directory / name)
        finally:
            draft.unlink(missing_ok=True)


class IndexFile:
    def __init__(self, store: IndexStore, url: str, metalake: str, globs: Sequence[str]) -> None:
        # Two servers may each have a metalake of one name, and two targets may differ in globs.
        self._stem = f"filesets-{_digest(url.rstrip('/'), metalake)}"
        suffix = f"-{_digest(*sorted(globs))}" if globs else ""
        self._name = f"{self._stem}{suffix}.json"
        self._store = store
        self._metalake = metalake

    def read(self) -> Index:
        """An index that cannot be used counts as empty; the next refresh replaces it."""
        name = self._name
        try:
            stored = [each for each in self._store.names() if each.startswith(self._stem)]
            if name in stored:
                return self._decode(self._store.read(name))
            if stored:  # what was read with other globs is a better start than nothing
                name = stored[-1]
                return structs.replace(self._decode(self._store.read(name)), read_at=None)
        except (OSError, ValueError) as error:
            structlog.get_logger().warning(
                "ignoring the stored discovery index", name=name, problem=str(error)
            )
        return Index()

    def write(self, index: Index) -> None:
        self._store.write(
            self._name, msgspec.json.encode(_Format2(_VERSION, self._metalake, index))
        )

    def _decode(self, content: bytes) -> Index:
        version = msgspec.json.decode(content, type=_Versioned).version
        if version == 1:
            old = msgspec.json.decode(content, type=_Format1)
            stored = _Format2(version, old.metalake, Index(Known(fileset_locations=old.filesets)))
        elif version == _VERSION:
            stored = msgspec.json.decode(content, type=_Format2)
        else:
            raise ValueError(f"it has format {version}, and this release reads up to {_VERSION}")
        if stored.metalake != self._metalake:
            raise ValueError(f"it is of the metalake {stored.metalake}")
        return stored.index


def _digest(*parts: str) -> str:
    return hashlib.sha256(" ".join(parts).encode()).hexdigest()[:16]


def summarize(metalake: str, url: str, index: Index, *, holding: bool = False) -> IndexSummary:
    known = index.known

    def objects(kind: str) -> int:
        schemas = [each.schemas or {} for each in known.catalogs if each.type == kind]
        return sum(len(names or ()) for each in schemas for names in each.values())

    fileset_uris = {normal_uri(uri) for each in known.fileset_locations.values() for uri in each}
    return IndexSummary(
        metalake=metalake,
        url=str(URL(url).with_user(None).with_query(None)),
        age_seconds=index.read_at and max(0.0, time.time() - index.read_at),
        catalogs=len(known.catalogs),
        schemas=sum(len(each.schemas or ()) for each in known.catalogs),
        tables=objects("relational"),
        topics=objects("messaging"),
        filesets=max(objects("fileset"), len(known.fileset_locations)),
        table_locations=sum(map(len, known.table_locations.values())),
        fileset_locations=len(fileset_uris - {None}),
        problems=index.problems,
        problem_count=index.problem_count,
        holding=holding,
    )
