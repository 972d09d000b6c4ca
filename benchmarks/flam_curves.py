"""The ensemble on stored curves of FLAM's real weights.

python -m benchmarks.flam_curves FOLDER [--ensemble PATH]

The folder holds the clips, and `curves.jsonl` with `vid`, `query`, `present` and `scores` at
FLAM's 3.2 frames a second. The novelty channels come from the built-in encoder's frames.
"""

from pathlib import Path

import numpy as np
import typer

from amr_core import Retriever
from amr_core.audio.folders import recordings_by_stem
from amr_core.cli.options import EnsemblePath
from amr_core.core.curves import grid_steps, resample
from amr_core.encoders.published.flam import Flam
from amr_core.evidence.reading import reading_of
from amr_core.evidence.relevance import to_logits
from amr_core.formats.rows import read_rows
from amr_core.query.grammar import Query
from benchmarks.sets import print_table


def main(folder: Path, ensemble: EnsemblePath = None) -> None:
    retriever, table = Retriever("builtin", ensemble=ensemble), []
    rows = [row for _, row in read_rows(folder / "curves.jsonl")]
    paths = recordings_by_stem(folder, [row["vid"] for row in rows])
    for row in rows:
        recording, query = retriever.encode(paths[row["vid"]]), row["query"]
        logits = to_logits(np.array([row["scores"]] * 2))
        logits = resample(logits, Flam.framing.frame_rate, grid_steps(recording.duration))
        reading = reading_of(recording, Query(query, ((query,),)), None, logits)
        result = retriever.ensemble.answer(reading, Flam.name)
        figures = (f"{max(row['scores']):.2f}", f"{result.candidates[0].score:.2f}")
        table.append([query, row["present"], *figures, len(result.moments)])
    print_table(["Query", "Present", "FLAM's peak", "Best score", "Matches"], table)


if __name__ == "__main__":
    typer.run(main)
