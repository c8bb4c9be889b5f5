"""The tables and filesets behind paths: those in `rewrite.locations`, and the discovered ones."""

from collections import defaultdict

from msgspec import Struct

from gateway.config.sections.rewrite import Rewrite
from gateway.events.paths import normal_uri
from gateway.transform.rewrite.decision import Rule
from gateway.transform.rewrite.known import Known
from gateway.transform.rewrite.prefixes import PrefixTree


class Stored(Struct, frozen=True, gc=False):
    names: tuple[str, ...]
    """More than one where Gravitino has several objects at one location."""
    rule: Rule
    is_fileset: bool


def index_locations(rewrite: Rewrite, known: Known) -> PrefixTree[Stored]:
    """At one path the config wins over a discovered table, and that over a discovered fileset."""
    tree: PrefixTree[Stored] = PrefixTree()
    for discovered, rule in (
        (known.fileset_locations, Rule.DISCOVERED),
        (known.table_locations, Rule.DISCOVERED_TABLE),
    ):
        by_uri: dict[str, set[str]] = defaultdict(set)
        for name, locations in discovered.items():
            for uri in filter(None, map(normal_uri, locations)):
                by_uri[uri].add(name)
        for uri, names in by_uri.items():
            tree.put(uri, Stored(tuple(sorted(names)), rule, rule is Rule.DISCOVERED))
    for each in rewrite.locations:
        catalog, *schemas, last = (each.fileset or each.table or "").split(".")
        name = f"{catalog}.{rewrite.schema_separator.join(schemas)}.{last}"
        tree.put(each.prefix, Stored((name,), Rule.LOCATION, bool(each.fileset)))
    return tree
