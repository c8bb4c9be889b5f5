from importlib.util import find_spec
from typing import ClassVar, Self

from pydantic import model_validator

from gateway.config.sections.base import Misplaced
from gateway.targets.catalogs import KeepsOriginalNames
from gateway.targets.http.config import HttpTarget


class CloudTarget(KeepsOriginalNames, HttpTarget):
    """Its library is in the extra that is named as the type."""

    modules: ClassVar[tuple[str, ...]]
    """What the extra installs."""
    credentials_come_from: ClassVar[str]

    @model_validator(mode="after")
    def _can_authenticate(self) -> Self:
        if not all(map(_is_installed, self.modules)):
            raise Misplaced(
                ("type",),
                f"install the gateway with its `{self.type}` extra: pip install '.[{self.type}]'",
            )
        if self.auth or "authorization" in map(str.lower, self.headers):
            raise Misplaced(
                ("auth" if self.auth else "headers",),
                f"must not set Authorization: credentials come from {self.credentials_come_from}",
            )
        return self


def _is_installed(module: str) -> bool:
    try:
        return find_spec(module) is not None
    except ModuleNotFoundError:  # its parent is missing
        return False
