"""How `status` shows receivers."""

from collections.abc import Mapping

from gateway.cli import output
from gateway.cli.text import counted, shorten
from gateway.cli.times import stamp
from gateway.ingest.kafka.status import ReceiverState, ReceiverStatus

_STYLES: dict[ReceiverState, str] = {
    "ok": "green",
    "connecting": "yellow",
    "blocked": "red",
    "retrying": "red",
}


def show_receivers(receivers: Mapping[str, ReceiverStatus]) -> None:
    numbers = ("Lag", "Refused")
    rows = [
        (
            name,
            each.url,
            (each.state, _STYLES[each.state]),
            "unknown" if each.lag is None else f"{each.lag:,}",
            f"{each.refused:,}",
            stamp(each.last_event_at) if each.last_event_at else "-",
        )
        for name, each in receivers.items()
    ]
    output.table(("Receiver", "Topic", "State", *numbers, "Last event"), rows, right=numbers)
    output.say()
    for name, each in receivers.items():
        if each.problem:
            output.say((f"{name}:", "bold"), shorten(each.problem, 300))
        if each.lost:
            output.say((f"{name}:", "bold"), f"Kafka deleted {counted(each.lost, 'record')} unread")
