import os
import textwrap
from pathlib import Path

import pytest

from gateway.config.document import ConfigError
from gateway.config.loading import load


@pytest.fixture
def loaded(tmp_path, monkeypatch):
    """`loaded(text, VAR=...)` loads gateway.yaml from a directory of its own."""
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith("LINEAGE_GATEWAY_")]:
        monkeypatch.delenv(name)

    def load_text(text, **variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        raw = text if isinstance(text, bytes) else textwrap.dedent(text).lstrip("\n").encode()
        Path("gateway.yaml").write_bytes(raw)
        return load(Path("gateway.yaml"))

    return load_text


@pytest.fixture
def refused(loaded):
    """Like `loaded`, for a config that must fail; returns the message."""

    def message(text, **variables):
        with pytest.raises(ConfigError) as caught:
            loaded(text, **variables)
        return str(caught.value)

    return message
