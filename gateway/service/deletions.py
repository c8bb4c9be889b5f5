"""Counts and logs the delivered events that a target's `max_files` deletes."""

from functools import partial
from pathlib import Path

import structlog
from prometheus_client import CollectorRegistry, Counter

from gateway.service.routing import Plan
from gateway.targets.base import DeletingSender

log = structlog.get_logger()


class Deletions:
    def __init__(self, registry: CollectorRegistry) -> None:
        self._events = Counter(
            "lineage_gateway_events_deleted",
            "Delivered events in the files that max_files deleted.",
            ["target"],
            registry=registry,
        )

    def follow(self, plan: Plan) -> None:
        for target, attempter in plan.attempters.items():
            deleted = self._events.labels(target)
            if isinstance(attempter.sender, DeletingSender):
                attempter.sender.on_deletion = partial(_note, target, deleted)


def _note(target: str, deleted: Counter, file: Path, events: int) -> None:
    log.warning("deleted a file to stay within max_files", target=target, file=file, events=events)
    deleted.inc(events)
