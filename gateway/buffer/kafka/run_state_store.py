"""Keeps a target's run states in the dead-letter topic, one record for each.

That topic is compacted, takes large records, and no release follows it. It is read through when
this replica takes up a partition whose checkpoint has a `Tenure`, so never for a target that keeps
no state.

Invariants:
- What an outcome changed is written before the commit that covers the outcome.
- A record counts only if it is of the checkpoint's tenure. So once a replica has committed without
  storing its states, as those of the first release do, the stale ones from before do not come back.
- A write that lands late, as from a replica that was cut off, loses to one with a greater version.
"""

import random
import time
from collections.abc import AsyncIterator, Callable, Mapping
from itertools import count

import msgspec
import structlog
from aiokafka import errors
from msgspec.structs import replace

from gateway.buffer.kafka.checkpoint import Tenure
from gateway.buffer.kafka.cluster import Cluster
from gateway.buffer.kafka.offset_ranges import NO_END
from gateway.buffer.kafka.producer import Outgoing, Producer
from gateway.buffer.kafka.run_states import KEPT_SECONDS, KeptState, KeptStates
from gateway.buffer.kafka.state import WRITE_SECONDS
from gateway.buffer.protocol import Unavailable

log = structlog.get_logger()

RETRY_DENIED_SECONDS = 60
_WRITES_AT_ONCE = 1000
_RECORD_BYTES = 256
"""What Kafka adds to a key and a value, at most."""

_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(KeptState).decode


class RunStateStore:
    def __init__(
        self,
        target: str,
        states: KeptStates,
        cluster: Cluster,
        producer: Producer,
        most_bytes: Callable[[], int],
    ) -> None:
        """`most_bytes` tells the size of the largest record that the topic takes."""
        self._target = target
        self._prefix = _prefix(target)
        self._states = states
        self._cluster = cluster
        self._topic = cluster.access.letters
        self._producer = producer
        self._most_bytes = most_bytes
        self._log = log.bind(target=target, topic=self._topic)
        self._tenures: dict[int, Tenure] = {}
        self._writes = count(1)
        self._denied_until: float | None = None
        self._failures = self._too_large = 0

    async def take_up(
        self, committed: Mapping[int, Tenure | None], on_progress: Callable[[], None]
    ) -> None:
        """Have the states of these partitions. Nothing may be finished meanwhile."""
        states, old = self._states, self._tenures
        self._tenures = ours = {
            number: old[number]
            for number, tenure in committed.items()
            if tenure and number in old and tenure.owner == old[number].owner
        }
        new = {n: _tenure_after(tenure) for n, tenure in committed.items() if n not in ours}
        states.held = set(committed)
        states.unwritten = {key: x for key, x in states.unwritten.items() if x.partition in ours}
        states.forget(lambda x: x.partition in new or not (x.is_shared or x.partition in ours))
        if any(tenure.since < tenure.owner for tenure in new.values()):
            loaded = KeptStates(held=new)
            try:
                async for key, kept in _stored(self._cluster, self._target, on_progress):
                    _take_in(loaded, key, kept, new)
                states.merge(loaded, but_for=ours)
            except errors.TopicAuthorizationFailedError as error:
                self._warn_of_denial(error)
                new = {number: _tenure_after(None) for number in new}
        self._tenures = ours | new

    async def save(self) -> Mapping[int, Tenure]:
        """Write what has changed, and return what the commit must say. Raises `Unavailable`."""
        states = self._states
        states.trim(before=time.time() - KEPT_SECONDS)
        if self._denied_until is None or time.monotonic() > self._denied_until:
            await self._write_changes()
        if not states:
            return {}
        if self._denied_until is None:
            return self._tenures
        states.unwritten.clear()
        return {number: Tenure(x.owner + 1, x.owner) for number, x in self._tenures.items()}

    async def _write_changes(self) -> None:
        states, tenures = self._states, self._tenures
        if self._denied_until is not None:
            states.mark_all_unwritten()
        changes = [(key, x) for key, x in states.unwritten.items() if x.partition in tenures]
        try:
            for start in range(0, len(changes), _WRITES_AT_ONCE):
                some = changes[start : start + _WRITES_AT_ONCE]
                messages = [self._message(key, x, tenures[x.partition]) for key, x in some]
                await self._producer.write(filter(None, messages), WRITE_SECONDS)
                for key, kept in some:
                    if states.unwritten.get(key) is kept:
                        del states.unwritten[key]
        except Unavailable as error:
            if not isinstance(error.__cause__, errors.TopicAuthorizationFailedError):
                self._failures += 1
                if self._failures.bit_count() == 1:
                    self._log.warning("cannot store the state of runs yet", error=str(error))
                raise
            self._warn_of_denial(error.__cause__)
            self._denied_until = time.monotonic() + RETRY_DENIED_SECONDS
            for number, tenure in tenures.items():
                owner = _tenure_after(tenure).owner
                tenures[number] = Tenure(owner, owner)
        else:
            self._denied_until, self._failures = None, 0

    def _message(self, key: str, kept: KeptState, tenure: Tenure) -> Outgoing | None:
        name = self._prefix + key.encode(errors="surrogatepass")
        version = tenure.owner, next(self._writes)
        value = _encode(replace(kept, version=version)) if kept.state else None
        room = self._most_bytes() - _RECORD_BYTES - len(name)
        if value and len(value) > room:
            self._too_large += 1
            if self._too_large.bit_count() == 1:
                self._log.warning(
                    "a run's state is kept in memory only: raise the topic's max.message.bytes",
                    bytes=len(name) + len(value),
                    so_far=self._too_large,
                )
            value = None  # so that an older state does not come back
        return (self._topic, 0, name, value) if room >= 0 else None

    def _warn_of_denial(self, error: Exception) -> None:
        self._log.warning(
            "the state of runs does not outlast a restart or a hand-over: "
            "allow the gateway to read and write the topic",
            reason=self._cluster.access.explain(error),
        )


async def delete_states(cluster: Cluster, producer: Producer, target: str) -> None:
    """Raises `Unavailable`, or one of `CLIENT_ERRORS`."""
    keys: set[str] = set()
    try:
        async for key, kept in _stored(cluster, target, lambda: None):
            (keys.add if kept else keys.discard)(key)
    except errors.TopicAuthorizationFailedError:
        return
    names = [_prefix(target) + key.encode(errors="surrogatepass") for key in keys]
    for start in range(0, len(names), _WRITES_AT_ONCE):
        some = names[start : start + _WRITES_AT_ONCE]
        await producer.write([(cluster.access.letters, 0, x, None) for x in some], WRITE_SECONDS)


def _prefix(target: str) -> bytes:
    """The format's number is in the key, so that replicas pass over the states of a newer one."""
    return f"run-1/{target}/".encode()


async def _stored(
    cluster: Cluster, target: str, on_progress: Callable[[], None]
) -> AsyncIterator[tuple[str, KeptState | None]]:
    """Yield the target's records in the order written; None for one that is deleted or damaged."""
    prefix = _prefix(target)
    async for message in cluster.read(cluster.access.letters, 0, 0, NO_END):
        on_progress()
        if message.key and message.key.startswith(prefix):
            try:
                key = message.key[len(prefix) :].decode(errors="surrogatepass")
            except UnicodeDecodeError:
                continue
            try:
                kept = _decode(message.value) if message.value else None
            except msgspec.DecodeError:
                kept = None
            yield key, kept


def _take_in(
    states: KeptStates, key: str, kept: KeptState | None, new: Mapping[int, Tenure]
) -> None:
    known = states.peek(key)
    if kept is None:
        states.put(key, None)
    elif (known and known.partition == kept.partition and known.version > kept.version) or (
        kept.partition in new and kept.version[0] < new[kept.partition].since
    ):
        # Compaction would keep this record, the last of its key, so another must follow it.
        states.change(key, known or KeptState(b"", kept.partition))
    elif kept.partition in new or kept.is_shared:
        states.put(key, kept)
        states.trim()


def _tenure_after(last: Tenure | None) -> Tenure:
    """Chance keeps two replicas apart whose clocks are both behind the last owner's."""
    owner = max(time.time_ns() // 1000, last.owner if last else 0) + random.randint(1, 1000)
    return Tenure(last.since if last and last.since <= last.owner else owner, owner)
