import re
from typing import Literal

from pydantic import field_validator

from gateway.targets.http.config import HttpTarget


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
