from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from gateway.targets.catalogs import KeepsOriginalNames
from gateway.targets.http.config import HttpTarget

_EventType = Annotated[
    Literal["START", "RUNNING", "COMPLETE", "ABORT", "FAIL", "OTHER"],
    BeforeValidator(lambda given: given.upper() if isinstance(given, str) else given),
]


class OpenMetadataTarget(KeepsOriginalNames, HttpTarget):
    type: Literal["openmetadata"]
    """OpenMetadata, at /api/v1/openlineage/lineage."""
    event_type_filter: tuple[_EventType, ...] = Field(default=("COMPLETE",), min_length=1)
    """The types of event that the server acts on, as in its own setting eventTypeFilter."""
    carry_datasets: bool = True
    """Fill an event's empty inputs or outputs from the same run's earlier events."""

    def warnings(self) -> list[str]:
        found = super().warnings()
        if not any(map(self.filter.lets_through, self.event_type_filter)):
            found.append("no event is sent: the filter stops every type in event_type_filter")
        return found
