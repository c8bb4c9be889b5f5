"""Amazon DataZone, by signed requests to PostLineageEvent."""

import re
from collections import Counter
from collections.abc import Mapping
from io import BytesIO
from typing import Any, Literal

from msgspec.structs import replace
from pydantic import Field, field_validator
from yarl import URL

from gateway.clients.renewal import Grant
from gateway.clients.transport import Reply
from gateway.config.sections.clients import HttpUrl
from gateway.config.sections.rewrite import Rewrite
from gateway.events.model import Event
from gateway.targets.base import Answer, Finding, TargetType, Verdict
from gateway.targets.cloud import CloudTarget, LibraryCredentials, request_id
from gateway.targets.conform.mending import as_run_event
from gateway.targets.http.adapter import HttpAdapter, endpoint_url
from gateway.targets.http.probe import probe_http
from gateway.targets.http.sender import HttpSender

_MAX_EVENT_BYTES = 300_000
_PUBLIC_URL = "https://datazone.REGION.api.aws"

_VERDICTS = {
    402: Verdict.UNAVAILABLE,  # a quota
    403: Verdict.UNAVAILABLE,  # permission is for the whole domain
    409: Verdict.UNCLEAR,  # may be an earlier attempt with the same token, still under way
}

# botocore tells only whether credentials outlast a given time. Those that never expire get the
# longest, after which their file is read again.
_LIFETIMES = (900, 600, 300, 60, 10)

# Errors that any AWS service may answer with 400, and that say nothing about the event.
_NOT_THE_EVENTS_FAULT = (
    "AccessDenied",
    "ExpiredToken",
    "IncompleteSignature",
    "InvalidSignature",
    "NotAuthorized",
    "RequestExpired",
    "Throttling",
    "UnrecognizedClient",
)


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
    """Remove the largest facets that are no lineage, until a request fits in this size."""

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


class DataZoneAdapter(HttpAdapter):
    def __init__(self, target: DataZoneTarget, rewrite: Rewrite | None) -> None:
        path = f"/v2/domains/{target.domain}/lineage/events"
        super().__init__(target, endpoint_url(target.base_url(), path))

    def adapt(self, event: Event, edits: Counter[str]) -> list[Any]:
        return super().adapt(as_run_event(event, "DataZone", edits), edits)

    def classify(self, status: int, body: bytes) -> Verdict:
        return _VERDICTS.get(status) or super().classify(status, body)


class AwsCredentials(LibraryCredentials):
    """Signature Version 4, with what botocore's credential chain finds."""

    provider = "AWS"
    logger = "botocore"
    refusals = frozenset({401, 403})  # an expired or withdrawn key gets 403

    def __init__(self, target: DataZoneTarget) -> None:
        super().__init__(target)
        self._region, self._profile = target.region, target.profile
        self._must_be_signed = {
            name: value.get_secret_value()
            for name, value in target.headers.items()
            if name.lower() == "host" or name.lower().startswith("x-amz-")
        }

    def ask_library(self) -> Grant:
        from botocore.auth import SigV4Auth
        from botocore.awsrequest import AWSRequest
        from botocore.credentials import RefreshableCredentials
        from botocore.exceptions import NoCredentialsError
        from botocore.session import Session

        session = Session(profile=self._profile)
        # These are for the clients that the chain makes to assume a role, not for metadata servers.
        session.set_config_variable("region", self._region)
        session.register("before-send", self._send)
        if (found := session.get_credentials()) is None:
            raise NoCredentialsError
        keys = found.get_frozen_credentials()
        expires = isinstance(found, RefreshableCredentials)
        seconds = next((s for s in _LIFETIMES if not (expires and found.refresh_needed(s))), 0)
        signer = SigV4Auth(keys, "datazone", self._region)

        def sign(
            method: str, url: URL, headers: Mapping[str, str], body: bytes | None
        ) -> dict[str, str]:
            request = AWSRequest(method, str(url), {**self._must_be_signed, **headers}, body)
            signer.add_auth(request)
            return dict(request.headers)

        # A key that is not text fails here, where the error is reported, and not in a send.
        sign("POST", URL("https://datazone"), {}, None)
        return Grant(sign, (keys.secret_key, keys.token or ""), seconds)

    def _send(self, request: Any, **_: Any) -> Any:
        from botocore.awsrequest import AWSResponse
        from urllib3 import HTTPResponse

        headers = {
            name: value.decode() if isinstance(value, bytes) else value
            for name, value in request.headers.items()
        }
        reply = self.request_for_library(request.method, request.url, headers, request.body)
        raw = HTTPResponse(BytesIO(reply.body), preload_content=False)
        return AWSResponse(request.url, reply.status, dict(reply.headers), raw)


class DataZoneSender(HttpSender):
    def __init__(self, target: DataZoneTarget, adapter: DataZoneAdapter) -> None:
        super().__init__(target, adapter, AwsCredentials(target))

    def _address(self, body: bytes, replay: str | None) -> tuple[URL, Mapping[str, str]]:
        return self._url, {"Client-Token": request_id(body, replay)}

    def _judge(self, reply: Reply, body: bytes, job: str) -> Answer:
        answer = super()._judge(reply, body, job)
        if reply.headers.get("x-amzn-ErrorType", "").startswith(_NOT_THE_EVENTS_FAULT):
            return replace(answer, verdict=Verdict.UNAVAILABLE)
        return answer


async def _probe(target: DataZoneTarget, adapter: DataZoneAdapter) -> Finding:
    advice = "the credentials were refused; check region, and allow datazone:PostLineageEvent"
    return await probe_http(target, adapter, AwsCredentials(target), when_refused=advice)


TYPE = TargetType(DataZoneTarget, DataZoneAdapter, DataZoneSender, _probe)
