"""The defaults of a target that draws a graph, as against one that passes events on."""

from typing import Any, Literal

from pydantic import model_validator

from gateway.config.sections.target import BaseTarget


class CatalogTarget(BaseTarget):
    drop_after_terminal: bool = True
    """Keep a run that has ended as it ended, until a START with a later time retries it."""


class KeepsOriginalNames(CatalogTarget):
    """For a catalog that matches producers' names to its own assets, and knows no others."""

    identifiers: Literal["gravitino", "original"] | None = None
    """Which dataset names the target gets. Unset: original, unless it has its own rewrite."""

    @classmethod
    def asks_for_rewrite(cls, given: dict[str, Any]) -> bool:
        return given.get("rewrite") is not None

    @model_validator(mode="before")
    @classmethod
    def _original_unless_asked(cls, given: Any) -> Any:
        is_unset = isinstance(given, dict) and given.get("identifiers") is None
        if is_unset and not cls.asks_for_rewrite(given):
            return {**given, "identifiers": "original"}
        return given
