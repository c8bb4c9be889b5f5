"""What discovery might have found, and the resolved name that a dataset then gets."""

from gateway.config.sections.rewrite import Rewrite
from gateway.transform.rewrite.known import Known, KnownCatalog
from gateway.transform.rewrite.rewriter import Rewriter
from tests.support.events import PRODUCER, facet
from tests.transform.rewrite.support import LAKE, dataset, link

SPARK = PRODUCER
FLINK = "https://github.com/OpenLineage/OpenLineage/tree/1.53.0/integration/flink"
AIRFLOW = "https://github.com/apache/airflow/tree/providers-openlineage/2.20.3"
PG = "postgres://pg:5432"
ICEBERG = facet(storageLayer="iceberg")


def catalog(name, provider, *addresses, tables="", **properties):
    """`tables` has schema.table names with spaces between them."""
    schemas = {}
    for schema, _, table in (each.partition(".") for each in tables.split()):
        schemas[schema] = (*schemas.get(schema, ()), table)
    kind = "messaging" if provider == "kafka" else "relational"
    return KnownCatalog(name, kind, provider, addresses=addresses, schemas=schemas, **properties)


def known(*catalogs, tables=None, filesets=None):
    def locations(by_name):
        return {name: (uri,) for name, uri in (by_name or {}).items()}

    return Known(catalogs, True, locations(tables), locations(filesets))


def rewriter(found=None, **settings):
    return Rewriter(Rewrite(**LAKE, **settings), found or Known())


def resolved_name(one, found=None, producer=SPARK, **settings):
    """None for a dataset that is unresolved, which must then have a hint."""
    decision = rewriter(found, **settings).decide(one, {"producer": producer})
    assert bool(decision.hint) != decision.resolved
    return decision.identifier[1] if decision.resolved else None


def linked(namespace, name, path="t", **facets):
    return dataset("s3://wh", path, symlinks=link(namespace, name), **facets)


def in_iceberg(alias):
    return {"catalog": facet(framework="iceberg", name=alias), "storage": ICEBERG}
