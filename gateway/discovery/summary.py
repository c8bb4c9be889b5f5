"""The age, size and problems of one index, for `status`, `check` and the metrics."""

from msgspec import Struct


class IndexSummary(Struct, frozen=True, kw_only=True):
    metalake: str
    url: str
    age_seconds: float | None = None
    """Since a refresh last ran to its end; None until Gravitino has been read whole once."""
    catalogs: int = 0
    schemas: int = 0
    tables: int = 0
    """With the views."""
    topics: int = 0
    filesets: int = 0
    table_locations: int = 0
    fileset_locations: int = 0
    problems: tuple[str, ...] = ()
    """The first few of the last refresh."""
    problem_count: int = 0
    holding: bool = False
    """Whether events are waiting for the first whole reading."""
