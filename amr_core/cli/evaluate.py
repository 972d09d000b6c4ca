"""`amr evaluate`."""

import logging
from dataclasses import asdict, replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from amr_core.cli.options import FigureFormat, Labels
from amr_core.cli.output import print_json, print_text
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
    members: Annotated[
        Path | None,
        Option(help="Also score each member, from the folder of `amr predict --members`."),
    ] = None,
) -> None:
    """Score predictions against labels: R1 and mAP, in percent."""
    from amr_core.evaluation import metrics
    from amr_core.evaluation.analysis import analyse, worst_queries
    from amr_core.evaluation.report import Evaluation, evaluation_page, evaluation_text
    from amr_core.formats.labels import read_labels
    from amr_core.formats.predictions import member_files, read_answers, read_spans

    if report:
        check_output(report, [predictions, labels], starts_like("<!doctype html>", "Oracle recall"))
    rows = read_labels(labels)
    qids = [row.qid for row in rows]
    answers = read_answers(predictions, qids)
    spans = [answer.spans for answer in answers]
    truths = [row.windows for row in rows]
    figures = metrics.score(spans, truths)
    if long := sum(len(truth) - len(metrics.counted(truth)) for truth in truths):
        log.warning(
            "True windows left out for lasting over %d s: %d.", metrics.LONGEST_WINDOW, long
        )
    if absent := sum(len(truth) == 0 for truth in truths):
        log.info("Queries without a true window, which R1 and mAP leave out: %d.", absent)

    files = member_files(members) if members else {}
    by_member = {
        name: metrics.score(read_spans(path, qids), truths) for name, path in files.items()
    }
    plain = whole = Evaluation(figures, by_member)
    if analysis or report:
        durations = [row.duration or each.duration for row, each in zip(rows, answers, strict=True)]
        found = analyse(spans, truths, [row.vid for row in rows], durations)
        whole = replace(plain, analysis=found, worst=worst_queries(spans, rows))
    if report:
        write_text(report, evaluation_page(f"{predictions.name} on {labels.name}", whole))
    if output == "json":
        extras = asdict(found) | {"worst": [*map(asdict, whole.worst)]} if analysis else {}
        print_json(figures | extras | ({"members": by_member} if members else {}))
    else:
        print_text(evaluation_text(whole if analysis else plain) + "\n")
