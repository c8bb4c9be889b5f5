"""The files in which a table format keeps its own records, beside the table's data."""

import re

_BOOKKEEPING = re.compile(
    r"/(?:(?:_delta_log|_symlink_format_manifest|_spark_metadata|\.hoodie)(?:/|\Z)"
    # Iceberg's directory has an everyday name, so only the files in it give it away.
    r"|metadata/(?:[^/]*\.metadata\.json(?:\.gz)?|(?:snap-[^/]*|[^/]*-m\d+)\.avro"
    r"|version-hint\.text)\Z)"
)


def table_path(uri: str) -> str | None:
    """Return the path of the table whose bookkeeping this is; None for any other path."""
    found = _BOOKKEEPING.search(uri)
    return uri[: found.start()] if found else None
