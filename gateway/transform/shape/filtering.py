"""A target's filter. It sees events as they were received."""

from collections.abc import Callable

from gateway.config.sections.shaping import EVENT_TYPES, Filter
from gateway.events.facets import text
from gateway.events.model import Event, kind_of
from gateway.events.names import glob_matcher
from gateway.events.verdicts import Skip
from gateway.transform.shape.reasons import ShapeSkip

_READERS: dict[str, Callable[[Event, str], str]] = {
    "job_namespaces": lambda event, _: text(event.get("job"), "namespace"),
    "job_names": lambda event, _: text(event.get("job"), "name"),
    "producers": lambda event, _: text(event, "producer"),
    "key_names": lambda _, key_name: key_name,
}


def type_of(event: Event) -> str:
    """Return one of EVENT_TYPES. A RunEvent that does not say is OTHER."""
    if (kind := kind_of(event)) != "run":
        return kind.upper()
    event_type = event.get("eventType")
    return event_type if event_type in EVENT_TYPES else "OTHER"


class EventFilter:
    """The type is checked apart, since an event stopped for it still belongs to a wanted run."""

    def __init__(self, config: Filter) -> None:
        self._checks = [
            (read, glob_matcher(globs), wanted, detail.format(key))
            for match, wanted, detail in (
                (config.include, True, "matches nothing in filter.include.{}"),
                (config.exclude, False, "matches filter.exclude.{}"),
            )
            for key, read in _READERS.items()
            if (globs := getattr(match, key))
        ]
        excluded = glob_matcher(config.exclude.event_types)
        self._stopped_types = {
            each: f"{each} matches filter.exclude.event_types"
            if excluded(each)
            else f"{each} matches nothing in filter.include.event_types"
            for each in EVENT_TYPES
            if not config.lets_through(each)
        }

    def check_origin(self, event: Event, key_name: str) -> Event:
        for read, matches, wanted, detail in self._checks:
            if matches(read(event, key_name)) != wanted:
                raise Skip(ShapeSkip.FILTERED, detail)
        return event

    def check_key(self, key_name: str) -> None:
        """For an event of which nothing else is at hand."""
        for read, matches, wanted, detail in self._checks:
            if read is _READERS["key_names"] and matches(key_name) != wanted:
                raise Skip(ShapeSkip.FILTERED, detail)

    def stops(self, key_name: str, job_namespace: str) -> bool:
        """Tell whether it stops every event that has these two."""
        known = {_READERS["key_names"]: key_name, _READERS["job_namespaces"]: job_namespace}
        return any(
            read in known and matches(known[read]) != wanted
            for read, matches, wanted, _ in self._checks
        )

    def check_type(self, event: Event) -> Event:
        if self._stopped_types and (detail := self._stopped_types.get(type_of(event))):
            raise Skip(ShapeSkip.FILTERED, detail)
        return event
