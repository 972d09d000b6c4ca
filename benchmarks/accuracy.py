"""The default configuration on every set in a folder, as `amr predict` would answer.

python -m benchmarks.accuracy FOLDER [--encoder NAME] [--checkpoint PATH] [--ensemble PATH]
"""

from pathlib import Path

import numpy as np
import typer

from amr_core import Retriever
from amr_core.cli.options import Checkpoint, Device, EncoderName, EnsemblePath
from amr_core.core.results import Result
from amr_core.core.spans import iou
from amr_core.evaluation.analysis import auroc, bootstrap
from amr_core.evaluation.metrics import score
from amr_core.formats.labels import Label
from amr_core.formats.rows import read_rows
from benchmarks.sets import print_table, sets_in, spans_of

METRICS = ("R1@0.5", "R1@0.7", "mAP")
Answers = list[tuple[Label, Result]]


def figures(name: str, answers: Answers) -> list[object]:
    spans = [spans_of(result) for _, result in answers]
    truths = [label.windows for label, _ in answers]
    means = score(spans, truths)
    intervals = bootstrap(spans, truths, [label.vid for label, _ in answers])
    cells = [f"{means[m]:.1f} ({intervals[m][0]:.0f} to {intervals[m][1]:.0f})" for m in METRICS]
    return [name, sum(len(truth) > 0 for truth in truths), *cells]


def presence(name: str, answers: Answers) -> list[object]:
    """What the default threshold shows, and how well the top score tells present from absent."""
    truths = [label.windows for label, _ in answers]
    present = np.array([len(truth) > 0 for truth in truths])
    shown = np.array([bool(result.moments) for _, result in answers])
    area = auroc([spans_of(result) for _, result in answers], truths)
    row: list[object] = [name, 100 * shown[present].mean()]
    if area is None:
        return [*row, "", "", ""]
    absent = [result for label, result in answers if len(label.windows) == 0]
    hours = sum(result.recording.duration for result in absent) / 3600
    false = sum(len(result.moments) for result in absent) / hours
    return [*row, 100 * (~shown[~present]).mean(), false, f"{area / 100:.3f}"]


def calibration(answers: Answers) -> list[list[object]]:
    scores, hits = [], []
    for label, result in answers:
        scores.append((spans := spans_of(result))[:, 2])
        hits.append(iou(spans, label.windows).max(1, initial=0) >= 0.5)
    score_of, hit = np.concatenate(scores), np.concatenate(hits)
    rows: list[list[object]] = []
    for low in (0.0, 0.2, 0.4, 0.6, 0.8):
        if (own := (score_of >= low) & (score_of < low + 0.2)).any():
            means = 100 * score_of[own].mean(), 100 * hit[own].mean()
            rows.append([f"{low:.1f} to {low + 0.2:.1f}", own.sum(), *means])
    return rows


def main(
    folder: Path,
    encoder: EncoderName = None,
    checkpoint: Checkpoint = None,
    ensemble: EnsemblePath = None,
    device: Device = None,
) -> None:
    retriever = Retriever(encoder, checkpoint, ensemble, device)
    print(f"Encoder {retriever.encoder.name}; percent, with 95% intervals over recordings.\n")
    accuracy, shown, everything = [], [], []
    for name, bench in sets_in(folder).items():
        answers = bench.answers(retriever, bench.labels)
        accuracy.append(figures(name, answers))
        kinds = {row["qid"]: row.get("kind") for _, row in read_rows(bench.folder / "labels.jsonl")}
        for kind in sorted(filter(None, set(kinds.values()))):
            own = [pair for pair in answers if kinds[pair[0].qid] == kind]
            accuracy.append(figures(f"{name}, {kind}", own))
        answers += bench.answers(retriever, bench.absent)
        shown.append(presence(name, answers))
        everything += answers
    print_table(["Set", "Queries", *METRICS], accuracy)
    columns = ["Present and answered", "Absent and not answered", "False moments an hour", "AUROC"]
    print_table(["Set", *columns], shown)
    print_table(["Score", "Moments", "Mean score", "Right at IoU 0.5"], calibration(everything))


if __name__ == "__main__":
    typer.run(main)
