"""What was discovered, on disk, so that names stay the same through a restart in an outage."""

import hashlib
import os
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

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


class IndexFile:
    def __init__(self, directory: Path, url: str, metalake: str, globs: Sequence[str]) -> None:
        # Two servers may each have a metalake of one name, and two targets may differ in globs.
        self._stem = f"filesets-{_digest(url.rstrip('/'), metalake)}"
        suffix = f"-{_digest(*sorted(globs))}" if globs else ""
        self._path = directory / f"{self._stem}{suffix}.json"
        self._metalake = metalake

    def read(self) -> Index:
        """An index that cannot be used counts as empty; the next refresh replaces it."""
        path = self._path
        try:
            if path.exists():
                return self._decode(path.read_bytes())
            # What was read with other globs is a better start than nothing.
            others = path.parent.glob(f"{self._stem}*.json")
            path = max(others, key=lambda each: each.stat().st_mtime, default=path)
            return structs.replace(self._decode(path.read_bytes()), read_at=None)
        except FileNotFoundError:
            pass
        except (OSError, ValueError) as error:
            structlog.get_logger().warning(
                "ignoring the stored discovery index", path=str(path), problem=str(error)
            )
        return Index()

    def write(self, index: Index) -> None:
        """Replace the file in one step, so that a crash leaves the old index or the new."""
        self._path.parent.mkdir(0o750, parents=True, exist_ok=True)
        descriptor, name = tempfile.mkstemp(".draft", self._path.stem, self._path.parent)
        draft = Path(name)
        try:
            with os.fdopen(descriptor, "wb") as file:
                file.write(msgspec.json.encode(_Format2(_VERSION, self._metalake, index)))
                file.flush()
                os.fsync(descriptor)
            draft.replace(self._path)
        finally:
            draft.unlink(missing_ok=True)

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
