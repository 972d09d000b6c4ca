"""`amr predict`."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from amr_core.cli.options import Engine, engine_options

log = logging.getLogger(__name__)


@engine_options
def predict(
    engine: Engine,
    queries: Annotated[Path, Argument(help="Rows of qid, query and vid, the audio file's stem.")],
    audio: Annotated[Path, Option(help="The folder of recordings.")],
    out: Annotated[Path, Option(help="Where to write the predictions.")],
    members: Annotated[
        Path | None, Option(help="Also write each member's predictions here, for `amr prune`.")
    ] = None,
    submission: Annotated[
        bool, Option("--submission", help="Leave out the scores, as DCASE 2026 asks.")
    ] = False,
) -> None:
    """Answer a file of queries, for `amr evaluate` or a challenge."""
    from amr_core.formats.labels import read_queries
    from amr_core.formats.predictions import Prediction, check_predictions_output, write_predictions

    rows = read_queries(queries)
    check_predictions_output(out, [queries, audio])

    from amr_core.archive.prediction import answer
    from amr_core.formats.predictions import ranked_spans

    retriever = engine.load()
    log.info("Encoder: %s.", retriever.encoder.name)
    files: dict[Path, dict[str | int, Prediction]] = {}
    for row, result in answer(retriever, rows, audio):
        prediction = Prediction(
            row.qid, row.query, row.vid, ranked_spans(result.candidates, result.recording)
        )
        files.setdefault(out, {})[row.qid] = prediction
        for member in result.members if members else ():
            path = Path(str(members), f"{member.name}.jsonl")
            files.setdefault(path, {})[row.qid] = replace(prediction, spans=member.spans)
    for path, found in files.items():
        write_predictions(path, (found[row.qid] for row in rows), not (submission and path == out))
