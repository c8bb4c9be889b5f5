"""Splitting a name as SQL writes it: at its dots, but not at those inside quotes."""

import re

from msgspec import Struct

_MAY_BE_SQL = re.compile(r"""["`\[(\s]""")
_QUOTE = re.compile(r"""["`\[\]]""")
# No table's name is this long, and the tokenizer takes a microsecond or two per character.
_LONGEST_NAME = 1024


class SqlName(Struct, frozen=True, gc=False):
    parts: tuple[str, ...]
    quoted: tuple[str, ...] = ()
    """Those of the parts that stood in quotes, brackets or back-quotes."""


def split_name(name: str, *, verbatim: bool = False) -> SqlName | None:
    """Return None for a query, or for other SQL that is more than a name.

    A `verbatim` name is what the job sent to its database, so a space outside quotes starts an
    alias or a join. Other producers drop the quotes around a name with spaces.
    """
    if not _MAY_BE_SQL.search(name):
        return SqlName(tuple(name.split(".")))
    spans = _quoted_spans(name) if len(name) <= _LONGEST_NAME else None
    if spans is None:
        return None
    # Blanking what is quoted leaves only the dots that separate.
    blanked = name
    for start, (end, _) in spans.items():
        blanked = blanked[:start] + '"' * (end - start) + blanked[end:]
    parts, quoted, position = [], [], 0
    for piece in blanked.split("."):
        part = piece.strip()
        start = position + piece.index(part)
        position += len(piece) + 1
        if start in spans and spans[start][0] == start + len(part):
            quoted.append(part := spans[start][1])
        elif _QUOTE.search(part) or (verbatim and _MAY_BE_SQL.search(part)):
            return None
        parts.append(part)
    return SqlName(tuple(parts), tuple(quoted))


def _quoted_spans(name: str) -> dict[int, tuple[int, str]] | None:
    """Return the end and the content of each quoted part by its start; None for a query."""
    # The import takes longer than the rest of a short command, and few names need it.
    from sqlglot import TokenType, tokenize
    from sqlglot.errors import TokenError

    try:
        # SQLite takes every style of quoting, and a namespace need not say what its dialect is.
        tokens = tokenize(name, "sqlite")
    except TokenError:
        return None
    kinds = {each.token_type for each in tokens}
    if TokenType.SELECT in kinds and kinds & {TokenType.FROM, TokenType.L_PAREN}:
        return None
    quoted = (each for each in tokens if each.token_type is TokenType.IDENTIFIER)
    return {each.start: (each.end + 1, each.text) for each in quoted}
