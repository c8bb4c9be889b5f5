"""Loads the `admin` section alone, which is all that a command needs to find a running gateway.

That takes a fraction of the time, and works while another section has a mistake or names a secret
that only the gateway has.
"""

import os
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from gateway.config.document import ConfigError, Document, read_document
from gateway.config.overrides import apply_variables
from gateway.config.resolving import expand_variables, resolve
from gateway.config.sections.admin import Admin
from gateway.config.sections.base import Section


class AdminConfig(Section):
    """It knows the other sections' names, or a misspelt `admin` would lead to another gateway."""

    admin: Admin
    server: Any
    auth: Any
    receivers: Any
    ingest: Any
    redact: Any
    buffer: Any
    rewrite: Any
    targets: Any


def load_admin(path: Path | None, *, for_address: bool) -> Admin | None:
    """Return None if it cannot be told; `load` then says why.

    Only an address is withheld if the section may be misplaced: a wrong token is just refused.
    """
    try:
        document = read_document(path) if path else Document()
        expand_variables(document)
        overridden = apply_variables(document, AdminConfig, os.environ)
        resolve(document, AdminConfig, {"admin"} & (document.values.keys() - overridden.keys()))
        is_misspelt = document.values.keys() - AdminConfig.model_fields.keys()
        is_indented = any(type(e) is dict and "admin" in e for e in document.values.values())
        is_faulty = any(each[:1] == ("admin",) for each in document.problems)
        if is_faulty or (for_address and (is_misspelt or is_indented)):
            return None
        return Admin.model_validate(document.values.get("admin", {}))
    except (ConfigError, ValidationError):
        return None
