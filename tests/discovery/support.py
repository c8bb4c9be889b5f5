import json

from gateway.config.sections.rewrite import Rewrite
from gateway.discovery.index_file import IndexDirectory
from gateway.discovery.refresh import Discovery
from tests.support.events import ROOT, facet, run_event
from tests.support.waiting import until

ANSWERS = ROOT / "tests/data/gravitino-answers"


def recorded(name):
    return json.loads((ANSWERS / f"{name}.json").read_text())


def recorded_lake():
    catalogs = recorded("catalogs.details")["catalogs"]
    filesets = {
        f"files.raw.{name}": recorded(f"catalogs.files.schemas.raw.filesets.{name}")["fileset"]
        for name in ("external", "landing", "multi")
    }
    return {
        "catalogs": {each["name"]: (each["provider"], each["properties"]) for each in catalogs},
        "objects": {
            **{name: fileset["storageLocations"] for name, fileset in filesets.items()},
            "ice.sales.orders": "file:///srv/lake/warehouse/sales/orders",
            "ice.sales.elsewhere": "file:///srv/lake/other/elsewhere",
            "sales_pg.public.MixedCase": None,
            "sales_pg.public.customers": None,
            "sales_pg.shop.orders": None,
        },
    }


def rewrite_for(api, metalake="lake", **discover):
    return Rewrite(
        metalake=metalake, discover={"url": api.url, "refresh_seconds": 0.01, **discover}
    )


def stored(rewrite, directory):
    return Discovery(rewrite.metalake, rewrite.discover, IndexDirectory(directory)).index.known


def schemas_of(discovery, catalog):
    return next(each.schemas for each in discovery.index.known.catalogs if each.name == catalog)


async def refreshed(discovery):
    for _ in range(2):
        before = discovery.refreshed_at
        await until(lambda before=before: discovery.refreshed_at != before)


async def failed(discovery):
    before = discovery.failures
    await until(lambda: discovery.failures > before + 1)


def path(name, table=None, change=None, previous=None, **facets):
    """A dataset in s3://lake; `table` gives it a symlink."""
    facets = {key: facet(**fields) for key, fields in facets.items()}
    if table:
        link = {"namespace": "hive://metastore:9083", "name": table, "type": "TABLE"}
        facets["symlinks"] = facet(identifiers=[link])
    if change:
        renamed = {"previousIdentifier": previous} if previous else {}
        facets["lifecycleStateChange"] = facet(lifecycleStateChange=change, **renamed)
    return {"namespace": "s3://lake", "name": name, "facets": facets}


def namesake(metastore):
    """The table db.t of that metastore."""
    link = {"namespace": f"hive://{metastore}:9083", "name": "db.t", "type": "TABLE"}
    facets = {"symlinks": facet(identifiers=[link])}
    return {"namespace": f"s3://{metastore}", "name": "t", "facets": facets}


def writing(*datasets, number=0, job="writer", **overrides):
    return run_event(job, number, inputs=[], outputs=list(datasets), **overrides)


def writing_in(namespace, dataset, number):
    return writing(dataset, number=number) | {"job": {"namespace": namespace, "name": "writer"}}


def written(events):
    return [dataset["name"] for event in events for dataset in event["outputs"]]
