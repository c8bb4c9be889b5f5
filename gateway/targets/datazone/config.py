import re
from typing import Literal

from pydantic import Field, field_validator

from gateway.config.sections.clients import HttpUrl
from gateway.targets.cloud.config import CloudTarget

_MAX_EVENT_BYTES = 300_000
_PUBLIC_URL = "https://datazone.REGION.api.aws"


class DataZoneTarget(CloudTarget):
    modules = ("botocore",)
    credentials_come_from = "the AWS credential chain"

    type: Literal["datazone"]
    """Amazon DataZone, by PostLineageEvent. Needs the `datazone` extra."""
    domain: str
    """The domain's id, such as dzd_4ab1c2d3e4f5g6."""
    region: str
    """The domain's region, such as eu-west-1."""
    profile: str | None = Field(default=None, min_length=1)
    """A profile in the AWS config files. Unset, the whole credential chain is searched."""
    url: HttpUrl = _PUBLIC_URL
    """Another endpoint than the region's public one: a VPC or FIPS endpoint."""
    max_event_bytes: int = Field(default=_MAX_EVENT_BYTES, gt=0, le=_MAX_EVENT_BYTES)
    """Shed the largest facets that hold no lineage until a request fits in this size."""

    def base_url(self) -> str:
        if self.url != _PUBLIC_URL:
            return self.url
        suffix = "amazonwebservices.com.cn" if self.region.startswith("cn-") else "aws"
        return f"https://datazone.{self.region}.api.{suffix}"

    def auth_type(self) -> str:
        return "sigv4"

    @field_validator("domain")
    @classmethod
    def _is_an_id(cls, domain: str) -> str:
        if not re.fullmatch(r"dzd[-_][A-Za-z0-9_-]{1,36}", domain):
            raise ValueError("must be the domain's id, which starts with dzd; not its name or ARN")
        return domain

    @field_validator("region")
    @classmethod
    def _is_a_region(cls, region: str) -> str:
        if not re.fullmatch(r"[a-z]+(-[a-z]+)+-[0-9]+", region):
            raise ValueError("must be a region's code, such as eu-west-1")
        return region
