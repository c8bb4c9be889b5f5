"""`export`."""

import os
import stat
import sys
from contextlib import nullcontext, suppress

import click

from gateway.admin.messages import as_line
from gateway.cli import output
from gateway.cli.errors import Failure
from gateway.cli.gateways import Endpoint, Gateways, on_gateways
from gateway.cli.options import json_option
from gateway.cli.text import counted, printable


@click.command()
@click.option("--target", "-t", metavar="NAME", help="Only events that this target waits for.")
@click.option("--dead-letters", is_flag=True, help="Dead letters' events instead of pending ones.")
@click.option("--all", "everything", is_flag=True, help="Every retained event, delivered or not.")
@json_option
@on_gateways(reads_only=True)
async def export(
    gateways: Gateways, target: str | None, dead_letters: bool, everything: bool, as_json: bool
) -> None:
    """Print pending events as JSON Lines, which `send` takes.

    Each event comes once, as it was stored, and each job's in order. The buffer is not changed.
    With the gateway stopped, this reads the buffer. The output is always JSON. Damaged events are
    left out and counted, and the exit code is then 1.

    \b
    Examples:
      lineage-gateway export --target catalog > pending.jsonl
      lineage-gateway export --all > events.jsonl
      lineage-gateway export --buffer /mnt/stranded |
        lineage-gateway send --url http://gateway:5080
    """
    if everything and (target or dead_letters):
        raise click.UsageError("--all takes neither --target nor --dead-letters")
    to_terminal = sys.stdout.isatty()
    _close_output_to_others()

    async def drain(replica: Endpoint) -> None:
        if target is not None:
            await replica.require_target(target)
        reader, count, damaged = replica.reader, 0, 0
        bodies = reader.export_all() if everything else reader.export(target, dead_letters)
        with nullcontext() if to_terminal else output.progress("Exporting") as advance:
            async for body in bodies:
                if not body:
                    damaged += 1
                    continue
                line = as_line(body)
                output.write(printable(line.decode()).encode() if to_terminal else line)
                count += 1
                if advance:
                    advance(count)
        output.note(f"{replica.prefix}Exported {counted(count, 'event')}.")
        if damaged:
            raise Failure(f"left out {counted(damaged, 'damaged event')} that could not be read")

    await gateways.each(drain)


def _close_output_to_others() -> None:
    """The shell made the file by its umask, not knowing that it would hold the buffer's events."""
    with suppress(OSError):
        mode = os.fstat(sys.stdout.fileno()).st_mode
        if stat.S_ISREG(mode):
            os.fchmod(sys.stdout.fileno(), stat.S_IMODE(mode) & stat.S_IRWXU)
