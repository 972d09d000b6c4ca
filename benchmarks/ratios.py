"""The rows of the speed table."""

from collections.abc import Sequence
from typing import NamedTuple

from benchmarks.sets import print_table


class Ratio(NamedTuple):
    task: str
    ratio: float
    goal: str
    note: str
    agrees: bool = True  # whether both sides gave the same answer


def print_ratios(rows: Sequence[Ratio]) -> None:
    cells = ([row.task, f"{row.ratio:.2f}", row.goal, row.note] for row in rows)
    print_table(["Task", "Ratio", "Goal", "Measured"], cells)
    if wrong := [row.task for row in rows if not row.agrees]:
        raise SystemExit(f"The answers differ in: {'; '.join(wrong)}.")
