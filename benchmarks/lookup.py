"""What it costs to name a dataset with 50,000 discovered tables, against ten."""

import time

from benchmarks.bench import Bench
from benchmarks.report import ratios, spread, table
from gateway.config.sections.rewrite import Rewrite
from gateway.transform.rewrite.known import Known, KnownCatalog
from gateway.transform.rewrite.rewriter import Rewriter

FEW, MANY = 10, 50_000
_TABLES_PER_SCHEMA = 500
_LOOKUPS = 5000


def _known(count: int) -> Known:
    places = [(f"db{n // _TABLES_PER_SCHEMA}", f"t{n}") for n in range(count)]
    schemas: dict[str, list[str]] = {}
    for schema, name in places:
        schemas.setdefault(schema, []).append(name)
    catalog = KnownCatalog(
        "hive",
        "relational",
        "hive",
        addresses=("thrift://metastore:9083",),
        schemas={schema: tuple(sorted(names)) for schema, names in schemas.items()},
    )
    locations = {f"hive.{s}.{t}": (f"s3://lake/{s}/{t}",) for s, t in places}
    return Known((catalog,), True, dict(locations))


def _microseconds(rewriter: Rewriter, count: int, round_number: int) -> float:
    """Half are paths and half are table names. No two are alike, so no decision is remembered."""
    datasets = []
    for number in range(_LOOKUPS // 2):
        n, unique = number * 7919 % count, f"{round_number}-{number}"
        schema = f"db{n // _TABLES_PER_SCHEMA}"
        link = {"namespace": "hive://metastore:9083", "name": f"{schema}.t{n}", "type": "TABLE"}
        facets = {"symlinks": {"identifiers": [link]}}
        datasets += [
            {"namespace": "s3://lake", "name": f"{schema}/t{n}/{unique}"},
            {"namespace": "s3://elsewhere", "name": unique, "facets": facets},
        ]
    began = time.process_time()
    decisions = [rewriter.decide(dataset) for dataset in datasets]
    seconds = time.process_time() - began
    if not all(each.resolved and each.identifier[1].startswith("hive.") for each in decisions):
        raise RuntimeError("a discovered table was not found")
    return seconds / _LOOKUPS * 1e6


def run(bench: Bench) -> None:
    rewriters, building = {}, {}
    for count in (FEW, MANY):
        known, began = _known(count), time.process_time()
        rewriters[count] = Rewriter(Rewrite(metalake="lake"), known)
        building[count] = (time.process_time() - began) * 1000
    costs: dict[int, list[float]] = {FEW: [], MANY: []}
    for round_number in range(bench.rounds):
        for count, rewriter in rewriters.items():
            costs[count].append(_microseconds(rewriter, count, round_number))
    table(
        "Looking up discovered tables",
        ["Tables", "CPU to name a new dataset, µs", "CPU to build the index, ms"],
        [(f"{count:,}", spread(costs[count]), building[count]) for count in costs],
    )
    bench.scorecard.judge(
        "Lookup with 50,000 tables against ten", ratios(costs[MANY], costs[FEW]), 2, 1.3
    )
