"""Google Cloud's Data Lineage API, whose graph Dataplex shows, by processOpenLineageRunEvent."""

import json
import math
import re
from collections import Counter
from datetime import UTC, datetime
from types import SimpleNamespace
from typing import Any, Literal

from pydantic import Field, SecretStr, field_validator
from yarl import URL

from gateway.clients.renewal import Grant, bearer_grant
from gateway.config.sections.clients import HttpUrl
from gateway.config.sections.rewrite import Rewrite
from gateway.events.identifiers import identifier_of
from gateway.events.model import SIDES, Event
from gateway.events.verdicts import Unfit
from gateway.targets.base import Finding, TargetType, Verdict
from gateway.targets.cloud import CloudTarget, LibraryCredentials, request_id
from gateway.targets.conform.mending import as_run_event
from gateway.targets.http.adapter import HttpAdapter, endpoint_url
from gateway.targets.http.probe import probe_http
from gateway.targets.http.sender import HttpSender

_MAX_EVENT_BYTES = 5_000_000
_KEY_FIELDS = ("client_email", "private_key", "token_uri")

_MAX_LINKS = 1000
_MAX_NAME_CHARACTERS = 4000
_VERDICTS = {
    403: Verdict.UNAVAILABLE,  # permission is for the whole project
    409: Verdict.UNCLEAR,  # ABORTED: another request was writing the same process
}

_SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]


class GoogleTarget(CloudTarget):
    modules = ("google.auth", "requests")
    credentials_come_from = "service_account_key, or Application Default Credentials"

    type: Literal["google"]
    """Google Cloud's Data Lineage API. Needs the `google` extra."""
    project: str = Field(coerce_numbers_to_str=True)
    """The id or number of the project that stores the lineage."""
    location: str
    """Where it is stored, such as us or europe-west1."""
    service_account_key: SecretStr | None = None
    """A service account's JSON key. Unset, Application Default Credentials are used."""
    url: HttpUrl = "https://datalineage.googleapis.com"
    """Another endpoint than the global one: a regional or private endpoint."""
    max_event_bytes: int = Field(default=_MAX_EVENT_BYTES, gt=0, le=_MAX_EVENT_BYTES)
    """Remove the largest facets that are no lineage, until a request fits in this size."""

    def auth_type(self) -> str:
        return "service_account" if self.service_account_key else "application_default"

    @field_validator("project")
    @classmethod
    def _is_a_project(cls, project: str) -> str:
        if not re.fullmatch(r"([a-z0-9.-]+:)?[a-z0-9][a-z0-9-]*", project):
            raise ValueError("must be the project's id or number alone, such as acme-lineage")
        return project

    @field_validator("location")
    @classmethod
    def _is_a_location(cls, location: str) -> str:
        if not re.fullmatch(r"[a-z][a-z0-9-]*", location):
            raise ValueError("must be a location's id in lower case, such as us or europe-west1")
        return location

    @field_validator("service_account_key")
    @classmethod
    def _is_a_key(cls, key: SecretStr | None) -> SecretStr | None:
        if key is not None:
            _read_key(key)
        return key


def _read_key(key: SecretStr) -> dict[str, Any]:
    try:
        fields = json.loads(key.get_secret_value())
    except (ValueError, RecursionError) as error:
        raise ValueError(
            f"is not JSON at its line {getattr(error, 'lineno', 1)}; it must be the key as it was "
            "downloaded, and a path belongs in service_account_key_file"
        ) from None
    if type(fields) is not dict or not all(type(fields.get(name)) is str for name in _KEY_FIELDS):
        raise ValueError(
            f"is not a service account's key, which has {', '.join(_KEY_FIELDS)}; for other "
            "credentials, remove it and set GOOGLE_APPLICATION_CREDENTIALS"
        )
    return fields


class GoogleAdapter(HttpAdapter):
    def __init__(self, target: GoogleTarget, rewrite: Rewrite | None) -> None:
        parent = f"projects/{target.project}/locations/{target.location}"
        path = f"/v1/{parent}:processOpenLineageRunEvent"
        super().__init__(target, endpoint_url(target.url, path))

    def adapt(self, event: Event, edits: Counter[str]) -> list[Any]:
        event = as_run_event(event, "Google Data Lineage", edits)
        _require_within_limits(event)
        return super().adapt(event, edits)

    def classify(self, status: int, body: bytes) -> Verdict:
        if status == 400 and b'"FAILED_PRECONDITION"' in body:
            return Verdict.UNCLEAR  # about the project's state, or the run's
        return _VERDICTS.get(status) or super().classify(status, body)


def _require_within_limits(event: Event) -> None:
    """Google does not say whether it refuses what is over a limit or cuts it, so none is sent."""
    inputs, outputs = (set(map(identifier_of, event.get(side, ()))) for side in SIDES)
    if (links := len(inputs) * len(outputs)) > _MAX_LINKS:
        raise Unfit(
            f"{len(inputs)} inputs and {len(outputs)} outputs make {links} links, and Google takes "
            f"{_MAX_LINKS} in an event; trim_partitions or datasets.exclude may leave fewer"
        )
    longest = max(map(":".join, inputs | outputs), key=len, default="")
    if len(longest) > _MAX_NAME_CHARACTERS:
        raise Unfit(
            f"the dataset {longest[:80]!r}... has a name of {len(longest)} characters, "
            f"and Google takes {_MAX_NAME_CHARACTERS}"
        )


class GoogleCredentials(LibraryCredentials):
    """Access tokens, from google-auth."""

    provider = "Google"
    logger = "google.auth"

    def __init__(self, target: GoogleTarget) -> None:
        super().__init__(target)
        self._key = target.service_account_key

    def ask_library(self) -> Grant:
        import google.auth
        import requests
        from google.auth.transport.requests import Request
        from google.oauth2 import service_account

        ask = self.request_for_library

        class _Request(Request):
            def __call__(  # type: ignore[override]
                self,
                url: str,
                method: str = "GET",
                body: Any = None,
                headers: Any = None,
                **more: Any,
            ) -> Any:
                # A metadata server or a sidecar must be asked directly, in the library's own way.
                if not url.startswith("https:") or "metadata-flavor" in map(
                    str.lower, headers or ()
                ):
                    directly: Any = super().__call__
                    return directly(url, method, body, headers, **more)
                reply = ask(method, url, headers or {}, body)
                return SimpleNamespace(status=reply.status, headers=reply.headers, data=reply.body)

        with requests.Session() as session:
            session.trust_env = False
            request = _Request(session)
            if self._key:
                read: Any = service_account.Credentials.from_service_account_info
                found = read(_read_key(self._key), scopes=_SCOPES)
            else:
                found, _ = google.auth.default(_SCOPES, request)
            found.refresh(request)
        seconds = math.inf
        if found.expiry:
            seconds = (found.expiry.replace(tzinfo=UTC) - datetime.now(UTC)).total_seconds()
        billed = {"X-Goog-User-Project": found.quota_project_id} if found.quota_project_id else {}
        return bearer_grant(str(found.token), seconds, billed)


class GoogleSender(HttpSender):
    def __init__(self, target: GoogleTarget, adapter: GoogleAdapter) -> None:
        super().__init__(target, adapter, GoogleCredentials(target))

    def _address(self, body: bytes, replay: str | None) -> tuple[URL, None]:
        return self._url.update_query(requestId=request_id(body, replay)), None


async def _probe(target: GoogleTarget, adapter: GoogleAdapter) -> Finding:
    advice = "the credentials were refused; enable the API, and grant roles/datalineage.producer"
    # Text that is not JSON might be refused before the token is looked at. This is no event.
    credentials = GoogleCredentials(target)
    return await probe_http(target, adapter, credentials, body=b"{}", when_refused=advice)


TYPE = TargetType(GoogleTarget, GoogleAdapter, GoogleSender, _probe)
