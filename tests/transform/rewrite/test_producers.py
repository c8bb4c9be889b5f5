"""Names as real producers spell them, through a Gravitino target's whole pipeline."""

import json
from collections import Counter

import pytest

from gateway.events.identifiers import is_object_name
from gateway.events.model import datasets
from tests.support.events import ROOT, corpus, more_events, run_event
from tests.targets.adapting import adapted
from tests.transform.rewrite.naming import catalog, known, rewriter
from tests.transform.rewrite.support import (
    LAKE,
    Feed,
    column_lineage,
    dataset,
    names,
    reference,
    sources_of,
)

DATA = ROOT / "tests/data/names"
CASES = json.loads((DATA / "cases.json").read_text())
SHOP = catalog(
    "pg",
    "jdbc-postgresql",
    "jdbc:postgresql://pg.example/shop",
    database="shop",
    tables="public.customers public.OrderNotes public.stg_orders",
)


def recorded_names(file, through):
    events = map(json.loads, (DATA / file).read_text().splitlines())
    return [names(datasets(through.rewrite(each, Counter()))) for each in events]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_case(case):
    listed, settings = case["datasets"], case["settings"]
    references = [reference(each.get("referred_to_as", each["dataset"])) for each in listed]
    output = dataset("lake", "c.s.out", columnLineage=column_lineage(id=references))
    inputs = [each["dataset"] for each in listed]
    event = run_event(inputs=inputs, outputs=[output], producer=case["producer"])
    expected = [each["expect"] for each in listed]
    resolved = [*filter(None, expected)]

    feed = Feed(settings)
    kept = feed.send(event)
    assert sources_of(kept["outputs"][0], "id") == names(kept["inputs"])
    assert feed.edits["dataset_unresolved"] == expected.count(None)
    explained = feed.pipeline.explain(json.dumps(event).encode())[:-1]
    assert [each.name if each.resolved else None for each in explained] == expected
    assert all(bool(each.hint) != each.resolved for each in explained)

    sent, counted = adapted("gravitino", event, settings, unresolved_datasets="omit")
    assert [(d["namespace"], d["name"]) for d in sent["inputs"]] == [("lake", n) for n in resolved]
    assert counted["unresolved_omitted"] == expected.count(None)
    columns = sent["outputs"][0]["facets"]["columnLineage"]["fields"]
    assert names(columns.get("id", {}).get("inputFields", [])) == resolved


def test_each_table_is_spelled_as_gravitino_lists_it():
    found = recorded_names("quotes-and-case.jsonl", rewriter(known(SHOP)))
    assert found[0] == ["pg.public.customers", "pg.public.OrderNotes"]
    assert [found[1][0], *found[2]] == ["pg.public.OrderNotes", "pg.public.stg_orders"]


def test_a_table_has_one_name_with_its_symlink_and_without():
    tables = {
        f"delta.sales.{name}": f"file:///data/lake/warehouse/sales.db/{name}"
        for name in ("orders_bronze", "orders_silver", "notes")
    }
    found = known(SHOP, catalog("delta", "lakehouse-generic"), tables=tables)
    assert recorded_names("path-not-table.jsonl", rewriter(found)) == [
        ["delta.sales.orders_bronze", "delta.sales.orders_silver"],
        ["delta.sales.orders_silver", "file:/data/lake/export/orders"],
        ["pg.public.OrderNotes", "delta.sales.notes"],
        ["pg.public.OrderNotes", "delta.sales.notes"],
    ]


def test_a_second_warehouse_gets_its_catalog_whatever_the_facet_says():
    sources = [{"namespace": "file:/data/devlake/warehouse", "catalog": "dev"}]
    written, read = recorded_names("delta-two-names.jsonl", rewriter(sources=sources))
    assert written[1] == read[0] == "dev.sales.orders_bronze"


@pytest.mark.parametrize("source", [corpus, more_events])
def test_on_real_events_every_suggested_entry_resolves_its_dataset(source):
    plain, checked = rewriter(), set()
    for event in source():
        for one in datasets(event):
            decision = plain.decide(one, event)
            if decision.resolved:
                assert decision.identifier[0] == LAKE["metalake"]
                assert is_object_name(decision.identifier[1])
            if not (entry := decision.suggestion) or decision in checked:
                continue
            checked.add(decision)
            name = {"catalog": "c"} if entry.kind == "source" else {"table": "c.s.t"}
            settings = {f"{entry.kind}s": [entry.matchers | name]}
            assert rewriter(**settings).decide(one, event).resolved, one
    assert len(checked) > 10
