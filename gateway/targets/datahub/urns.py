"""DataHub's URNs: how they are spelled, and what they can hold."""

import re
from urllib.parse import quote

from gateway.targets.conform.names import SHORTEST, not_blank, shortened

_RESERVED = re.compile(r"[,()\u241f\x00-\x1f\x7f]")
_KEPT_BY_URL_ENCODING = re.compile(r"[A-Za-z0-9.*_ -]")
_LONGEST_URN = 512
_LONGEST_PART = 100


def escaped(part: str) -> str:
    """Percent-encode a URN's delimiters as DataHub's own connectors do, and control characters."""
    return _RESERVED.sub(lambda found: quote(found[0]), part)


def platform_urn(platform: str) -> str:
    return f"urn:li:dataPlatform:{platform}"


def dataset_urn(platform: str, name: str, env: str) -> str:
    return f"urn:li:dataset:(urn:li:dataPlatform:{platform},{name},{env})"


def field_urn(dataset: str, column: str) -> str:
    return f"urn:li:schemaField:({dataset},{column})"


def flow_urn(orchestrator: str, cluster: str, job: str) -> str:
    return f"urn:li:dataFlow:({orchestrator},{job.partition('.')[0]},{cluster})"


def job_urn(orchestrator: str, cluster: str, job: str) -> str:
    return f"urn:li:dataJob:({flow_urn(orchestrator, cluster, job)},{job})"


def legal_part(part: str, limit: int = _LONGEST_PART) -> str:
    return escaped(shortened(not_blank(part), limit, _escaped_length))


def legal_dataset(platform: str, name: str, env: str) -> tuple[str, str]:
    """Return the platform and the name, changed no more than their URN needs."""
    as_named = escaped(not_blank(platform)), escaped(not_blank(name))
    if _room(dataset_urn(*as_named, env)) >= 0:
        return as_named
    platform = legal_part(platform)
    return platform, legal_part(name, _room(dataset_urn(platform, "", env)))


def legal_job(orchestrator: str, cluster: str, job: str) -> tuple[str, str]:
    """Return the cluster and the job's name, changed no more than their URNs need."""
    # The flow is named by what comes before the first dot, which must not be nothing.
    job = "%2E" + job[1:] if job.startswith(".") else not_blank(job)
    as_named = escaped(not_blank(cluster)), escaped(job)
    if _room(job_urn(orchestrator, *as_named)) >= 0:
        return as_named
    cluster = legal_part(cluster)
    flow, _, task = job.partition(".")
    # The job stays in the flow of its shorter siblings, if that leaves room for a digest.
    room = _room(job_urn(orchestrator, cluster, f"{escaped(flow)}."))
    if room < SHORTEST:
        flow = legal_part(flow, _room(job_urn(orchestrator, cluster, ".")) // 3)
        room = _room(job_urn(orchestrator, cluster, f"{flow}."))
    return cluster, f"{escaped(flow)}.{legal_part(task, room)}" if "." in job else escaped(flow)


def _room(urn: str) -> int:
    return _LONGEST_URN - _url_encoded_length(urn)


def _escaped_length(part: str) -> int:
    return _url_encoded_length(escaped(part))


def _url_encoded_length(text: str) -> int:
    """Measure as DataHub does, with Java's URLEncoder."""
    others = _KEPT_BY_URL_ENCODING.sub("", text)
    return len(text) - len(others) + 3 * len(others.encode())
