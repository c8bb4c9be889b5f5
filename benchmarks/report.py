"""Printing figures, and judging them against the project's limits."""

from collections.abc import Iterable, Sequence
from statistics import median


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"\n## {title}\n")
    for row in (header, ["---"] * len(header), *rows):
        cells = (number(cell) if isinstance(cell, float) else str(cell) for cell in row)
        print("| " + " | ".join(cells) + " |", flush=True)


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def spread(values: Sequence[float]) -> str:
    if len(values) == 1:
        return number(values[0])
    return f"{number(median(values))} ({number(min(values))} to {number(max(values))})"


def ratios(above: Sequence[float], below: Sequence[float]) -> list[float]:
    """Round by round, since the machine's speed drifts."""
    return [a / b for a, b in zip(above, below, strict=True)]


class Scorecard:
    def __init__(self) -> None:
        self.rows: list[tuple[str, str, float | str, float | str, str]] = []

    def judge(self, measure: str, values: Sequence[float], must: float, goal: float) -> None:
        sign = 1 if goal > must else -1
        reached = [sign * median(values) >= sign * limit for limit in (goal, must)]
        verdict = "goal met" if reached[0] else "goal missed" if reached[1] else "LIMIT MISSED"
        self.rows.append((measure, spread(values), must, goal, verdict))

    def note(self, measure: str, values: Sequence[float]) -> None:
        self.rows.append((measure, spread(values), "", "", ""))

    def broke(self, part: str) -> None:
        self.rows.append((part, "", "", "", "NOT MEASURED"))

    @property
    def failed(self) -> bool:
        return any(verdict.isupper() for *_, verdict in self.rows)

    def print(self) -> None:
        table("Scorecard", ["Measure", "Median (range)", "Limit", "Goal", ""], self.rows)
