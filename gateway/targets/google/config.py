import json
import re
from typing import Any, Literal

from pydantic import Field, SecretStr, field_validator

from gateway.config.sections.clients import HttpUrl
from gateway.targets.cloud.config import CloudTarget

_MAX_EVENT_BYTES = 5_000_000
_KEY_FIELDS = ("client_email", "private_key", "token_uri")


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
    """Shed the largest facets that hold no lineage until a request fits in this size."""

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
            read_key(key)
        return key


def read_key(key: SecretStr) -> dict[str, Any]:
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
