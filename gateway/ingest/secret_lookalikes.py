"""Lineage that is written like `name=secret`: a path's partitions, columns' types and comparisons.

Every look around the name is bounded, so time stays linear in the text.
"""

import re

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
