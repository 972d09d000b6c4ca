"""`amr prune`."""

import logging
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from amr_core.cli.options import FigureFormat, Labels
from amr_core.cli.output import print_json
from amr_core.core.errors import AmrError
from amr_core.formats.labels import Label, read_labels
from amr_core.formats.predictions import member_files, read_member

log = logging.getLogger(__name__)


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
    output: FigureFormat = "table",
) -> None:
    """Drop the members that do not help, by leaving out each in turn."""
    from amr_core.ensemble.fusion import DEFAULT_IOU
    from amr_core.ensemble.manifest import Manifest
    from amr_core.evaluation import pruning
    from amr_core.evaluation.report import pruning_text

    if out and not ensemble:
        raise AmrError("--out writes a copy of an ensemble; name that ensemble with --ensemble.")
    if out and iou is not None:
        raise AmrError("A pruned copy keeps its ensemble's IoU; leave out --iou or --out.")
    manifest = Manifest.load(ensemble) if ensemble else None
    if manifest and out:
        manifest.check_destination(out, source=ensemble)
    if manifest:
        weights = {member.name: member.weight for member in manifest.members}
    else:
        weights = dict.fromkeys(member_files(members), 1.0)
    if iou is None:
        iou = manifest.fusion_iou if manifest else DEFAULT_IOU

    # Everything is read first: a bad test file must not cost a whole sweep.
    sources = {"validation": (members, labels)} | ({"test": test} if test else {})
    rows = {split: read_labels(path) for split, (_, path) in sources.items()}
    truths = {split: [row.windows for row in rows[split]] for split in sources}
    spans = {
        split: {
            name: read_member(folder / f"{name}.jsonl", [row.qid for row in rows[split]])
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
        manifest.keeping(pruned.survivors).save(out, replace=True)
    if output == "json":
        print_json(asdict(pruned) | figures)
    else:
        print(pruning_text(pruned, figures))


def _warn_unless_held_out(validation: list[Label], test: list[Label] | None) -> None:
    if test is None:
        log.warning("These labels choose the members, so they overstate the gain; add --test.")
    elif shared := {row.vid for row in validation} & {row.vid for row in test}:
        log.warning("Recordings in both sets: %d. The test overstates the gain.", len(shared))
