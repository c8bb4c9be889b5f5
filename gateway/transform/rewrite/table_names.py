"""Which part of a name is the database, the schema and the table, store by store.

A name is split as SQL writes it: at its dots, but not at those inside quotes.
"""

import re

from msgspec import Struct

from gateway.events.identifiers import ICEBERG_VERSION
from gateway.transform.rewrite.servers import ServerName

_MAY_BE_SQL = re.compile(r"""["`\[(\s]""")
_QUOTE = re.compile(r"""["`\[\]]""")
# No table's name is this long. The tokenizer takes a microsecond or two per character, and a hint
# is copied into every reference to its dataset.
LONGEST_NAME = 1024

SESSION_CATALOG = "spark_catalog"
METASTORES = frozenset({"hive", "spark", "glue"})
JDBC = frozenset(
    {"postgres", "mysql", "sqlserver", "oracle", "db2", "teradata", "derby"}
    | {"crate", "oceanbase", "clickhouse", "redshift"}
)
# Here a database is what Gravitino calls a schema, and a catalog is the whole server.
_TWO_LEVELS = frozenset(
    {"mysql", "doris", "starrocks", "oceanbase", "clickhouse", "teradata", "crate"}
    | {"cassandra", "mongodb"}
)
# Spark and Flink put the URL's database before the table as the job wrote it. In Oracle and Db2
# the schema that a job leaves out is its user's, which no event tells.
_DEFAULT_SCHEMAS = {"postgres": "public", "redshift": "public", "sqlserver": "dbo"}
_DATABASE_FIRST = _DEFAULT_SCHEMAS.keys() | {"oracle", "db2"}
_QUOTES_FIX_CASE = frozenset({"postgres", "oracle", "db2", "snowflake"})

_QUERY = "its name is a query, or other SQL that names no single table"
_NO_SCHEMA = "its name does not say which schema the table is in; have the job spell that out"
_NOT_THREE_PARTS = (
    "a dot or a slash inside a name cannot be written as catalog.schema.object; "
    "a rule in the target's rename.dataset_names can give it another name"
)


class SqlName(Struct, frozen=True, gc=False):
    parts: tuple[str, ...]
    quoted: tuple[str, ...] = ()
    """Those of the parts that stood in quotes, brackets or back-quotes."""


def split_name(name: str, *, verbatim: bool = False) -> SqlName | None:
    """Return None for a query, or for other SQL that is more than a name.

    A `verbatim` name is what the job sent to its database, so a space outside quotes starts an
    alias or a join. Other producers drop the quotes around a name with spaces.
    """
    if not _MAY_BE_SQL.search(name):
        return SqlName(tuple(name.split(".")))
    spans = _quoted_spans(name) if len(name) <= LONGEST_NAME else None
    if spans is None:
        return None
    # Blanking what is quoted leaves only the dots that separate.
    blanked = name
    for start, (end, _) in spans.items():
        blanked = blanked[:start] + '"' * (end - start) + blanked[end:]
    parts, quoted, position = [], [], 0
    for piece in blanked.split("."):
        part = piece.strip()
        start = position + piece.index(part)
        position += len(piece) + 1
        if start in spans and spans[start][0] == start + len(part):
            quoted.append(part := spans[start][1])
        elif _QUOTE.search(part) or (verbatim and _MAY_BE_SQL.search(part)):
            return None
        parts.append(part)
    return SqlName(tuple(parts), tuple(quoted))


def _quoted_spans(name: str) -> dict[int, tuple[int, str]] | None:
    """Return the end and the content of each quoted part by its start; None for a query."""
    # The import takes longer than the rest of a short command, and few names need it.
    from sqlglot import TokenType, tokenize
    from sqlglot.errors import TokenError

    try:
        # SQLite takes every style of quoting, and a namespace need not say what its dialect is.
        tokens = tokenize(name, "sqlite")
    except TokenError:
        return None
    kinds = {each.token_type for each in tokens}
    if TokenType.SELECT in kinds and kinds & {TokenType.FROM, TokenType.L_PAREN}:
        return None
    quoted = (each for each in tokens if each.token_type is TokenType.IDENTIFIER)
    return {each.start: (each.end + 1, each.text) for each in quoted}


class TableName(Struct, frozen=True, gc=False):
    schema: str = ""
    table: str = ""
    database: str = ""
    """What stands above the schema, if the store has such a level and the event tells it."""
    exact: tuple[str, ...] = ()
    """The parts whose letter case is certain."""
    problem: str | None = None
    """Why no catalog can make this the name of an object."""


def read_table(server: ServerName, name: str, *, from_engine: bool) -> TableName:
    kind = server.kind
    if kind == "kafka":
        return _checked("default", name)
    if kind in METASTORES:
        return read_metastore_table(server, name)
    # BigQuery alone puts one pair of back-quotes around all three parts.
    split = split_name(name.replace("`", "") if kind == "bigquery" else name, verbatim=from_engine)
    if split is None:
        return TableName(problem=_QUERY)
    *above, table = split.parts
    most = 1 if kind in _TWO_LEVELS else 2
    if len(above) == most + 1 and (
        above[0] == above[1] or (from_engine and (most == 1 or kind == "sqlserver"))
    ):
        del above[0]  # the URL's database, before a name that has its own
    if len(above) > most:
        return TableName(problem=_NOT_THREE_PARTS)
    if most == 1:
        return _checked(above[0] if above else server.database, table)
    default = _DEFAULT_SCHEMAS.get(kind, "")
    database, schema = server.database, above[-1] if above else ""
    if len(above) == 2:
        database = above[0]
    elif from_engine and kind in _DATABASE_FIRST and not database and schema.lower() != default:
        database, schema = schema, ""
    exact = split.quoted if kind in _QUOTES_FIX_CASE else ()
    return _checked(schema or default, table, database, exact)


def read_levels(server: ServerName, levels: tuple[str, ...], separator: str = ".") -> TableName:
    """`levels` are a database or catalog, a schema and a table. Either of the first may be empty.

    `separator` joins the parts of a schema with dots, in a store that nests its schemas.
    """
    database, schema, table = levels
    if server.kind in _TWO_LEVELS:
        return _checked(schema or database or server.database, table)
    schema = schema.replace(".", separator) or _DEFAULT_SCHEMAS.get(server.kind, "")
    return _checked(schema, table, database or server.database)


def read_metastore_table(server: ServerName, name: str) -> TableName:
    if (split := _split_in_metastore(server, name.lower())) is None:
        return TableName(problem=_QUERY)
    *above, table = split.parts
    if len(above) > 2:
        return TableName(problem=_NOT_THREE_PARTS)
    schema = above[-1] if above else server.database.lower() or "default"
    return _checked(schema, table, above[0] if len(above) == 2 else "")


def read_iceberg_table(server: ServerName, name: str, directory: str, separator: str) -> TableName:
    """`directory` is the last segment of the table's path."""
    is_metastore = server.kind in METASTORES
    if (split := _split_in_metastore(server, name.lower() if is_metastore else name)) is None:
        return TableName(problem=_QUERY)
    *above, table = split.parts
    # A table in a nested schema can be called tag_cloud, and then so is its directory.
    if len(above) > 1 and ICEBERG_VERSION.fullmatch(table) and not directory.startswith(table):
        *above, table = above
    return _checked(separator.join(above), table)


def without_quotes(server: ServerName, name: str) -> str:
    """Spell a metastore's table as Gravitino's Spark plugin does, whatever its parts."""
    split = _split_in_metastore(server, name)
    return ".".join(split.parts) if split else name


def _split_in_metastore(server: ServerName, name: str) -> SqlName | None:
    if server.kind == "glue":
        name = name.removeprefix("table/").replace("/", ".")
    split = split_name(name)
    # From 3.4, Spark may put its session catalog in front of db.table.
    if split and len(split.parts) == 3 and split.parts[0] == SESSION_CATALOG:
        return SqlName(split.parts[1:])
    return split


def _checked(schema: str, table: str, database: str = "", exact: tuple[str, ...] = ()) -> TableName:
    problem = None
    if not (schema and table):
        problem = _NO_SCHEMA
    elif "." in schema or "." in table or "/" in schema or "/" in table:
        problem = _NOT_THREE_PARTS
    return TableName(schema, table, database, exact, problem)
