"""Tells where in a text SQL is a query, in which `a.token=b.token` compares columns."""

from gateway.config.sections.ingest import compile_re2

Span = tuple[int, int]

_COMMENT = r"--[^\n]*(?:\n|\z)|/\*(?:[^*]|\*+[^*/])*(?:\*+/|\**\z)"
_TEMPLATE = r"\{[{%#][^}]*\}+"
_QUERY_VERBS = "select|insert|update|merge|delete"
_OTHER_VERBS = (
    "create|with|from|truncate|begin|start|declare|use|drop|alter|explain|call|copy|unload|replace"
    "|cache|refresh|analyze|lock|commit|do"
)
# `set -e` opens a shell script.
_SCRIPT = compile_re2(
    rf"(?i)(?:[\s(;\x{{feff}}]|{_COMMENT}|{_TEMPLATE})*"
    rf"(?:(?:{_QUERY_VERBS}|{_OTHER_VERBS})[\s;]|set\s+[^\s+-])"
)
_TOKEN = compile_re2(
    rf"""(?is){_COMMENT}|'(?:[^'\\]|\\.)*'?|"[^"]*"?|;"""
    rf"|\b(?:(?:{_QUERY_VERBS}|set)\s|select[*(]|join\s|partition\s*\("
    r"|create\s+(?:or|table|view|temp|external|materialized|function|procedure|trigger|policy))"
)

# In these statements, these words start no other.
_CLAUSES = {(verb, word) for verb in (b"update", b"merge") for word in (b"set", b"join")}


class SqlScanner:
    """Must be moved through its text from left to right. In other text it finds nothing."""

    def __init__(self, data: bytes, *, is_script: bool, is_expression: bool) -> None:
        """The flags say what is known of the text; otherwise its first word decides."""
        self._data = data
        is_sql = is_script or is_expression or _SCRIPT.match(data) is not None
        self._tokens = (found.span() for found in _TOKEN.finditer(data)) if is_sql else iter(())
        self._token = (0, 0)
        self._verb = b"select" if is_expression else b""
        self.quoted: Span | None = None
        """The literal, quoted name or comment that the position lies in."""

    @property
    def in_query(self) -> bool:
        return self._verb not in (b"", b"set")

    @property
    def in_set_command(self) -> bool:
        return self._verb == b"set"

    def move_to(self, position: int) -> None:
        beyond = len(self._data) + 1
        while self._token[1] <= position:
            self._pass(*self._token)
            self._token = next(self._tokens, (beyond, beyond))
        start = self._token[0]
        is_inside = start <= position and self._data[start] in b"'\"-/"
        self.quoted = self._token if is_inside else None

    def _pass(self, start: int, end: int) -> None:
        token = self._data[start : min(end, start + 6)].strip().lower()
        if token == b";":
            self._verb = b""
        elif token.isalpha() and (self._verb, token) not in _CLAUSES:
            self._verb = token
