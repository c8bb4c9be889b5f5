"""The config as plain data on its way to the model, with where each part of it came from."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from gateway.config.sections.base import KeyPath

Fingerprint = tuple[int, int, int, int] | None


class Blank(str):
    """Nothing at all after a key, which is neither `null` nor `""`."""


class ConfigError(Exception):
    """The config cannot be used. The message has a line per problem, and never a secret."""


@dataclass
class Document:
    values: dict[str, Any] = field(default_factory=dict)
    """Mappings, lists, strings and None. Only the model says what is a number or a boolean."""
    origins: dict[KeyPath, str] = field(default_factory=dict)
    """A file and line, or a variable's name."""
    problems: dict[KeyPath, str] = field(default_factory=dict)
    secrets: set[str] = field(default_factory=set)
    files: dict[Path, Fingerprint] = field(default_factory=dict)

    def watch(self, file: Path) -> None:
        """Call this before the file is read, so that any later edit shows as a change."""
        self.files.setdefault(file, fingerprint(file))

    def describe(self, path: KeyPath, message: str) -> str:
        """Return `origin: dotted.path: message`, safe to print."""
        origin = self.origins.get(self._placed(path))
        return ": ".join(part for part in (origin, dotted(path), self._masked(message)) if part)

    def error(self) -> ConfigError:
        """All the problems, in the order of the file's lines."""
        order = {path: number for number, path in enumerate(self.origins)}
        paths = sorted(self.problems, key=lambda path: order.get(self._placed(path), -1))
        return ConfigError("\n".join(self.describe(path, self.problems[path]) for path in paths))

    def forget(self, path: KeyPath) -> None:
        """Drop what is known about a part that is being replaced."""
        for notes in (self.origins, self.problems):
            for known in [each for each in notes if each[: len(path)] == path]:
                del notes[known]

    def _placed(self, path: KeyPath) -> KeyPath:
        """A key that is absent is blamed on the nearest section that is there."""
        while path and path not in self.origins:
            path = path[:-1]
        return path

    def _masked(self, message: str) -> str:
        # Validators quote values in their messages; a bare word may be the secret's by chance.
        for secret in sorted(self.secrets, key=len, reverse=True):
            message = message.replace(repr(secret), "'***'")
            if len(secret) >= 12:
                message = message.replace(secret, "***")
        return re.sub(r"(://[^/\s:@]*:)\S+@", r"\1***@", message)


def fingerprint(file: Path) -> Fingerprint:
    """Links are followed, so the swap by which Kubernetes updates a volume shows."""
    try:
        stat = file.stat()
    except OSError:
        return None
    return stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns


def dotted(path: KeyPath) -> str:
    return "".join(f"[{key}]" if isinstance(key, int) else f".{_shown(key)}" for key in path)[1:]


def _shown(key: str) -> str:
    # `token:abc` or `token=abc`, for `token: abc`, puts a secret in the key.
    key = re.sub(r"(?is)((?:key|token|secret|password|authorization)[:= ]).+", r"\1...", key)
    return key if key.isprintable() and key else ascii(key)
