"""The commands that work on stored predictions: evaluate, fuse and prune."""

import json
import logging
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

from amr_core.errors import AmrError
from amr_core.files import write_text

if TYPE_CHECKING:
    from amr_core.labels import Label
    from amr_core.spans import Array

log = logging.getLogger(__name__)

Labels = Annotated[Path, Argument(help="True windows: JSON Lines, JSON, CSV or Audacity tracks.")]
Output = Annotated[Literal["table", "json"], Option("--format", help="How to print the figures.")]


def evaluate(
    predictions: Annotated[Path, Argument(help="JSON Lines, as `amr predict` writes them.")],
    labels: Labels,
    output: Output = "table",
    analysis: Annotated[
        bool, Option("--analysis", help="Add intervals, results by length and kinds of failure.")
    ] = False,
    report: Annotated[Path | None, Option(help="Write the analysis as a web page.")] = None,
) -> None:
    """Score predictions against labels: R1 and mAP, in percent."""
    from amr_core.evaluation import metrics
    from amr_core.evaluation.analysis import analyse
    from amr_core.evaluation.report import as_html, as_text
    from amr_core.labels import read_labels, read_spans

    rows = read_labels(labels)
    spans = read_spans(predictions, [row.qid for row in rows])
    truths = [row.windows for row in rows]
    figures = metrics.score(spans, truths)
    if long := sum(len(truth) - len(metrics.counted(truth)) for truth in truths):
        log.warning("Left out %d true windows over %d s long.", long, metrics.LONGEST_WINDOW)
    if absent := sum(len(truth) == 0 for truth in truths):
        log.info("%d queries have no true window, and count only towards AUROC.", absent)

    found = analyse(spans, truths, [row.vid for row in rows]) if analysis or report else None
    if report and found:
        write_text(report, as_html(f"{predictions.name} on {labels.name}", figures, found))
    shown = found if analysis else None
    if output == "json":
        _print_json(figures | (asdict(shown) if shown else {}))
    else:
        print(as_text(figures, shown))


def fuse(
    predictions: Annotated[list[Path], Argument(help="One file per member, on the same queries.")],
    out: Annotated[Path, Option(help="Where to write the fused predictions.")],
    weights: Annotated[
        str | None, Option(help="One per file, as in 1,1,0.75; equal by default.")
    ] = None,
    iou: Annotated[
        float | None, Option(help="Spans merge above this IoU; 0.65 by default.")
    ] = None,
    method: Annotated[
        Literal["wbf", "nms"], Option(help="Average the spans of a cluster, or keep its best.")
    ] = "wbf",
    submission: Annotated[
        bool, Option("--submission", help="Leave out the scores, as DCASE 2026 asks.")
    ] = False,
) -> None:
    """Merge several prediction files into one."""
    from amr_core.ensemble import fusion
    from amr_core.labels import read_predictions, write_predictions

    try:
        shares = [1.0] * len(predictions) if weights is None else [*map(float, weights.split(","))]
    except ValueError:
        raise AmrError(f"Write the weights as in 1,1,0.75, not {weights!r}.") from None
    if not any(shares):
        raise AmrError("At least one weight must be above 0.")
    threshold = fusion.DEFAULT_IOU if iou is None else iou

    rows = read_predictions(predictions[0])
    members = [_read_member(path, [row.qid for row in rows]) for path in predictions]
    fused = [
        replace(row, spans=fusion.fuse(spans, shares, threshold, method).spans)
        for row, *spans in zip(rows, *members, strict=True)
    ]
    write_predictions(out, fused, scores=not submission)


def prune(
    members: Annotated[Path, Argument(help="A folder with NAME.jsonl for each member.")],
    labels: Labels,
    test: Annotated[
        tuple[Path, Path] | None,
        Option(metavar="MEMBERS LABELS", help="Other data, on which to report before and after."),
    ] = None,
    ensemble: Annotated[
        Path | None, Option(help="Take the members, their weights and the IoU from this ensemble.")
    ] = None,
    out: Annotated[Path | None, Option(help="Write a pruned copy of the ensemble here.")] = None,
    iou: Annotated[float | None, Option(help="Fusion's IoU; the ensemble's or 0.65.")] = None,
    passes: Annotated[int, Option(min=1, help="The most sweeps to make.")] = 8,
    per_pass: Annotated[int, Option(min=1, help="The most members to drop in a sweep.")] = 3,
    tolerance: Annotated[
        float, Option(min=0, help="Points of mAP to give up for a smaller ensemble.")
    ] = 0.0,
    output: Output = "table",
) -> None:
    """Drop the members that do not help, by leaving out each in turn."""
    from amr_core.ensemble.fusion import DEFAULT_IOU
    from amr_core.ensemble.manifest import Manifest
    from amr_core.evaluation import pruning
    from amr_core.evaluation.report import pruning_text
    from amr_core.labels import read_labels

    if out and not ensemble:
        raise AmrError("--out writes a copy of an ensemble; name that ensemble with --ensemble.")
    if out and iou is not None:
        raise AmrError("A pruned copy keeps its ensemble's IoU; leave out --iou or --out.")
    manifest = Manifest.load(ensemble) if ensemble else None
    if manifest:
        weights = {member.name: member.weight for member in manifest.members}
    else:
        weights = {path.stem: 1.0 for path in sorted(members.glob("[!.]*.jsonl"))}
    if not weights:
        raise AmrError(f"{members} is not a folder with a .jsonl file for each member.")
    if iou is None:
        iou = manifest.fusion_iou if manifest else DEFAULT_IOU

    # Everything is read first: a bad test file must not cost a whole sweep.
    sources = {"validation": (members, labels)} | ({"test": test} if test else {})
    rows = {split: read_labels(path) for split, (_, path) in sources.items()}
    truths = {split: [row.windows for row in rows[split]] for split in sources}
    spans = {
        split: {
            name: _read_member(folder / f"{name}.jsonl", [row.qid for row in rows[split]])
            for name in weights
        }
        for split, (folder, _) in sources.items()
    }
    _warn_unless_held_out(rows["validation"], rows.get("test"))

    pruned = pruning.prune(
        spans["validation"], weights, truths["validation"], iou, passes, per_pass, tolerance, True
    )
    figures = {
        split: {
            stage: {"members": len(names)}
            | pruning.fused_score(spans[split], weights, truths[split], iou, names)
            for stage, names in (("before", tuple(weights)), ("after", pruned.survivors))
        }
        for split in sources
    }
    if manifest and out:
        manifest.keeping(pruned.survivors).save(out)
    if output == "json":
        _print_json(asdict(pruned) | figures)
    else:
        print(pruning_text(pruned, figures))


def _read_member(path: Path, qids: "list[str | int]") -> "list[Array]":
    from amr_core.labels import read_spans

    member = read_spans(path, qids)
    for qid, spans in zip(qids, member, strict=True):
        if ((spans[:, 2] < 0) | (spans[:, 2] > 1)).any():
            raise AmrError(f"{path}: fusion needs scores from 0 to 1, and {qid!r} has others.")
    return member


def _warn_unless_held_out(validation: "list[Label]", test: "list[Label] | None") -> None:
    if test is None:
        log.warning("These labels choose the members, so they overstate the gain; add --test.")
    elif shared := {row.vid for row in validation} & {row.vid for row in test}:
        log.warning("%d recordings are in both sets, so the test overstates the gain.", len(shared))


def _print_json(figures: dict[str, Any]) -> None:
    rounded = json.loads(json.dumps(figures), parse_float=lambda text: round(float(text), 2))
    print(json.dumps(rounded, indent=2))
