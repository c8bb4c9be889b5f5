"""Lineage that is written like `name=secret`: a path's partitions, columns' types and comparisons.

`SqlScanner` tells where SQL is a query, in which `a.token=b.token` compares columns. Every look
around a name is bounded, so time stays linear in the text.
"""

import re

from gateway.config.sections.ingest import compile_re2

_MORE_PATH = re.compile(
    rb"""[^\s/;&,"'=]{0,256}/(?:[\w.-]{1,128}=[^\s=;&,"')]|\*"""
    rb"|[\w.-]{0,256}\.(?:parquet|orc|avro|csv|json|gz)\b)"
)
_MORE_OPTIONS = re.compile(rb"[^/]{0,256}?[,;& ]\w{1,64}=")
_BEFORE_WORD = re.compile(rb"""(?s).*[\s"']""")
_LONGEST_WORD = 1024
FILE_SCHEMES = (
    "s3[an]?|gs|gcs|abfss?|wasbs?|adl|oss|cosn?|obs|file|dbfs|gvfs|viewfs|alluxio|ofs|o3fs"
    "|(?:s?web)?hdfs|s?ftps?"
)
DATA_TYPES = (
    r"(?:str(?:ing)?|text|n?(?:var)?char2?|character varying|(?:var)?binary|bytes|bytea|uuid"
    r"|(?:big|small|tiny)?int(?:eger|32|64)?|long|float|double|decimal|numeric|number|bool(?:ean)?"
    r"|date|timestamp|object)(?:type)?(?:\([\d, ]*\))?"
)
_OF_FILES = re.compile(rf"(?i)\b(?:{FILE_SCHEMES}):/".encode())

_QUALIFIED = re.compile(
    rb"(?i)((?:`?[a-z_]\w{0,127}`?\.){1,3})`?([a-z_]\w{0,127})`?(?![^\s,;)\]}#'\"\\])"
)
_SHORT_ALIAS = re.compile(rb"(?i)[a-z]\d?\.")
_OPENS_CONDITION = re.compile(rb"(?i)\b(?:on|where|and|or|when)[\s(]+\Z")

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


def is_partition(data: bytes, name_start: int, value_start: int, *, is_name: bool) -> bool:
    """`is_name` says that the whole text names a dataset or a job."""
    name = data[name_start:value_start].lower()
    before = data[max(name_start - 1, 0) : name_start]
    goes_on = _MORE_PATH.match(data, value_start) is not None
    if before == b"/":
        if goes_on or b"password" not in name:
            return True
        return _is_in_path(data, name_start, is_name) and not _MORE_OPTIONS.match(data, value_start)
    if is_name and not before:
        is_path = b"password" not in name or b"/" in data
        return is_path and not _MORE_OPTIONS.match(data, value_start)
    # A password may hold anything, also what looks like the rest of a path.
    is_plain = b"password" not in name and b"secret" not in name and not name.startswith(b"-")
    return goes_on and is_plain and before not in (b"?", b"&", b";")


def _is_in_path(data: bytes, name_start: int, is_name: bool) -> bool:
    """Not so in jdbc:teradata://db/PASSWORD=x, nor in a Windows command's /password=x."""
    word = data[max(name_start - _LONGEST_WORD, 0) : name_start]
    if earlier := _BEFORE_WORD.match(word):
        word = word[earlier.end() :]
    if b"://" in word or b"jdbc:" in word:
        return _OF_FILES.search(word) is not None
    return is_name or word != b"/"


def is_comparison(data: bytes, name_start: int, value_start: int) -> bool:
    """For SQL that is not known to be SQL: a join inside a script's string, or by itself."""
    other = _QUALIFIED.match(data, value_start)
    if other is None:
        return False
    qualifier, dot, column = data[name_start : value_start - 1].rpartition(b".")
    if column.lower() == other[2].lower():
        return True
    if _SHORT_ALIAS.fullmatch(qualifier + dot) and _SHORT_ALIAS.fullmatch(other[1]):
        return True
    return bool(dot and _OPENS_CONDITION.search(data, max(name_start - 64, 0), name_start))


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
