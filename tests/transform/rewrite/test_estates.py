"""Drawn estates whose tables have the same few names, as several engines report them."""

from collections import defaultdict
from typing import NamedTuple

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.events import facet, run_event
from tests.transform.rewrite.naming import AIRFLOW, FLINK, ICEBERG, SPARK, catalog, known
from tests.transform.rewrite.sending import Accepted, with_suggestions
from tests.transform.rewrite.support import dataset, link

TABLES = ["sales.orders", "sales.items", "public.orders"]
ALIASES = ["spark_catalog", "hive", "ice", "pg"]
TARGETS = [
    {},
    {"type": "gravitino"},
    {"type": "gravitino", "unresolved_datasets": "omit"},
    {"type": "marquez", "identifiers": "gravitino"},
    {"type": "datahub", "identifiers": "gravitino"},
    {"type": "datahub", "platforms": {"hive": "hive"}, "identifiers": "gravitino"},
    {"filter": {"include": {"job_namespaces": ["prod"]}}},
]


class Place(NamedTuple):
    """What Gravitino would make one catalog of."""

    kind: str
    host: str
    part: str = ""

    @property
    def namespace(self):
        ports = {"hive": 9083, "mysql": 3306, "postgres": 5432}
        if self.kind in ports:
            return f"{self.kind}://{self.host}:{ports[self.kind]}"
        return f"s3://{self.host}/{self.part}" if self.kind == "s3" else f"https://{self.host}/api"

    def governed(self, name):
        if self.kind == "hive":
            hosts = (f"thrift://{self.host}{each}:9083" for each in ("", "-standby"))
            return catalog(name, "hive", *hosts, tables=" ".join(TABLES))
        if self.kind == "mysql":
            return catalog(name, "jdbc-mysql", f"jdbc:mysql://{self.host}")
        if self.kind == "postgres":
            url = f"jdbc:postgresql://{self.host}/{self.part}"
            return catalog(name, "jdbc-postgresql", url, database=self.part)
        if self.kind == "s3":
            return catalog(name, "lakehouse-iceberg", warehouse=self.namespace)
        return catalog(name, "lakehouse-iceberg", self.namespace, warehouse=self.part)

    def own_entry(self, name):
        if self.kind == "https":
            return {"namespace": f"{self.namespace}/{self.part}", "catalog": name}
        prefix = {"name_prefix": f"{self.part}."} if self.kind == "postgres" else {}
        return {"namespace": self.namespace, "catalog": name, **prefix}

    def reports(self, table, alias):
        """Each way in which a producer gives the table."""
        namespace, path = self.namespace, f"{self.part or 'hive'}/{self.kind}/{table}"
        at = f"s3://{self.host}", path
        if self.kind == "hive":
            standby = namespace.replace(":9083", "-standby:9083")
            return [
                (SPARK, dataset(*at, symlinks=link(namespace, table))),
                (SPARK, dataset(*at, symlinks=link(standby, table))),
                (FLINK, dataset(namespace, table)),
                (SPARK, dataset(*at)),
            ]
        if self.kind in ("s3", "https"):
            named = facet(framework="iceberg", name=alias, warehouseUri=self.part)
            symlinks = link(namespace, table)
            return [
                (SPARK, dataset(*at, symlinks=symlinks, catalog=named, storage=ICEBERG)),
                (SPARK, dataset(*at)),
            ]
        name = ".".join(filter(None, (self.part, table)))
        in_url = f"jdbc:{namespace}/{self.part or table.partition('.')[0]}"
        return [
            (SPARK, dataset(namespace, name)),
            (SPARK, dataset(namespace, name, catalog=facet(framework="jdbc", name=alias))),
            (AIRFLOW, dataset(namespace.rpartition(":")[0], name)),
            (SPARK, dataset(in_url, table if self.part else table.partition(".")[2])),
        ]


PLACES = [
    Place(kind, host, part)
    for host in ("one", "two")
    for kind, parts in {
        "hive": [""],
        "mysql": [""],
        "postgres": ["sales", "crm"],
        "s3": ["a", "b"],
        "https": ["a", "b"],
    }.items()
    for part in parts
]
_aliases = st.sampled_from(ALIASES)


@st.composite
def estates(draw):
    """The objects in the order sent, their events, what is discovered, and the settings."""
    places = draw(st.lists(st.sampled_from(PLACES), min_size=2, max_size=5, unique=True))
    objects, accepted = [], Accepted()
    for number in range(draw(st.integers(4, 14))):
        place, table = draw(st.sampled_from(places)), draw(st.sampled_from(TABLES))
        producer, one = draw(st.sampled_from(place.reports(table, draw(_aliases))))
        event = run_event("j", number, inputs=[], outputs=[one], producer=producer)
        job = {"namespace": draw(st.sampled_from(["prod", "dev"])), "name": "j"}
        accepted.add(event | {"job": job})
        objects.append((place, table))
    # Discovery and the entries for one place tell the truth. All else is drawn freely.
    truth = [*zip(draw(st.permutations(ALIASES)), places, strict=False)]
    governed = [place.governed(name) for name, place in truth if draw(st.booleans())]
    sources = [place.own_entry(name) for name, place in truth if draw(st.integers(0, 3)) == 0]
    for glob in draw(st.sets(st.sampled_from(["*", "mysql://*", "postgres://*", "hive://*"]))):
        sources.append({"namespace": glob, "catalog": draw(_aliases)})
    for name, place in truth:
        if place.kind == "postgres" and draw(st.booleans()):
            sources.append({"namespace": place.namespace, "catalog": name})
    rewrite = {
        "catalog_mappings": draw(st.dictionaries(_aliases, _aliases, max_size=2)),
        "sources": draw(st.permutations(sorted(sources, key=str))),
    }
    return objects, accepted, known(*governed) if draw(st.booleans()) else None, rewrite


@settings(max_examples=300)
@given(estates())
def test_no_two_objects_are_sent_under_one_name(estate):
    objects, accepted, found, rewrite = estate
    for target in TARGETS:
        under = defaultdict(set)
        explained = accepted.explained(found, target, **rewrite)
        for one, naming, (event, _) in zip(objects, explained, accepted.events, strict=True):
            is_filtered = "filter" in target and event["job"]["namespace"] != "prod"
            if not (naming.excluded or is_filtered):
                under[naming.urn or naming.name].add(one)
        assert all(len(each) == 1 for each in under.values()), (target, under)
    assert accepted.names(found, **rewrite) == [
        e.name for e in accepted.explained(found, **rewrite)
    ]


@settings(max_examples=200)
@given(estates())
def test_every_suggestion_applied_leaves_nothing_that_an_entry_could_resolve(estate):
    _, accepted, found, rewrite = estate
    mended = with_suggestions(rewrite, accepted.explained(found, **rewrite))
    assert not [each for each in accepted.explained(found, **mended) if each.suggestion]
