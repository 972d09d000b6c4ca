"""`amr predict`."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from amr_core.cli.options import Engine, Submission, engine_options
from amr_core.core.errors import AmrError
from amr_core.formats.labels import read_queries
from amr_core.formats.predictions import (
    Prediction,
    check_predictions_output,
    ranked_spans,
    write_predictions,
)
from amr_core.runtime.files import check_distinct

log = logging.getLogger(__name__)


@engine_options
def predict(
    engine: Engine,
    queries: Annotated[Path, Argument(help="Rows of qid, query and vid, the audio file's stem.")],
    audio: Annotated[Path, Option(help="The folder of recordings.")],
    out: Annotated[Path, Option(help="Where to write the predictions.")],
    members: Annotated[
        Path | None,
        Option(help="Also write each member's predictions here, to score or prune them."),
    ] = None,
    submission: Submission = False,
) -> None:
    """Answer a file of queries, for `amr evaluate` or a challenge."""
    from amr_core.archive.prediction import answer, check_rows

    rows = read_queries(queries)
    check_rows(rows, audio)
    check_predictions_output(out, [queries, audio])
    retriever = engine.load()
    names = [member.name for member in retriever.ensemble.manifest.members]
    by_member = {name: members / f"{name}.jsonl" for name in names} if members else {}
    check_distinct(out, members, *by_member.values())
    for path in by_member.values():
        check_predictions_output(path, [queries, audio])

    log.info("Encoder: %s.", retriever.encoder.name)
    files: dict[Path, dict[str | int, Prediction]] = {}
    for row, result in answer(retriever, rows, audio, lambda skipped: log.warning("%s", skipped)):
        spans = ranked_spans(result)
        prediction = Prediction(row.qid, row.query, row.vid, spans, result.recording.duration)
        files.setdefault(out, {})[row.qid] = prediction
        # Where a rule gives the answer, as for "silence", it stands for every member's.
        proposed = {member.name: member.spans for member in result.members}
        for name, path in by_member.items():
            found = files.setdefault(path, {})
            found[row.qid] = replace(prediction, spans=proposed.get(name, spans))
    for path, found in files.items():
        answered = (found[row.qid] for row in rows if row.qid in found)
        write_predictions(path, answered, scores=not (submission and path == out))
    if missing := [row for row in rows if row.qid not in files.get(out, ())]:
        raise AmrError(
            f"{len(missing)} of the {len(rows)} queries have no answer, the first at "
            f"{missing[0].place}." + (f" The others are in {out}." if files else "")
        )
