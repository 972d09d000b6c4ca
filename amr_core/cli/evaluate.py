"""`amr evaluate`."""

import logging
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from amr_core.cli.options import FigureFormat, Labels
from amr_core.cli.output import print_json
from amr_core.runtime.files import check_output, starts_like, write_text

log = logging.getLogger(__name__)


def evaluate(
    predictions: Annotated[Path, Argument(help="JSON Lines, as `amr predict` writes them.")],
    labels: Labels,
    output: FigureFormat = "table",
    analysis: Annotated[
        bool, Option("--analysis", help="Add precision and recall, intervals and kinds of failure.")
    ] = False,
    report: Annotated[Path | None, Option(help="Write the analysis as a web page.")] = None,
) -> None:
    """Score predictions against labels: R1 and mAP, in percent."""
    from amr_core.evaluation import metrics
    from amr_core.evaluation.analysis import analyse
    from amr_core.evaluation.report import as_html, as_text
    from amr_core.formats.labels import read_labels
    from amr_core.formats.predictions import read_answers

    if report:
        check_output(report, [predictions, labels], starts_like("<!doctype html>", "Oracle recall"))
    rows = read_labels(labels)
    answers = read_answers(predictions, [row.qid for row in rows])
    spans = [answer.spans for answer in answers]
    truths = [row.windows for row in rows]
    figures = metrics.score(spans, truths)
    if long := sum(len(truth) - len(metrics.counted(truth)) for truth in truths):
        log.warning("Left out %d true windows over %d s long.", long, metrics.LONGEST_WINDOW)
    if absent := sum(len(truth) == 0 for truth in truths):
        log.info("%d queries have no true window, so R1 and mAP leave them out.", absent)

    found = None
    if analysis or report:
        durations = [row.duration or each.duration for row, each in zip(rows, answers, strict=True)]
        found = analyse(spans, truths, [row.vid for row in rows], durations)
    if report and found:
        write_text(report, as_html(f"{predictions.name} on {labels.name}", figures, found))
    shown = found if analysis else None
    if output == "json":
        print_json(figures | (asdict(shown) if shown else {}))
    else:
        print(as_text(figures, shown))
