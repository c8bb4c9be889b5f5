"""The outcome of the rules for one dataset."""

import json
import re
from enum import StrEnum
from typing import Literal

from msgspec import Struct

from gateway.events.identifiers import Identifier, is_object_name

_NO_LETTER = re.compile(r"[\W_]")


class Rule(StrEnum):
    """The rows of the table in docs/dataset-names.md, in the order in which they are tried."""

    IN_A_METALAKE = "R1 already in a metalake"
    CONNECTOR = "R1 reached through the Gravitino Spark connector"
    GVFS = "R2 GVFS path"
    SWITCHED_OFF = "R3 use_gravitino_identifier is false"
    BOOKKEEPING = "a table's bookkeeping, which is left out"
    TABLE_SYMLINK = "R4 table symlink"
    JDBC_CATALOG = "R5 JDBC catalog facet"
    CATALOG_IN_NAME = "R6 name starts with its catalog"
    METASTORE = "R7 metastore table"
    JDBC = "R8 JDBC table"
    LOCATION = "R9 path in rewrite.locations"
    DISCOVERED = "R9 path in a discovered fileset"
    DISCOVERED_TABLE = "R9 path in a discovered table"
    LEARNED = "R9 path that an earlier event called a table"
    PATH = "R9 plain path"
    TOPIC = "R10 topic in rewrite.sources"
    DISCOVERED_TOPIC = "R10 topic of a discovered catalog"
    OTHER = "R10 other dataset"


TOPIC_RULES = frozenset({Rule.TOPIC, Rule.DISCOVERED_TOPIC})


class Suggestion(Struct, frozen=True, gc=False, omit_defaults=True):
    """The entry that would resolve a dataset. Datasets that one entry resolves have equal ones."""

    kind: Literal["source", "location"]
    namespace: str = ""
    """For `sources`: the server, in the one spelling that matches all of its others."""
    name_prefix: str = ""
    """For `sources`: the database, where a catalog holds only one of a server's."""
    storage_layer: str = ""
    case: str = ""
    prefix: str = ""
    """For `locations`: the path."""
    is_for_own_block: bool = False
    """The target has a `rewrite` of its own, so the entry belongs there."""

    @property
    def matchers(self) -> dict[str, str]:
        """The keys of the entry, but for the name that it gives."""
        keys = "namespace", "name_prefix", "storage_layer", "case", "prefix"
        return {key: value for key in keys if (value := getattr(self, key))}

    def entry(self, name: str) -> str:
        keys = [f"{key}: {json.dumps(v, ensure_ascii=False)}" for key, v in self.matchers.items()]
        return f"{{{', '.join(keys)}, {'catalog' if self.kind == 'source' else 'table'}: {name}}}"

    def hint(self) -> str:
        if self.kind == "location":
            entry = self.entry("CATALOG.SCHEMA.NAME")
            return f"add {entry} to rewrite.locations, with fileset: for a fileset"
        return f"add {self.entry('CATALOG')} to rewrite.sources"


class Store(Struct, frozen=True, gc=False):
    """What tells a table from its namesakes. What is empty is not known, or does not matter."""

    addresses: tuple[str, ...] = ()
    """Empty where an entry or Gravitino says that its catalog is on this server."""
    engine: str = ""
    """Set where the addresses are those of an engine such as Trino."""
    database: str = ""
    schema: str = ""
    location: str = ""
    is_outside: bool = False
    """It is a database's table under the session catalog's name, and surely not in that catalog."""


class Decision(Struct, frozen=True, gc=False):
    identifier: Identifier
    rule: Rule
    resolved: bool = True
    """The name is exactly catalog.schema.object in the metalake, and that is no guess."""
    suggestion: Suggestion | None = None
    problem: str | None = None
    """Why a dataset is unresolved and what helps, where the suggestion alone does not say it."""
    fileset_location: str | None = None
    """For a fileset, the GVFS path of what was read or written."""
    is_part: bool = False
    """It is a path below the table or fileset whose name it gets."""
    candidate: "Candidate | None" = None
    """Set for a table or topic that has, or would have, a catalog's name."""

    @property
    def hint(self) -> str | None:
        return self.problem or (self.suggestion.hint() if self.suggestion else None)


class Candidate(Struct, frozen=True, gc=False):
    """A table that would get a name which a table of another store may have."""

    subject: str
    """Under which its namesakes are remembered."""
    store: Store
    place: str
    """Its server and database, for people to read."""
    entry: Suggestion
    granted: Decision
    refused: Decision | None
    """None where an entry or Gravitino settles that the name is its own."""
    is_elsewhere: bool = False
    """An entry or Gravitino says that the catalog is in another store."""

    @property
    def name(self) -> str:
        return self.granted.identifier[1]


def refusal_hint(reason: str, entry: Suggestion, alias_of: str | None) -> str:
    """`alias_of` is the catalog, if the table's server may be its server under another name."""
    if alias_of is None:
        return f"{reason}; {entry.hint()}"
    return (
        f"{reason}; if this is another catalog, {entry.hint()}; if it is the same server under "
        f"another host name, add that entry with catalog: {alias_of}"
    )


def subject_of(name: str) -> str:
    """Return what is left of a name whatever the config does to its catalog, case and separator."""
    return _NO_LETTER.sub("", "".join(name.split(".")[1:][-2:]).casefold())[:200]


def resolved_if_object(identifier: Identifier, rule: Rule) -> Decision:
    """For a name that the config or discovery gives whole."""
    problem = None if is_object_name(identifier[1]) else "a part of its name has a dot or a slash"
    return Decision(identifier, rule, not problem, problem=problem)
