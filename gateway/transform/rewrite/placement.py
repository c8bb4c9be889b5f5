"""Whether a catalog is where the event says that the table is.

An engine's name for a catalog, a mapping and an entry for several servers or databases do not tell.
Where nothing else does, the table is a candidate for the name, and `owners` decides.
"""

from collections import defaultdict

from msgspec.structs import replace

from gateway.config.sections.rewrite import Rewrite
from gateway.events.paths import is_within, normal_uri
from gateway.transform.rewrite.catalogs import Catalogs, object_name
from gateway.transform.rewrite.decision import (
    Candidate,
    Decision,
    Rule,
    Store,
    refusal_hint,
    subject_of,
)
from gateway.transform.rewrite.servers import servers
from gateway.transform.rewrite.sources import SourceMatch, Sources
from gateway.transform.rewrite.stores import TableInStore


class Placement:
    def __init__(self, rewrite: Rewrite, sources: Sources, catalogs: Catalogs) -> None:
        self._sources = sources
        self._catalogs = catalogs
        self._paths: dict[str, list[str]] = defaultdict(list)
        for each in rewrite.locations:
            self._paths[object_name(each, rewrite)].append(each.prefix)

    def checked(
        self, wanted: Decision, found: TableInStore, match: SourceMatch | None = None
    ) -> Decision:
        """Return the decision with its candidate. `match` is the entry that gave the name."""
        if match and match.names_server and match.names_database:
            return self.certain(wanted, found)
        metalake, name = wanted.identifier
        catalog, store = name.partition(".")[0], found.store
        here, against = self._sources.places(catalog, found)
        listed = self._catalogs.named(catalog)
        is_there = listed.is_at(found) if listed else None
        is_vouched = bool(here or (match and match.names_server))
        elsewhere, may_be_alias = None, not (listed and listed.has_other_database(found))
        if listed and is_there is False and not (is_vouched and may_be_alias):
            elsewhere = f"Gravitino has the catalog {catalog} at {listed.place}"
        # Gravitino gave the connector's job its catalog, so no entry says otherwise.
        elif against and not is_there and found.rule is not Rule.CONNECTOR:
            server, database = servers[against[0].namespace], against[0].name_prefix.rstrip(".")
            may_be_alias = set(server.addresses).isdisjoint(store.addresses)
            place = "/".join(filter(None, (server.addresses[0], server.database or database)))
            elsewhere = f"rewrite.sources has the catalog {catalog} at {place}"
        elif is_vouched or is_there:
            store = replace(store, addresses=())
        elif store.location and (paths := self._paths_of(name)):
            if any(is_within(store.location, each) for each in paths):
                store = replace(store, addresses=())
            else:
                elsewhere = f"{name} lies at {paths[0]}"
        if found.rule is Rule.JDBC and not (match or wanted.resolved):
            store = replace(store, is_outside=True)
        apart = metalake, found.name_with_store()
        if found.table.problem:
            refused = Decision(apart, wanted.rule, False, problem=found.table.problem)
        else:
            entry = found.suggestion()
            alias_of = catalog if may_be_alias and not store.is_outside else None
            problem = elsewhere and refusal_hint(elsewhere, entry, alias_of)
            refused = Decision(apart, wanted.rule, False, entry, problem)
        candidate = _candidate(wanted, found, store, refused, bool(elsewhere))
        return replace(refused if elsewhere else wanted, candidate=candidate)

    def certain(self, decision: Decision, found: TableInStore) -> Decision:
        store = Store(location=found.store.location)
        return replace(decision, candidate=_candidate(decision, found, store, None, False))

    def _paths_of(self, name: str) -> list[str]:
        discovered = map(normal_uri, self._catalogs.table_locations.get(name, ()))
        return [*self._paths.get(name, ()), *filter(None, discovered)]


def _candidate(
    wanted: Decision,
    found: TableInStore,
    store: Store,
    refused: Decision | None,
    is_elsewhere: bool,
) -> Candidate:
    place = "/".join(filter(None, (found.place, found.table.database)))
    subject = subject_of(wanted.identifier[1])
    return Candidate(subject, store, place, found.suggestion(), wanted, refused, is_elsewhere)
