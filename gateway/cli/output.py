"""What commands print: data on stdout, everything else on stderr.

Text reaches Rich only as `Text`, never as a string, which it would read as markup. Rich is
imported on first use, so that `--json` does not wait for it.
"""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING, Any

import msgspec

from gateway.cli.errors import Failure
from gateway.cli.text import counted, one_line, printable, shorten, span, stamp

if TYPE_CHECKING:
    from rich.console import Console
    from rich.text import Text

    from gateway.discovery.summary import IndexSummary

Cell = str | tuple[str, str]
"""Text, or text and its style."""

_UNWRAPPED = 100_000


@cache
def _console() -> "Console":
    from rich.console import Console

    # A pipe has no width, and a row that is wrapped cannot be grepped.
    return Console(width=None if sys.stdout.isatty() else _UNWRAPPED, highlight=False)


def _text(cell: Cell) -> "Text":
    from rich.text import Text

    content, style = (cell, "") if isinstance(cell, str) else cell
    return Text(one_line(content), style)


def say(*cells: Cell) -> None:
    _console().print(*map(_text, cells), soft_wrap=True)


def note(message: str) -> None:
    # Through `sys.stderr` as it is now: a progress bar stands in for it, to stay below the notes.
    print(one_line(message), file=sys.stderr, flush=True)


def table(
    headers: Sequence[str], rows: Iterable[Sequence[Cell]], *, right: Sequence[str] = ()
) -> None:
    """Print aligned columns. In a narrow terminal the widest fold, and nothing is cut off."""
    from rich.table import Table

    grid = Table(box=None, pad_edge=False, show_header=any(headers), header_style="bold")
    for header in headers:
        grid.add_column(header, justify="right" if header in right else "left", overflow="fold")
    for row in rows:
        grid.add_row(*map(_text, row))
    with _console().capture() as drawn:
        _console().print(grid)
    for line in drawn.get().splitlines():
        print(line.rstrip(), flush=True)


def pretty_json(text: str) -> None:
    """Indent JSON without decoding it, so that numbers keep their digits."""
    indented = printable(msgspec.json.format(text, indent=2))
    if sys.stdout.isatty():
        from rich.highlighter import JSONHighlighter

        _console().print(JSONHighlighter()(indented), soft_wrap=True)
    else:
        write(indented.encode() + b"\n")


def raw_json(text: str) -> msgspec.Raw:
    """Wrap JSON text to go into a `json_line` as it is."""
    return msgspec.Raw(msgspec.json.format(text, indent=-1))


def json_line(fields: dict[str, Any]) -> None:
    write(printable(msgspec.json.encode(fields).decode()).encode() + b"\n")


def json_lines(values: Sequence[object]) -> None:
    write(printable(msgspec.json.Encoder().encode_lines(values).decode()).encode())


def fields_of(value: object) -> dict[str, Any]:
    """Return a Struct's fields for `--json`, with times in RFC 3339 and any `summary` unnested."""
    fields: dict[str, Any] = _spell_times("", msgspec.to_builtins(value))
    summary: dict[str, Any] = fields.pop("summary", {})
    return fields | summary


def _spell_times(key: str, value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _spell_times(name, each) for name, each in value.items()}
    if isinstance(value, list):
        return [_spell_times(key, each) for each in value]
    is_time = isinstance(value, float) and (key in ("at", "now") or key.endswith("_at"))
    return stamp(value, "microseconds") if is_time else value


def write(data: bytes) -> None:
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()


def confirm(question: str) -> None:
    """Return only if the answer is yes."""
    print(f"{one_line(question)} [y/N] ", end="", file=sys.stderr, flush=True)
    answer = sys.stdin.readline()
    if not answer.endswith("\n"):
        note("")
    if answer.strip().lower() not in ("y", "yes"):
        raise Failure("nothing was changed; answer y, or pass --yes")


@contextmanager
def progress(doing: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
    """Show that work goes on, if stderr is a terminal. Yields a function that takes the count."""
    if not sys.stderr.isatty():
        yield lambda done: None
        return
    from rich import progress as bars
    from rich.console import Console

    columns = (
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TextColumn("{task.fields[count]}"),
        bars.TimeElapsedColumn(),
    )
    console = Console(stderr=True, emoji=False, soft_wrap=True)
    with bars.Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(one_line(doing), total=total, count="")
        of_total = f" of {total:,}" if total else ""
        yield lambda done: bar.update(task, completed=done, count=f"{done:,}{of_total}")


def show_index(index: "IndexSummary") -> None:
    """Sum up what discovery has read of one metalake."""
    counts = {
        "table": index.tables,
        "table location": index.table_locations,
        "topic": index.topics,
        "fileset": index.filesets,
    }
    sizes = [counted(index.catalogs, "catalog")]
    sizes += [counted(count, noun) for noun, count in counts.items() if count]
    age = "no whole index yet"
    if index.age_seconds is not None:
        age = f"index {span(index.age_seconds)} old"
    held = "; events wait for it" if index.holding else ""
    say(
        ("Discovery:", "bold"),
        f"{index.metalake} at {index.url}:",
        ", ".join(sizes) + ";",
        age + held,
    )
    for problem in index.problems:
        say(("  Problem:", "red"), shorten(problem, 300))
    if more := index.problem_count - len(index.problems):
        say(f"  and {more:,} more")


def warn_of_guesses(indexes: Iterable["IndexSummary"]) -> None:
    for index in indexes:
        if index.age_seconds is None:
            cause = f" ({shorten(index.problems[0], 300)})" if index.problems else ""
            note(
                f"Warning: {index.metalake} at {index.url} has not been read whole{cause}, "
                "so these names may be guesses."
            )
