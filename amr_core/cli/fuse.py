"""`amr fuse`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from amr_core.cli.options import Submission
from amr_core.core.errors import AmrError
from amr_core.formats.predictions import (
    check_predictions_output,
    read_member,
    read_predictions,
    write_predictions,
)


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
    submission: Submission = False,
) -> None:
    """Merge several prediction files into one."""
    from amr_core.ensemble import fusion

    check_predictions_output(out, predictions)
    try:
        shares = [1.0] * len(predictions) if weights is None else [*map(float, weights.split(","))]
    except ValueError:
        raise AmrError(f"Write the weights as in 1,1,0.75, not {weights!r}.") from None
    if not any(shares):
        raise AmrError("At least one weight must be above 0.")
    threshold = fusion.DEFAULT_IOU if iou is None else iou

    rows = read_predictions(predictions[0])
    members = [read_member(path, [row.qid for row in rows]) for path in predictions]
    fused = [
        replace(row, spans=fusion.fuse(spans, shares, threshold, method).spans)
        for row, *spans in zip(rows, *members, strict=True)
    ]
    write_predictions(out, fused, scores=not submission)
