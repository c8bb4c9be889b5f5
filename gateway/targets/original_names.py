from typing import Any, Literal

from pydantic import model_validator

from gateway.config.target import BaseTarget


class KeepsOriginalNames(BaseTarget):
    """For a catalog that matches producers' names to its own assets, and knows no others."""

    identifiers: Literal["gravitino", "original"] | None = None
    """Which dataset names the target gets. Unset: original, unless it has its own rewrite."""

    @model_validator(mode="before")
    @classmethod
    def _original_unless_asked(cls, given: Any) -> Any:
        if isinstance(given, dict) and given.get("identifiers") is given.get("rewrite") is None:
            return {**given, "identifiers": "original"}
        return given
