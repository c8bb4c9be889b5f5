"""Events whose few names collide often, and any JSON in the places where facets are read."""

import copy

from hypothesis import strategies as st

from tests.support.events import facet, run_event
from tests.transform.rewrite.support import HMS, LAKE, dataset, link, reference

_STORES = ["s3://b", "s3a://b", "file", "hdfs://nn", "gvfs://fileset"]
_SERVERS = [HMS, "postgres://pg", "trino://t", "kafka://k", "bigquery", "lake", "arn:aws:glue:e:1"]
_SERVERS += ["postgres", "jdbc:mysql://my/a", "k:9092", "snowflake://s"]
_SEGMENTS = ["a", "b", "tmp", "day=1", "day=2", "2026-03-01", "part-0", "db.t", ""]
_SEGMENTS += ['"a"', "`A.b`", "_delta_log"]

namespaces = st.sampled_from(_STORES * 2 + _SERVERS) | st.text("as3:/.", max_size=6)
_names = st.builds(
    str.join, st.sampled_from("//."), st.lists(st.sampled_from(_SEGMENTS), min_size=1, max_size=5)
)
_evidence = st.fixed_dictionaries(
    {},
    optional={
        "symlinks": st.builds(link, st.sampled_from([HMS, "https://rest"]), _names),
        "catalog": st.builds(
            facet, name=st.just("cat"), framework=st.sampled_from(["iceberg", "hive", "jdbc"])
        ),
    },
)
datasets = st.builds(lambda a, b, facets: dataset(a, b, **facets), namespaces, _names, _evidence)

rewrites = st.fixed_dictionaries(
    {"metalake": st.just(LAKE["metalake"])},
    optional={
        "use_gravitino_identifier": st.booleans(),
        "other_datasets": st.just("keep"),
        "catalog_mappings": st.just({"spark_catalog": "cat", "cat": "a", "a": "b"}),
        "sources": st.just([{"namespace": "*://*", "catalog": "cat"}]),
        "locations": st.just(
            [{"prefix": "s3://b/a", "fileset": "c.s.f"}, {"prefix": "/b", "table": "c.s.t"}]
        ),
    },
)
shapings = st.fixed_dictionaries(
    {},
    optional={
        "trim_partitions": st.just(True),
        "datasets": st.just({"exclude": ["*/tmp", "*.db.t", "b/*"]}),
        "rename": st.just(
            {
                "dataset_names": [{"pattern": "(.+)[./]b", "replacement": r"\1"}],
                "dataset_namespaces": [{"pattern": "s3a:(.*)", "replacement": r"s3:\1"}],
                "job_names": [{"pattern": "(.+)", "replacement": r"x.\1"}],
            }
        ),
    },
)


@st.composite
def events(draw, strangers=False):
    """Every kind of reference points at an input, or with `strangers` at anything."""
    inputs = draw(st.lists(datasets, min_size=1, max_size=4))
    outputs = draw(st.lists(datasets, min_size=1, max_size=2))
    sources = st.lists(
        st.sampled_from(inputs) | (datasets if strangers else st.nothing()), max_size=3
    )

    def references(**more):
        return [reference(each, **more) for each in draw(sources)]

    def lineage():
        fields = {"id": {"inputs": references(type="DATASET")}}
        return {"inputs": references(type="DATASET"), "fields": fields}

    for output in outputs:
        output.setdefault("facets", {}).update(
            columnLineage=facet(fields={"id": {"inputFields": references()}}, dataset=references()),
            lineage=facet(**lineage()),
            schema=facet(fields=[{"name": "id"}]),
        )
        if strangers:
            previous = reference(draw(datasets))
            output["facets"]["lifecycleStateChange"] = facet(previousIdentifier=previous)
    event = run_event(inputs=inputs, outputs=outputs)
    entry = {**reference(outputs[0], type="DATASET"), **lineage()}
    event["job"]["facets"] = {"lineage": facet(entries=[entry])}
    job = {"job": {"namespace": "n", "name": "dag"}}
    event["run"]["facets"].update(
        parent=facet(**job, root=job), jobDependencies=facet(upstream=[job])
    )
    return copy.deepcopy(event)


_KEYS = st.sampled_from(["namespace", "name", "type", "field", "fields", "inputs", "job", "facets"])
_any_json = st.recursive(
    st.sampled_from([None, True, 0, 1.5, "", "JOB", "s3://b", [], {}]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(_KEYS, inner, max_size=3),
    max_leaves=4,
)


@st.composite
def damaged_events(draw):
    """Events in whose facets some values, at any depth, are replaced by any JSON."""
    event = draw(events(strangers=True))
    event["outputs"] *= 2
    owners = [event["run"], event["job"], *event["inputs"], *event["outputs"]]
    places = [place for owner in owners for place in _places(owner.get("facets"))]
    for holder, key in draw(st.lists(st.sampled_from(places), min_size=1, max_size=12)):
        holder[key] = copy.deepcopy(draw(_any_json))
    return event


def _places(value):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            if key not in ("_producer", "_schemaURL"):
                yield value, key
                yield from _places(value[key])
