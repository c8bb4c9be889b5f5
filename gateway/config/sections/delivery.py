"""How a target's events are sent and retried. Every type of target has these keys."""

from typing import Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from gateway.config.sections.base import Section


class Retry(Section):
    initial_seconds: PositiveFloat = 0.5
    """The first wait after a failure; it doubles from there."""
    max_seconds: PositiveFloat = 30
    """The longest wait, unless the target asks for more with Retry-After."""
    poison_attempts: PositiveInt = 5
    """How often an event must fail between other events' successes to become a dead letter."""
    poison_seconds: NonNegativeFloat = 60
    """The least time that those failures must span."""
    suspect_seconds: PositiveFloat | None = None
    """Has no effect, since no event is tried out of its turn."""

    def warnings(self) -> list[str]:
        if self.suspect_seconds is None:
            return []
        return ["suspect_seconds has no effect, since no event is tried out of its turn; remove it"]

    @model_validator(mode="after")
    def _waits_in_order(self) -> Self:
        if "initial_seconds" in self.model_fields_set and self.initial_seconds > self.max_seconds:
            raise ValueError("initial_seconds must not be more than max_seconds")
        return self


class Delivering(Section):
    concurrency: int = Field(default=8, ge=1, le=512)
    """How many unrelated events are sent at once."""
    order: Literal["related", "job"] = "related"
    """`related` keeps related events in order. `job` orders only the events of each job."""
    retry: Retry = Retry()
    """How long to wait after failures, and when to give an event up as a dead letter."""
    max_backlog_bytes: PositiveInt | None = None
    """Past this size, the target's dead letters and oldest pending events are dropped."""
