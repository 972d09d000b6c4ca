"""The default configuration on every set of queries in words, as `amr predict` would answer.

python -m benchmarks.accuracy FOLDER [--encoder NAME] [--checkpoint PATH] [--ensemble PATH]
"""

from itertools import pairwise
from pathlib import Path

import numpy as np
import typer

from amr_core.cli.options import Engine, engine_options
from amr_core.core.results import Result
from amr_core.core.spans import best_iou
from amr_core.evaluation.analysis import auroc, bootstrap
from amr_core.evaluation.detection import Detection, detection, is_right
from amr_core.evaluation.metrics import score
from amr_core.formats.labels import Label
from amr_core.formats.predictions import ranked_spans
from amr_core.formats.rows import read_rows
from benchmarks.sets import print_table, sets_in

METRICS = ("R1@0.5", "R1@0.7", "mAP")
Answers = list[tuple[Label, Result]]


def figures(name: str, answers: Answers) -> list[object]:
    spans = [ranked_spans(result) for _, result in answers]
    truths = [label.windows for label, _ in answers]
    means = score(spans, truths)
    intervals = bootstrap(spans, truths, [label.vid for label, _ in answers])
    cells = [f"{means[m]:.1f} ({intervals[m][0]:.0f} to {intervals[m][1]:.0f})" for m in METRICS]
    return [name, sum(len(truth) > 0 for truth in truths), *cells]


def matches(name: str, answers: Answers) -> list[object]:
    """What the default threshold shows. The first four columns are of the present queries."""
    threshold = answers[0][1].threshold

    def detected(chosen: Answers) -> Detection:
        spans, truths = [ranked_spans(r) for _, r in chosen], [label.windows for label, _ in chosen]
        return detection(spans, truths, [r.recording.duration for _, r in chosen], threshold)

    present = [(label, result) for label, result in answers if len(label.windows)]
    absent = [(label, result) for label, result in answers if not len(label.windows)]
    first_right = [
        bool(result.moments) and best_iou(ranked_spans(result)[:1], label.windows)[0] >= 0.5
        for label, result in present
    ]
    found, windows = detected(present), sum(len(label.windows) for label, _ in present)
    row = [name, 100 * np.mean(first_right), found.precision, found.time_f1]
    row.append(f"{found.matches / windows:.2f}")
    if not absent:
        return [*row, "", "", ""]
    area = (
        auroc([ranked_spans(r) for _, r in answers], [label.windows for label, _ in answers]) or 0
    )
    false = detected(absent)
    return [*row, false.absent_rejected, false.false_per_hour, f"{area / 100:.3f}"]


def calibration(answers: Answers) -> list[list[object]]:
    found = [(ranked_spans(result), label.windows) for label, result in answers]
    scores = np.concatenate([spans[:, 2] for spans, _ in found])
    right = np.concatenate([is_right(spans, truth) for spans, truth in found])
    fits = np.concatenate([best_iou(spans, truth) >= 0.5 for spans, truth in found])
    rows: list[list[object]] = []
    for low, high in pairwise((0, 0.1, 0.3, 0.5, 0.7, 0.9, 1)):
        if (inside := (scores > low) & (scores <= high)).any():
            means = (100 * values[inside].mean() for values in (scores, right, fits))
            rows.append([f"{low} to {high}", inside.sum(), *means])
    return rows


@engine_options
def main(engine: Engine, folder: Path) -> None:
    retriever = engine.load()
    print(f"Encoder {retriever.encoder.name}; percent, with 95% intervals over recordings.\n")
    accuracy, shown, everything = [], [], []
    for name, bench in sets_in(folder).items():
        answers = bench.answers(retriever, bench.labels)
        absent = bench.answers(retriever, bench.absent)
        accuracy.append(figures(name, answers))
        shown.append(matches(name, answers + absent))
        kinds = {row["qid"]: row.get("kind") for _, row in read_rows(bench.folder / "labels.jsonl")}
        for kind in sorted(filter(None, set(kinds.values()))):
            of_kind = [pair for pair in answers if kinds[pair[0].qid] == kind]
            accuracy.append(figures(f"{name}, {kind}", of_kind))
            shown.append(matches(f"{name}, {kind}", of_kind))
        everything += answers + absent
    print_table(["Set", "Queries", *METRICS], accuracy)
    columns = ["First match right", "Precision", "F1 over time", "Matches for each window"]
    columns += ["Absent without a match", "Their false matches an hour", "AUROC"]
    print_table(["Set", *columns], shown)
    columns = ["Score", "Moments", "Mean score", "Right", "At IoU 0.5"]
    print_table(columns, calibration(everything))


if __name__ == "__main__":
    typer.run(main)
