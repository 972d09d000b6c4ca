"""What the accuracy benchmarks share: labelled sets on disk, and Markdown tables."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from amr_core import Retriever
from amr_core.archive.prediction import answer
from amr_core.core.results import Result
from amr_core.core.spans import Array
from amr_core.evaluation.metrics import score
from amr_core.formats.labels import Label, read_labels


@dataclass(frozen=True)
class BenchSet:
    """A folder with `audio/`, `labels.jsonl` and perhaps `absent.jsonl`."""

    folder: Path

    @property
    def labels(self) -> list[Label]:
        return read_labels(self.folder / "labels.jsonl")

    @property
    def absent(self) -> list[Label]:
        path = self.folder / "absent.jsonl"
        return read_labels(path) if path.exists() else []

    def answers(self, retriever: Retriever, labels: Sequence[Label]) -> list[tuple[Label, Result]]:
        return list(answer(retriever, labels, self.folder / "audio"))


def sets_in(root: Path) -> dict[str, BenchSet]:
    """Those whose queries are words."""
    sets = {path.parent.name: BenchSet(path.parent) for path in sorted(root.glob("*/labels.jsonl"))}
    return {name: bench for name, bench in sets.items() if not bench.labels[0].like}


def recall(answers: Iterable[tuple[Label, Array]]) -> float:
    """R1@0.7."""
    labels, spans = zip(*answers, strict=True)
    return score(spans, [label.windows for label in labels])["R1@0.7"]


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        cells = (f"{cell:.1f}" if isinstance(cell, float) else str(cell) for cell in row)
        print(f"| {' | '.join(cells)} |", flush=True)
    print()
