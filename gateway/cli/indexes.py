"""What the commands say of discovery's index."""

from collections.abc import Iterable

from gateway.cli import output
from gateway.cli.text import counted, shorten
from gateway.cli.times import span
from gateway.discovery.summary import IndexSummary


def show_index(index: IndexSummary) -> None:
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
    output.say(
        ("Discovery:", "bold"),
        f"{index.metalake} at {index.url}:",
        ", ".join(sizes) + ";",
        age + held,
    )
    for problem in index.problems:
        output.say(("  Problem:", "red"), shorten(problem, 300))
    if more := index.problem_count - len(index.problems):
        output.say(f"  and {more:,} more")


def warn_of_guesses(indexes: Iterable[IndexSummary]) -> None:
    for index in indexes:
        if index.age_seconds is None:
            cause = f" ({shorten(index.problems[0], 300)})" if index.problems else ""
            output.note(
                f"Warning: {index.metalake} at {index.url} has not been read whole{cause}, "
                "so these names may be guesses."
            )
