"""From a dataset's OpenLineage identifier to the platform and name in its URN.

DataHub's endpoint takes a namespace without `://` as the platform and the name as it is. So an
event can ask for any URN's platform and name by using them as the identifier.
"""

import re
from collections import Counter
from collections.abc import Callable

from msgspec import Struct

from gateway.config.datahub import DataHubTarget, Platform
from gateway.config.rewrite import Rewrite
from gateway.config.shaping import compile_regex
from gateway.events.facets import facets_of
from gateway.events.identifiers import Changes, Dataset, Identifier, rename_datasets
from gateway.events.memo import Memo
from gateway.events.model import Event
from gateway.targets.datahub.columns import lineage_by_column
from gateway.targets.datahub.urns import legal_dataset
from gateway.targets.java import is_uri
from gateway.targets.reasons import Edit
from gateway.targets.spec import count, identifier_of

_STORES = {
    **dict.fromkeys(("s3", "s3a", "s3n"), "s3"),
    **dict.fromkeys(("gs", "gcs"), "gcs"),
    **dict.fromkeys(("abfs", "abfss", "wasb", "wasbs"), "abs"),
    "dbfs": "dbfs",
    "file": "file",
}
_PLATFORMS = {"awsathena": "athena", "sqlserver": "mssql"}
_ROOTED_PATHS = ("hdfs", "viewfs", "webhdfs")
_GRAVITINO_NAME = re.compile(r"([^.:/]+)(\.|://|:|/)(.*)", re.S)


class _Name(Struct, frozen=True, gc=False):
    wanted: Identifier
    """The platform and name that the URN is to have."""
    as_sent: bool
    """Whether the endpoint comes to the same from the identifier as it is."""


_Links = tuple[dict[Identifier, _Name], dict[int, _Name]]
"""The linked tables, by their paths' platform and name, and by their datasets' `id`."""


class DatasetNames:
    def __init__(self, target: DataHubTarget, rewrite: Rewrite | None) -> None:
        self._metalake = rewrite.metalake if rewrite else None
        self._env = target.dataset_env
        self._instance = target.common_dataset_platform_instance
        self._platforms = {
            catalog: Platform(platform=entry) if isinstance(entry, str) else entry
            for catalog, entry in target.platforms.items()
        }
        pattern = target.file_partition_regexp_pattern
        self._partition = compile_regex(f"(?:{pattern})$") if pattern else None
        self._names: Memo[Identifier, _Name] = Memo(self._name)

    def spell_out(self, event: Event, own: list[Dataset]) -> None:
        """Give every dataset and reference its URN's platform and name."""
        self._rename(event, *self._follow_links(own, Counter()), always=True)

    def steer(self, event: Event, own: list[Dataset], edits: Counter[str]) -> None:
        """Rename only the datasets that the endpoint would misname, drop or fail on."""
        tables, linked = self._follow_links(own, edits)
        if tables or not all(self._names[each].as_sent for each in _read_by_datahub(own)):
            changes = self._rename(event, tables, linked, always=False)
            count(edits, Edit.DATASET_NAME_ADAPTED, changes.renamed or changes.references)

    def _follow_links(self, own: list[Dataset], edits: Counter[str]) -> _Links:
        """Find the tables that datasets are linked to, and remove links that would mislead."""
        tables, linked = {}, {}
        for dataset in own:
            if (link := _table_link(dataset)) is None:
                continue
            if dataset["namespace"] == self._metalake:
                _remove_table_links(dataset, edits)
                continue
            path, table = self._names[identifier_of(dataset)], self._names[link]
            as_sent = path.as_sent and table.as_sent
            tables[path.wanted] = linked[id(dataset)] = _Name(table.wanted, as_sent)
            if not as_sent:
                _remove_table_links(dataset, edits)
        return tables, linked

    def _rename(
        self,
        event: Event,
        tables: dict[Identifier, _Name],
        linked: dict[int, _Name],
        *,
        always: bool,
    ) -> Changes:
        """As in DataHub, a path that one dataset links to a table is that table throughout."""

        def rename_reference(namespace: str, name: str) -> Identifier:
            path = self._names[namespace, name]
            table = tables.get(path.wanted, path)
            stays = path.as_sent and table.as_sent and not always
            return (namespace, name) if stays else table.wanted

        def rename_own(dataset: Dataset) -> Identifier:
            identifier = identifier_of(dataset)
            name = linked.get(id(dataset)) or self._names[identifier]
            # DataHub learns of a link only once it has passed that dataset, so say it outright.
            if id(dataset) not in linked and name.wanted in tables:
                return tables[name.wanted].wanted
            return identifier if name.as_sent and not always else name.wanted

        return rename_datasets(event, rename_reference, rename_own)

    def _name(self, identifier: Identifier) -> _Name:
        namespace, name = identifier
        if namespace == self._metalake:
            platform, name, instance = self._name_in_metalake(namespace, name)
        else:
            platform, name = _converted(namespace, name, self._without_partition)
            instance = self._instance
        wanted = legal_dataset(platform, f"{instance}.{name}" if instance else name, self._env)
        parses = "://" not in namespace or _is_absolute(_joined(*identifier))
        return _Name(wanted, parses and wanted == _converted(*identifier, lambda path: path))

    def _name_in_metalake(self, metalake: str, name: str) -> tuple[str, str, str | None]:
        """Return the platform, the name and the platform instance."""
        if (parts := _GRAVITINO_NAME.fullmatch(name)) is None:
            return metalake, name, self._instance
        head, separator, rest = parts.groups()
        if (entry := self._platforms.get(head)) is None:
            is_path = separator != "." and head in _STORES
            return metalake, self._without_partition(name) if is_path else name, self._instance
        if separator == ".":
            # Gravitino files every topic under the schema `default`; Kafka has no schemas.
            name = rest.removeprefix("default.") if entry.platform == "kafka" else rest
            name = f"{entry.database}.{name}" if entry.database else name
        elif separator == "://":
            authority, slash, path = rest.partition("/")
            path = slash + path if head in _ROOTED_PATHS else path
            name = _converted(f"{head}://{authority}", path, self._without_partition)[1]
        else:
            name = _converted(head, rest, self._without_partition)[1]
        return entry.platform, name, entry.platform_instance or self._instance

    def _without_partition(self, path: str) -> str:
        if self._partition is None:
            return path
        trimmed: str = self._partition.sub("", path).removesuffix("/")
        # A pattern that swallows the whole path would merge every dataset into one.
        return trimmed if trimmed and ("://" in trimmed) == ("://" in path) else path


def _read_by_datahub(own: list[Dataset]) -> set[Identifier]:
    found = set(map(identifier_of, own))
    for dataset in own:
        for column in lineage_by_column(dataset).values():
            found.update(map(identifier_of, column["inputFields"]))
    return found


def _converted(namespace: str, name: str, trim: Callable[[str], str]) -> Identifier:
    """Return the platform and name by the endpoint's rules, had it no trouble with characters."""
    if "://" not in namespace:
        return namespace, trim(name) if namespace in _STORES else name
    scheme = namespace.partition(":")[0]
    if scheme not in _STORES:
        return _PLATFORMS.get(scheme, scheme), name
    uri = _joined(namespace, name).rstrip("/")
    if uri.count("://") != 1:
        return "hdfs", uri
    path = trim(uri).partition("://")[2]
    return _STORES[scheme], path if scheme == "file" else path.removeprefix("/")


def _joined(namespace: str, name: str) -> str:
    return namespace + ("" if namespace.endswith("/") or name.startswith("/") else "/") + name


def _is_absolute(uri: str) -> bool:
    return is_uri(uri) and re.match(r"[A-Za-z][A-Za-z0-9+.-]*:", uri) is not None


def _table_link(dataset: Dataset) -> Identifier | None:
    """Return the platform and name that the last TABLE symlink gives a dataset in DataHub."""
    if (symlinks := facets_of(dataset).get("symlinks")) is None:
        return None
    for link in reversed(symlinks["identifiers"]):
        if link["type"] == "TABLE":
            is_glue = link["namespace"].startswith(("aws:glue:", "arn:aws:glue:"))
            name = link["name"]
            if name.startswith("table/"):
                name = name.removeprefix("table/").replace("/", ".")
            return "glue" if is_glue else "hive", name
    return None


def _remove_table_links(dataset: Dataset, edits: Counter[str]) -> None:
    symlinks = dataset["facets"]["symlinks"]
    if others := [link for link in symlinks["identifiers"] if link["type"] != "TABLE"]:
        dataset["facets"]["symlinks"] = {**symlinks, "identifiers": others}
    else:
        del dataset["facets"]["symlinks"]
    edits[Edit.SYMLINK_REMOVED] += 1
