"""What Gravitino governs, as discovery last read it. Plain data: replaced whole, never changed."""

from msgspec import Struct

Schemas = dict[str, tuple[str, ...] | None]
"""Each schema's tables and views, topics or filesets, sorted; None where they were never listed.

A nested schema has its full name, as Gravitino spells it: `sales:eu`.
"""

Locations = dict[str, tuple[str, ...]]
"""Storage locations by catalog.schema.object, as Gravitino spells them, less any credentials."""


class KnownCatalog(Struct, frozen=True, omit_defaults=True):
    name: str
    type: str
    """In lower case: relational, fileset, messaging or model."""
    provider: str = ""
    """In lower case: hive, lakehouse-iceberg, jdbc-postgresql, kafka, glue and so on."""
    backend: str = ""
    """For Iceberg, Hudi and Paimon, in lower case: hive, hms, rest, jdbc, filesystem and so on."""
    addresses: tuple[str, ...] = ()
    """Where its metastore, server or brokers are, one host each, without user or parameters.

    Otherwise as its properties spell them: `thrift://h:9083`, `jdbc:postgresql://h/db`,
    `https://h/iceberg`, `h:9092`. A JDBC backend's metadata database is no address of its tables
    and is left out.
    """
    database: str = ""
    """For PostgreSQL, the one database that the catalog is."""
    warehouse: str = ""
    """For Iceberg and Paimon: a location, or with a REST backend the catalog's name over there."""
    region: str = ""
    account: str = ""
    """For Glue. Empty where Gravitino uses the account of its own credentials."""
    schemas: Schemas | None = None
    """None where they were never listed, as for a catalog that was always disabled."""


class Known(Struct, frozen=True, omit_defaults=True):
    catalogs: tuple[KnownCatalog, ...] = ()
    """Sorted by name."""
    catalogs_listed: bool = False
    """Whether Gravitino ever listed its catalogs, so that one that is missing does not exist."""
    table_locations: Locations = {}
    fileset_locations: Locations = {}


NOTHING_KNOWN = Known()
