"""Any other OpenLineage endpoint, another gateway included."""

from functools import partial

from gateway.targets.base import TargetType
from gateway.targets.http.adapter import HttpAdapter
from gateway.targets.http.probe import probe_http
from gateway.targets.http.sender import HttpSender
from gateway.targets.http.urls import endpoint_url
from gateway.targets.openlineage.config import OpenLineageTarget

TYPE = TargetType(
    OpenLineageTarget,
    adapter=lambda target, _: HttpAdapter(target, endpoint_url(target.url, target.endpoint)),
    sender=partial(HttpSender, marks_replays=True),
    probe=partial(probe_http, is_parse_error=lambda _: True),
)
