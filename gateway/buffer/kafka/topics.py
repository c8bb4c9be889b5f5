"""Creates the gateway's topics, and checks that they can keep its promises."""

from aiokafka import errors
from msgspec import Struct

from gateway.buffer.kafka.cluster import Cluster, check
from gateway.buffer.protocol import CannotOpen
from gateway.clients.kafka.internals import CreateTopicsRequest, DescribeConfigsRequest

_TOPIC_RESOURCE = 2
_CREATE_MILLISECONDS = 4000
_DAY_MILLISECONDS = 86_400_000
_SEGMENT_BYTES = 64 * 1024**2
_SETTINGS = [
    "cleanup.policy",
    "max.message.bytes",
    "message.timestamp.type",
    "min.insync.replicas",
    "retention.bytes",
    "retention.ms",
    "unclean.leader.election.enable",
]


class Topics(Struct, frozen=True):
    """The settings that the topics really have, by topic."""

    events: str
    letters: str
    settings: dict[str, dict[str, str]]

    @property
    def retention_seconds(self) -> float | None:
        milliseconds = int(self.settings[self.events]["retention.ms"])
        return milliseconds / 1000 if milliseconds >= 0 else None

    @property
    def size_limit(self) -> tuple[int, str]:
        """The most bytes in a record and the topic that says so; any event may become a letter."""
        topic = min(self.events, self.letters, key=self.max_bytes)
        return self.max_bytes(topic), topic

    def max_bytes(self, topic: str) -> int:
        return int(self.settings[topic]["max.message.bytes"])

    def min_in_sync(self, topic: str) -> int:
        return int(self.settings[topic]["min.insync.replicas"])


async def create_missing(cluster: Cluster) -> None:
    await cluster.refresh()
    wanted = [topic for topic in _definitions(cluster) if topic[0] not in cluster.topics]
    if not wanted:
        return
    request = CreateTopicsRequest(wanted, _CREATE_MILLISECONDS, False)
    response = await cluster.send(cluster.controller or cluster.brokers[0], request)
    for name, code, reason in response.topic_errors:
        if code and code != errors.TopicAlreadyExistsError.errno:
            if errors.for_code(code).retriable:
                check(code, name)
            raise CannotOpen(
                f"Kafka would not create the topic {name} "
                f"({reason or errors.for_code(code).__name__}): "
                "change the settings under buffer, or create it as docs/kafka.md describes"
            )


async def describe(cluster: Cluster) -> Topics:
    access = cluster.access
    resources = [(_TOPIC_RESOURCE, name, _SETTINGS) for name in access.topics]
    request = DescribeConfigsRequest(resources, False)
    settings = {}
    for code, _, _, name, entries in (await cluster.ask_any(request)).resources:
        check(code, name)
        settings[name] = {key: value for key, value, *_ in entries}
    return Topics(access.events, access.letters, settings)


def refuse_unsafe(topics: Topics) -> None:
    for name, settings in topics.settings.items():
        policy = "delete" if name == topics.events else "compact"
        if settings["cleanup.policy"] != policy:
            raise CannotOpen(
                f"the topic {name} has cleanup.policy={settings['cleanup.policy']}, "
                f"which would lose data: set it to {policy}"
            )


def why_unwritable(cluster: Cluster, topics: Topics) -> str | None:
    for number, replicas in cluster.topics[topics.events].items():
        if replicas.leader is None:
            return f"partition {number} of {topics.events} has no leader"
        # Brokers cap the setting at the number of replicas.
        if replicas.in_sync < min(topics.min_in_sync(topics.events), replicas.total):
            return (
                f"partition {number} of {topics.events} has {replicas.in_sync} replicas in sync, "
                "fewer than min.insync.replicas"
            )
    return None


def concerns(cluster: Cluster, topics: Topics) -> list[str]:
    """Say where the topics are weaker than they should be, or differ from the config."""
    found = []
    for name, settings in topics.settings.items():
        copies = min((each.total for each in cluster.topics[name].values()), default=1)
        if min(copies, topics.min_in_sync(name)) < 2:
            found.append(
                f"{name} has {copies} replica(s) and min.insync.replicas="
                f"{topics.min_in_sync(name)}: the loss of one broker can lose accepted events"
            )
        if settings["unclean.leader.election.enable"] == "true":
            found.append(f"{name} has unclean.leader.election.enable=true, which can lose events")
    return found + _concerns_for_events(topics) + _ignored_settings(cluster, topics)


def _concerns_for_events(topics: Topics) -> list[str]:
    name, settings = topics.events, topics.settings[topics.events]
    tests = {
        "message.timestamp.type=CreateTime: an event that got 503 can arrive after newer ones; "
        "set it to LogAppendTime": settings["message.timestamp.type"] != "LogAppendTime",
        f"retention.ms={settings['retention.ms']}: a target that is down for less than a day "
        "loses events": 0 <= int(settings["retention.ms"]) < _DAY_MILLISECONDS,
        f"retention.bytes={settings['retention.bytes']}: events can be deleted before the alert "
        "on their age fires": int(settings["retention.bytes"]) >= 0,
    }
    return [f"{name} has {concern}" for concern, applies in tests.items() if applies]


def _ignored_settings(cluster: Cluster, topics: Topics) -> list[str]:
    wanted = cluster.access.settings
    partitions = cluster.topics[topics.events]
    actual = {
        "partitions": len(partitions),
        "replication_factor": max((each.total for each in partitions.values()), default=0),
        "retention_hours": (topics.retention_seconds or float("inf")) / 3600,
        "max_message_bytes": topics.max_bytes(topics.events),
    }
    return [
        f"buffer.{key} has no effect: {topics.events} exists already, with {value:.10g}"
        for key, value in actual.items()
        if key in wanted.model_fields_set and abs((getattr(wanted, key) or value) - value) > 1e-6
    ]


def _definitions(cluster: Cluster) -> list[tuple[str, int, int, list[int], list[tuple[str, str]]]]:
    access, wanted = cluster.access, cluster.access.settings
    copies = wanted.replication_factor or min(3, len(cluster.brokers))
    common = {
        "compression.type": "producer",
        "max.message.bytes": wanted.max_message_bytes,
        "min.insync.replicas": 2 if copies >= 3 else 1,
    }
    timed = {
        "cleanup.policy": "delete",
        "message.timestamp.type": "LogAppendTime",
        "retention.bytes": -1,
        "retention.ms": round(wanted.retention_hours * 3_600_000),
    }
    # Only closed segments are compacted, and each replica reads the state topic when it starts.
    compacted = {"cleanup.policy": "compact", "segment.ms": _DAY_MILLISECONDS}
    roomy = {"max.message.bytes": max(wanted.max_message_bytes, 1024**2)}
    # And it reads the run states when it takes a partition over.
    short = {"segment.bytes": max(_SEGMENT_BYTES, 2 * wanted.max_message_bytes)}
    return [
        (name, partitions, copies, [], [(key, str(value)) for key, value in settings.items()])
        for name, partitions, settings in (
            (access.events, wanted.partitions, common | timed),
            (access.state, 1, common | compacted | roomy),
            (access.letters, 1, common | compacted | short),
        )
    ]
