"""The admin port."""

import hashlib
from typing import TYPE_CHECKING

from pydantic import Field, SecretStr, field_validator

from gateway.config.sections.base import Section

if TYPE_CHECKING:  # commands load this section alone, and start quicker without the others
    from gateway.config.sections.ingest import Auth


class Admin(Section):
    host: str = Field(default="127.0.0.1", min_length=1)
    """The address that serves metrics, health, the console and the API behind the commands."""
    port: int = Field(default=5081, ge=1, le=65535)
    """The port to listen on. It must differ from `server.port`."""
    token: SecretStr | None = None
    """Once set, every use of the console and the API needs it. Unset, only loopback is served."""

    @field_validator("token")
    @classmethod
    def _fits_a_header(cls, token: SecretStr | None) -> SecretStr | None:
        if token is not None and not fits_bearer_header(token.get_secret_value()):
            raise ValueError("must be one or more printable ASCII characters, with no spaces")
        return token


def fits_bearer_header(token: str) -> bool:
    return bool(token) and all("!" <= character <= "~" for character in token)


def refuse_shared_token(admin: Admin, auth: "Auth") -> None:
    """Every job holds an ingest key, so none of them may also open the admin API."""
    if admin.token is None:
        return
    token = admin.token.get_secret_value()
    digest = hashlib.sha256(token.encode()).hexdigest()
    for key in auth.api_keys:
        if key.key == admin.token or (key.key_sha256 or "").lower() == digest:
            raise ValueError(
                f"admin.token is the same as the API key {key.name!r}, "
                "which would let that key's jobs read and purge events; choose another token"
            )
