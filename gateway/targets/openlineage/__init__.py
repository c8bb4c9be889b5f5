"""Any other OpenLineage endpoint, another gateway included."""

import re
from functools import partial
from typing import Literal

from pydantic import field_validator

from gateway.targets.base import TargetType
from gateway.targets.http.adapter import HttpAdapter, HttpTarget, endpoint_url
from gateway.targets.http.probe import probe_http
from gateway.targets.http.sender import HttpSender


class OpenLineageTarget(HttpTarget):
    type: Literal["openlineage"]
    """Any other OpenLineage endpoint, another gateway included."""
    endpoint: str = "/api/v1/lineage"
    """The path to add to url, unless it is already there. With `/`, url is used as it is."""

    @field_validator("endpoint")
    @classmethod
    def _is_a_path(cls, endpoint: str) -> str:
        if re.search(r"://|[?#\x00-\x20\x7f]", endpoint):
            raise ValueError(
                "must be a path alone, such as /api/v1/lineage; a host or a query belongs in url"
            )
        return endpoint


TYPE = TargetType(
    OpenLineageTarget,
    adapter=lambda target, _: HttpAdapter(target, endpoint_url(target.url, target.endpoint)),
    sender=partial(HttpSender, marks_replays=True),
    probe=partial(probe_http, is_parse_error=lambda _: True),
)
