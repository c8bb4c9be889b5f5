"""The adapter of targets that take OpenLineage as it is, which most others build on."""

from collections import Counter
from typing import Any

from gateway.config.sections.target import BaseTarget
from gateway.events.identifiers import Identifier, identifier_of
from gateway.events.model import Dataset, Event, datasets
from gateway.events.names import SentName
from gateway.targets.conform.mending import with_tags


class PlainAdapter:
    """Changes nothing, but for the tags that `env` and `orchestrator` ask for."""

    def __init__(self, target: BaseTarget, url: str) -> None:
        self.url = url
        tags = {"env": target.env, "orchestrator": target.orchestrator}
        self._tags = {key: value for key, value in tags.items() if value is not None}

    def name_of(self, dataset: Dataset) -> Identifier:
        return identifier_of(dataset)

    def sent_datasets(self, event: Event) -> list[SentName | None]:
        return [SentName(*identifier_of(each)) for each in datasets(event)]

    def sent_job(self, event: Event) -> SentName:
        return SentName(*identifier_of(event["job"]))

    def adapt(self, event: Event, edits: Counter[str]) -> list[Any]:
        return [with_tags(event, self._tags, edits)]
