"""Which catalog a table or topic is in. The config comes first, then discovery, then the event."""

from msgspec import structs

from gateway.config.sections.rewrite import Rewrite
from gateway.events.identifiers import Identifier
from gateway.events.paths import STORES
from gateway.transform.rewrite.catalogs import Catalogs, Stored
from gateway.transform.rewrite.decision import TOPIC_RULES, Decision, Rule, resolved_if_object
from gateway.transform.rewrite.known import Known
from gateway.transform.rewrite.mentions import Mention
from gateway.transform.rewrite.placement import Placement
from gateway.transform.rewrite.servers import ServerName, servers
from gateway.transform.rewrite.sources import Sources
from gateway.transform.rewrite.stores import REST, TableInStore
from gateway.transform.rewrite.table_names import (
    JDBC,
    METASTORES,
    SESSION_CATALOG,
    TableName,
    read_iceberg_table,
    read_levels,
    read_metastore_table,
    read_table,
    without_quotes,
)

_UNITY = frozenset({"unitycatalog", "databricks"})
_WITHOUT_CASE = _UNITY | {"awsathena"}
_CATALOG_FIRST = _WITHOUT_CASE | {"trino", "s3tables"}
_NAMED_BY_THEMSELVES = _CATALOG_FIRST | JDBC | {"snowflake", "bigquery"}
_GLUE_IN_ATHENA = "awsdatacatalog"


class Tables:
    def __init__(self, rewrite: Rewrite, known: Known) -> None:
        self._rewrite = rewrite
        self._mappings = rewrite.catalog_mappings
        self._lower_mappings = {old.lower(): new for old, new in self._mappings.items()}
        self._session = self._mappings.get(SESSION_CATALOG, SESSION_CATALOG)
        self._sources = Sources(rewrite.sources)
        self._catalogs = Catalogs(known)
        self._placement = Placement(rewrite, self._sources, self._catalogs)

    def missing_session_catalog(self) -> str | None:
        return self._session if self._catalogs.lacks(self._session) else None

    def named(self, mention: Mention, link: Identifier | None = None) -> Decision:
        """For a dataset that is no path, or for a path's symlink to a database's table."""
        namespace, name = link or (mention.namespace, mention.name)
        server, hints = servers[namespace], mention.hints
        kind = server.kind
        alias = hints.catalog if hints.framework == "jdbc" else ""
        if kind in _CATALOG_FIRST and not alias:
            return self._catalog_in_name(mention, namespace, name)
        table = _read(server, name, mention, from_engine=mention.from_engine and not link)
        rule = Rule.JDBC_CATALOG if alias else _rule_of(kind)
        it = TableInStore(mention, namespace, name, table, rule)
        catalog = self._mappings.get(alias, alias) or (self._session if kind in METASTORES else "")
        # A topic with a dot in its name cannot be resolved, but its catalog can be told.
        if not table.problem or kind == "kafka":
            found = _first(
                self._by_mapping(catalog, it) if alias in self._mappings else None,
                self._by_source(it),
                self._by_discovery(it, hints.table_format or None, catalog),
            )
            if not found and (alias or (catalog and not table.database)):
                found = self._by_engine(catalog, it)
            if found:
                return found
        suggestion = None if table.problem else it.suggestion()
        if kind in METASTORES and not alias:
            name = without_quotes(server, name.lower())
        if catalog or kind in JDBC:  # as Gravitino's Spark plugin calls it
            guess = self._own(f"{catalog or self._session}.{name}")
            return self._placement.checked(
                Decision(guess, rule, False, suggestion, table.problem), it
            )
        other = namespace, name
        if self._rewrite.other_datasets != "keep":
            other = self._own(f"{it.place if kind == 'snowflake' else namespace}/{name}")
        return Decision(other, Rule.OTHER, False, suggestion, table.problem)

    def through_connector(self, mention: Mention, link: Identifier | None) -> Decision | None:
        """Gravitino itself gave the job this catalog, so no mapping or entry says otherwise.

        But it may be another Gravitino, with a metalake of the same name.
        """
        hints, own = mention.hints, (mention.namespace, mention.name)
        table = self._read_iceberg_link(mention, link) if link else None
        if hints.framework == "jdbc":
            link, table = own, read_table(servers[own[0]], own[1], from_engine=True)
        if link is None or table is None or table.problem:
            return None
        if hints.metalake != self._rewrite.metalake:
            problem = f"the job reached it through another metalake, {hints.metalake!r}"
            identifier = hints.metalake, f"{hints.catalog}.{table.schema}.{table.table}"
            return Decision(identifier, Rule.CONNECTOR, False, problem=problem)
        it = TableInStore(mention, *link, table, Rule.CONNECTOR)
        found = self._placement.checked(self._object(hints.catalog, it), it)
        if found.candidate and (by_hand := self._by_source(it, exact=True)):
            candidate = structs.replace(found.candidate, refused=by_hand)
            is_elsewhere = candidate.is_elsewhere
            return by_hand if is_elsewhere else structs.replace(found, candidate=candidate)
        return found

    def by_source_alone(self, mention: Mention) -> Decision:
        """For a bare word, which may be a store or another metalake and so otherwise stays."""
        word, name = mention.namespace, mention.name
        server = servers[word]
        table = _read(server, name, mention, from_engine=mention.from_engine)
        if table.problem:
            return Decision((word, name), Rule.IN_A_METALAKE, False, problem=table.problem)
        it = TableInStore(mention, word, name, table, _rule_of(server.kind))
        is_store = server.kind in _NAMED_BY_THEMSELVES or it.rule is not Rule.OTHER
        found = self._by_source(it, any_glob=is_store)
        return found or Decision((word, name), Rule.IN_A_METALAKE, False, it.suggestion())

    def linked(
        self, mention: Mention, link: Identifier, stored: tuple[Stored, str] | None
    ) -> Decision:
        """For a path with a TABLE symlink. With an empty name, it is left to be named as a path."""
        (namespace, name), hints, rule = link, mention.hints, Rule.TABLE_SYMLINK
        server = servers[namespace]
        # Hive's catalog facet names the metastore's own catalog, "default", not Spark's.
        alias = "" if hints.framework == "hive" else hints.catalog
        is_session = alias in ("", SESSION_CATALOG)
        is_iceberg = hints.table_format == "iceberg" or server.kind in REST
        if is_iceberg and server.kind not in _UNITY:
            table = self._read_iceberg_link(mention, link)
        else:
            table = read_metastore_table(server, name)
        # Only Unity has a level above the schema, and Databricks gives a path for its namespace.
        if table.database and (server.kind in _UNITY or server.kind in STORES or not server.kind):
            return self._catalog_in_name(mention, namespace, name, is_unity=True)
        if server.kind in _NAMED_BY_THEMSELVES - _UNITY and is_session:
            named = self.named(mention, link)
            return named if named.resolved else structs.replace(named, identifier=("", ""))
        it = TableInStore(mention, namespace, name, table, rule)
        # An Iceberg table is seldom in the session catalog, and a wrong guess merges two tables.
        catalog = self._mappings.get(alias, alias) or ("" if is_iceberg else self._session)
        if not table.problem:
            listed = self._by_discovery(
                it, "iceberg" if is_iceberg else hints.table_format, catalog
            )
            is_mapped = not is_session and alias in self._mappings and not table.database
            found = _first(
                self._by_mapping(catalog, it) if is_mapped else None,
                self._by_source(it, exact=not (is_session or self._catalogs.lacks(catalog))),
                self._by_location(it, stored, listed, by_hand=is_session),
                listed,
            )
            if not found and catalog and not table.database:
                found = _first(self._by_engine(catalog, it), self._by_source(it))
            if found:
                return found
        suggestion = None if table.problem else it.suggestion()
        own = self._own(f"{catalog}.{without_quotes(server, name)}" if catalog else "")
        guess = Decision(own, rule, False, suggestion, table.problem)
        return self._placement.checked(guess, it) if catalog else guess

    def _read_iceberg_link(self, mention: Mention, link: Identifier) -> TableName:
        directory = mention.name.rstrip("/").rpartition("/")[2]
        separator = self._rewrite.schema_separator
        return read_iceberg_table(servers[link[0]], link[1], directory, separator)

    def _catalog_in_name(
        self, mention: Mention, namespace: str, name: str, *, is_unity: bool = False
    ) -> Decision:
        server, rule = servers[namespace], Rule.CATALOG_IN_NAME
        kind = "unitycatalog" if is_unity else server.kind
        if (levels := mention.hints.levels) and all(levels):
            table = read_levels(server, levels, self._rewrite.schema_separator)
        else:
            table = read_table(ServerName(kind, server.addresses), name, from_engine=False)
        alias = table.database
        if table.problem or not alias:
            first, dot, rest = name.partition(".")
            problem = table.problem or "its name does not start with a catalog"
            own = self._own(self._mappings.get(first, first) + dot + rest)
            it = TableInStore(mention, namespace, name, TableName(problem=problem), rule, is_unity)
            return self._placement.checked(Decision(own, rule, False, problem=problem), it)
        mapped = self._mappings.get(alias)
        if kind in _WITHOUT_CASE:
            table = TableName(table.schema.lower(), table.table.lower(), alias := alias.lower())
            mapped = mapped or self._lower_mappings.get(alias)
        it = TableInStore(mention, namespace, name, table, rule, is_unity)
        if mapped:
            return self._by_mapping(mapped, it)
        in_glue = self._by_discovery(it, None, alias) if alias == _GLUE_IN_ATHENA else None
        return _first(self._by_source(it), in_glue) or self._by_engine(alias, it)

    def _by_source(
        self, it: TableInStore, *, exact: bool = False, any_glob: bool = True
    ) -> Decision | None:
        """`exact` asks for an entry that says more than an engine's name for a catalog does."""
        refused = None
        for match in self._sources.matching(it):
            source = match.source
            if (exact and not match.names_catalog) or (source.namespace[0] == "*" and not any_glob):
                continue
            # An entry for a whole engine would put all of its catalogs into one.
            if it.rule is Rule.CATALOG_IN_NAME and not match.names_database:
                continue
            if source.case == "keep":
                found = self._object(source.catalog, it)
            else:
                fold = str.lower if source.case == "lower" else str.upper
                own = self._own(f"{source.catalog}.{fold(f'{it.table.schema}.{it.table.table}')}")
                found = resolved_if_object(own, it.rule)
            found = self._placement.checked(found, it, match)
            if not _is_elsewhere(found):
                return found
            refused = refused or found
        return refused

    def _by_discovery(
        self, it: TableInStore, table_format: str | None, alias: str
    ) -> Decision | None:
        named = "" if alias == self._session else alias
        found = self._catalogs.holding(it, table_format, named, self._session)
        if len(found) == 1:
            rule = Rule.DISCOVERED_TOPIC if it.rule is Rule.TOPIC else it.rule
            named_there = structs.replace(self._object(found[0].name, it), rule=rule)
            return self._placement.certain(named_there, it)
        # With several to choose from, the engine's catalog is known to be none of them.
        return self._placement.checked(self._guess(alias, it), it) if found and alias else None

    def _by_location(
        self,
        it: TableInStore,
        stored: tuple[Stored, str] | None,
        listed: Decision | None,
        *,
        by_hand: bool,
    ) -> Decision | None:
        if stored is None or stored[0].is_fileset:
            return None
        place, below = stored
        if place.rule is Rule.LOCATION and not (by_hand or listed):
            return None
        own = f"{it.table.schema}.{it.table.table}".lower()
        names = [each for each in place.names if each.partition(".")[2].lower() == own]
        # Under another name it is the same table only at the very path, and only if the catalog
        # of the path does not know it by that name: there it is a second table, or a renamed one.
        if not names and not below:
            catalog = listed.identifier[1].partition(".")[0] if listed else None
            by_config = place.rule is Rule.LOCATION
            names = [n for n in place.names if by_config or n.partition(".")[0] != catalog]
        if len(names) != 1:
            return None
        return self._placement.certain(resolved_if_object(self._own(names[0]), place.rule), it)

    def _by_engine(self, catalog: str, it: TableInStore) -> Decision:
        """Take the engine's name for a catalog to be Gravitino's, as the Spark plugin does."""
        name = self._guess if self._catalogs.lacks(catalog) else self._object
        return self._placement.checked(name(catalog, it), it)

    def _by_mapping(self, catalog: str, it: TableInStore) -> Decision:
        """Only an entry for this very store says more."""
        by_source = self._by_source(it, exact=True)
        return by_source or self._placement.checked(self._object(catalog, it), it)

    def _guess(self, catalog: str, it: TableInStore) -> Decision:
        own = self._own(f"{catalog}.{it.table.schema}.{it.table.table}")
        return Decision(own, it.rule, False, it.suggestion())

    def _object(self, catalog: str, it: TableInStore) -> Decision:
        table, rule = it.table, it.rule
        spelled: tuple[str, str] | None = table.schema, table.table
        if listed := self._catalogs.named(catalog):
            catalog = listed.name
            # Topics that differ in letter case are different topics.
            spelled = spelled if rule in TOPIC_RULES else listed.spell(table)
        own = self._own(".".join((catalog, *(spelled or (table.schema, table.table)))))
        problem = table.problem
        if spelled is None:
            problem = f"{catalog} lists several names that differ from this one only in letter case"
        elif "." in catalog or "/" in catalog:
            problem = f"map the catalog {catalog!r} to Gravitino's in rewrite.catalog_mappings"
        return Decision(own, rule, not problem, problem=problem)

    def _own(self, name: str) -> Identifier:
        return self._rewrite.metalake, name


def _read(server: ServerName, name: str, mention: Mention, *, from_engine: bool) -> TableName:
    if mention.hints.levels and server.kind not in ("kafka", *METASTORES):
        return read_levels(server, mention.hints.levels)
    return read_table(server, name, from_engine=from_engine)


def _is_elsewhere(decision: Decision) -> bool:
    return decision.candidate is not None and decision.candidate.is_elsewhere


def _first(*decisions: Decision | None) -> Decision | None:
    """Return the first whose catalog is not known to be elsewhere, or else the first."""
    found = [each for each in decisions if each]
    return min(found, key=_is_elsewhere, default=None)


def _rule_of(kind: str) -> Rule:
    if kind in METASTORES:
        return Rule.METASTORE
    return Rule.JDBC if kind in JDBC else Rule.TOPIC if kind == "kafka" else Rule.OTHER
