"""What `check` says of a receiver."""

from msgspec import Struct

from gateway.clients.failures import NoAnswer
from gateway.config.sections.kafka import KafkaReceiver
from gateway.targets.base import Finding


class ReceiverSummary(Struct, frozen=True, kw_only=True, omit_defaults=True):
    type: str
    url: str
    auth: str | None
    group: str
    start: str
    job_namespaces: tuple[str, ...]
    probe: Finding | None = None
    partitions: int = 0
    """As the probe found them."""


async def summarize_receiver(name: str, receiver: KafkaReceiver, probing: bool) -> ReceiverSummary:
    finding, partitions = await _probe(name, receiver) if probing else (None, 0)
    return ReceiverSummary(
        type=receiver.type,
        url=receiver.url,
        auth=receiver.sasl.mechanism if receiver.sasl else None,
        group=receiver.group_for(name),
        start=receiver.start,
        job_namespaces=receiver.job_namespaces,
        probe=finding,
        partitions=partitions,
    )


async def _probe(name: str, receiver: KafkaReceiver) -> tuple[Finding, int]:
    from gateway.ingest.kafka.reader import probe

    try:
        partitions = await probe(name, receiver)
    except NoAnswer as failure:
        return Finding.failed(failure.stage, failure.detail), 0
    found = f"the topic may be read in this group; partitions: {partitions}"
    return Finding.passed(found), partitions
