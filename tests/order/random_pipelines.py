"""Random pipelines, and an account of what relates their events that shares no code with ours."""

import itertools

from tests.support.events import facet, number_of, run_event

REWRITE = {"metalake": "lake", "sources": [{"namespace": "hive://*", "catalog": "hive"}]}


def table(name):
    return {"namespace": "hive://metastore:9083", "name": f"sales.{name}"}


def path_of_table(name):
    """Another spelling, which is the same table only after the rewrite."""
    link = facet(identifiers=[{**table(name), "type": "TABLE"}])
    return {"namespace": "s3://lake", "name": f"warehouse/{name}", "facets": {"symlinks": link}}


def derived(name, source):
    fields = {"id": {"inputFields": [{**table(source), "field": "id"}]}}
    return {**table(name), "facets": {"columnLineage": facet(fields=fields)}}


def event(job, number, inputs=(), outputs=(), parent=None, root=None):
    made = run_event(job, number, inputs=list(inputs), outputs=list(outputs))
    if parent:
        above = {"root": _run_of(root)} if root else {}
        made["run"]["facets"]["parent"] = facet(**_run_of(parent), **above)
    return made


def _run_of(job):
    return {"run": {"runId": run_event(job)["run"]["runId"]}, "job": run_event(job)["job"]}


def random_events(chance, count):
    """Jobs in a tree, each with a few tables. Some events leave a side empty."""
    jobs = [f"job-{n}" for n in range(14)]
    parents = {job: chance.choice(jobs[:n]) for n, job in enumerate(jobs) if n % 3 == 2}
    tables = {job: [f"t{chance.randrange(24)}" for _ in range(3)] for job in jobs}
    for number in range(count):
        job = chance.choice(jobs)
        read, written, source = chance.sample(tables[job], 3)
        inputs = [chance.choice([table, path_of_table])(read)]
        outputs = [
            chance.choice([table(written), path_of_table(written), derived(written, source)])
        ]
        sides = [side if chance.random() < 0.7 else [] for side in (inputs, outputs)]
        parent = parents.get(job)
        yield event(job, number, *sides, parent, parents.get(parent))


def are_related(one, other):
    """Of two events as a target got them. Only a write is related to every use of its table."""
    return bool(
        one["job"]["name"] in _job_and_parents(other)
        or other["job"]["name"] in _job_and_parents(one)
        or _datasets(one["outputs"]) & _all_named(other)
        or _datasets(other["outputs"]) & _all_named(one)
        or any(
            a["facets"] != b["facets"] and _datasets([a]) & _datasets([b])
            for a, b in itertools.product(*(_reads(each) for each in (one, other)))
        )
    )


def out_of_order(arrived):
    """The numbers of related events of which the later one arrived first."""
    return [
        (number_of(first), number_of(second))
        for first, second in itertools.combinations(arrived, 2)
        if number_of(first) > number_of(second) and are_related(first, second)
    ]


def first_arrivals(events):
    firsts = {}
    for each in events:
        firsts.setdefault(number_of(each), each)
    return list(firsts.values())


def last_arrivals(events):
    return first_arrivals(events[::-1])[::-1]


def _job_and_parents(event):
    parent = event["run"]["facets"].get("parent", {})
    return {each["job"]["name"] for each in (event, parent, parent.get("root")) if each}


def _reads(event):
    return [{"facets": None} | each for each in event["inputs"]]


def _datasets(listed):
    links = (each.get("facets") or {} for each in listed)
    links = [link for each in links for link in each.get("symlinks", {}).get("identifiers", [])]
    return {(each["namespace"], each["name"]) for each in (*listed, *links)}


def _all_named(event):
    lineages = (each.get("facets", {}).get("columnLineage", {}) for each in event["outputs"])
    columns = (column for each in lineages for column in each.get("fields", {}).values())
    sources = [source for column in columns for source in column["inputFields"]]
    return _datasets([*event["inputs"], *event["outputs"], *sources])
