"""An operator's rename rules."""

from collections.abc import Sequence
from typing import Any

from gateway.config.sections.shaping import GROUP_REFERENCE, RenameRule, compile_regex
from gateway.events.globs import glob_matcher
from gateway.events.identifiers import Identifier
from gateway.events.verdicts import Unfit


class Renamer:
    def __init__(self, namespaces: Sequence[RenameRule], names: Sequence[RenameRule]) -> None:
        self._namespaces, self._names = _RenameRules(namespaces), _RenameRules(names)

    def rename(self, namespace: str, name: str) -> Identifier:
        return self._namespaces.apply(namespace, namespace), self._names.apply(namespace, name)


class _RenameRules:
    def __init__(self, rules: Sequence[RenameRule]) -> None:
        self._rules = [
            (glob_matcher([rule.namespace]), compile_regex(rule.pattern), rule) for rule in rules
        ]

    def apply(self, namespace: str, text: str) -> str:
        for applies_in, regex, rule in self._rules:
            if text and applies_in(namespace) and (match := regex.fullmatch(text)):
                return _expand(rule, match)
        return text


def _expand(rule: RenameRule, match: Any) -> str:
    def group(key: str) -> str:
        return match.group(int(key) if key.isdigit() else key) or ""

    # RE2's own expansion garbles a replacement that is not ASCII.
    renamed = GROUP_REFERENCE.sub(lambda found: group(found[1] or found[2]), rule.replacement)
    if not renamed:
        raise Unfit(f"the rename rule {rule.pattern!r} leaves nothing of {match[0][:200]!r}")
    return renamed
