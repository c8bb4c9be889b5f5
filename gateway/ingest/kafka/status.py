"""A receiver's state, as `status` and `check` tell it."""

from typing import Literal

from msgspec import Struct

ReceiverState = Literal["ok", "connecting", "blocked", "retrying"]


class ReceiverStatus(Struct, kw_only=True):
    type: str
    url: str
    group: str
    state: ReceiverState = "connecting"
    """blocked while the gateway cannot store a record, and retrying while Kafka cannot be read."""
    problem: str | None = None
    lag: int | None = None
    """Records that the whole group has yet to store. None while Kafka cannot be asked."""
    partitions: list[int] = []
    """Those that this replica reads."""
    refused: int = 0
    lost: int = 0
    """Records that Kafka deleted before they were read."""
    last_event_at: float | None = None


def order_warning(partitions: int) -> str | None:
    if partitions < 2:
        return None
    return (
        f"the topic has {partitions} partitions, and Kafka keeps no order between them. A replica "
        "takes those that it reads by their timestamps; with several replicas or producers' clocks "
        "that differ, a job may be accepted before the one that wrote its input. A topic of one "
        "partition rules that out"
    )
