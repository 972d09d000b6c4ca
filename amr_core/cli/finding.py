"""The commands that listen: serve, search, index and predict."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from tqdm import tqdm
from typer import Argument, Option

from amr_core.cli.options import (
    Checkpoint,
    Device,
    EncoderName,
    EnsemblePath,
    ParaphraseModel,
    Ray,
)
from amr_core.errors import AmrError
from amr_core.files import write_text

if TYPE_CHECKING:
    from amr_core.encoding import Progress

log = logging.getLogger(__name__)

Paths = Annotated[list[Path], Argument(help="Audio or video files, or folders of them.")]


def serve(
    port: Annotated[int | None, Option(min=1, max=65535, help="By default 7860.")] = None,
    host: Annotated[str, Option(help="0.0.0.0 opens the page to your network.")] = "127.0.0.1",
    archive: Annotated[Path | None, Option(help="A folder that visitors may search.")] = None,
    offer: Annotated[
        list[str] | None, Option(metavar="NAME", help="Another encoder that visitors may choose.")
    ] = None,
    encoder: EncoderName = None,
    checkpoint: Checkpoint = None,
    ensemble: EnsemblePath = None,
    device: Device = None,
    paraphraser: ParaphraseModel = None,
) -> None:
    """Open the search page."""
    from amr_core.retriever import Retriever
    from amr_core.ui.server import launch

    retrievers = [Retriever(encoder, checkpoint, ensemble, device, paraphraser)]
    retrievers += [Retriever(name, None, ensemble, device, paraphraser) for name in offer or []]
    launch(retrievers, host=host, port=port, archive=archive)


def search(
    query: Annotated[str, Argument(help='What to find, such as "a dog barks".')],
    paths: Paths,
    output: Annotated[
        str, Option("--format", help="table, json, csv, audacity, raven, vtt or textgrid.")
    ] = "table",
    top: Annotated[int | None, Option(min=1, help="At most this many moments.")] = None,
    threshold: Annotated[
        float | None, Option(min=0, max=1, help="The least score that counts as a match.")
    ] = None,
    wording: Annotated[list[str] | None, Option(help="Another way to say the query.")] = None,
    plot: Annotated[Path | None, Option(help="Write the timeline as a stand-alone page.")] = None,
    clips: Annotated[
        Path | None, Option(help="Write each moment's audio into this folder.")
    ] = None,
    exhaustive: Annotated[
        bool, Option("--exhaustive", help="Run the ensemble on all of a large archive.")
    ] = False,
    encoder: EncoderName = None,
    checkpoint: Checkpoint = None,
    ensemble: EnsemblePath = None,
    device: Device = None,
    paraphraser: ParaphraseModel = None,
) -> None:
    """Find the moments that match a description, best first."""
    from amr_core.audio import open_audio
    from amr_core.exports import FORMATS
    from amr_core.folders import recordings_in
    from amr_core.results import best_moments
    from amr_core.wordings import parse

    # All that can be refused is refused before the models load.
    query = parse(query).text
    if output not in FORMATS:
        raise AmrError(f"There is no format '{output}'; choose from {', '.join(FORMATS)}.")
    files = recordings_in(paths)
    if not files:
        raise AmrError(f"There are no recordings in {', '.join(map(str, paths))}.")
    FORMATS[output].check_file_count(len(files))
    if plot and len(files) != 1:
        raise AmrError(f"--plot draws one recording, not {len(files)}.")
    if len(files) == 1:
        with open_audio(files[0]):
            pass
    _refuse_to_overwrite(plot, files)

    from amr_core.archive import Archive
    from amr_core.retriever import Retriever

    retriever = Retriever(encoder, checkpoint, ensemble, device, paraphraser)
    if len(files) == 1:
        with _progress_bar(files[0].name) as progress:
            recording = retriever.encode(files[0], progress)
        results = [retriever.search(recording, query, wording or (), threshold)]
    else:
        results = Archive(retriever, paths).search(query, wording or (), threshold, exhaustive)
    results = best_moments(results, top)

    text = FORMATS[output](results, query, retriever.encoder.name)
    sys.stdout.buffer.write(text.encode(errors="surrogateescape"))
    sys.stdout.flush()
    if plot:
        from amr_core.ui.standalone import timeline_page

        write_text(plot, timeline_page(results))
    if clips:
        from amr_core.clips import write_clips

        write_clips(results, clips)


def index(
    paths: Paths,
    encoder: EncoderName = None,
    checkpoint: Checkpoint = None,
    ensemble: EnsemblePath = None,
    device: Device = None,
    ray: Ray = None,
) -> None:
    """Encode what is new or changed, and keep it for good, so that searches start at once."""
    from amr_core.archive import Archive
    from amr_core.retriever import Retriever

    count = Archive(Retriever(encoder, checkpoint, ensemble, device), paths).index(ray)
    print(
        f"{count.encoded} encoded, {count.unchanged} unchanged, {len(count.skipped)} passed over."
    )
    if count.skipped and not count.encoded + count.unchanged:
        sys.exit(1)


def predict(
    queries: Annotated[Path, Argument(help="Rows of qid, query and vid, the audio file's stem.")],
    audio: Annotated[Path, Option(help="The folder of recordings.")],
    out: Annotated[Path, Option(help="Where to write the predictions.")],
    members: Annotated[
        Path | None, Option(help="Also write each member's predictions here, for `amr prune`.")
    ] = None,
    submission: Annotated[
        bool, Option("--submission", help="Leave out the scores, as DCASE 2026 asks.")
    ] = False,
    encoder: EncoderName = None,
    checkpoint: Checkpoint = None,
    ensemble: EnsemblePath = None,
    device: Device = None,
    paraphraser: ParaphraseModel = None,
) -> None:
    """Answer a file of queries, for `amr evaluate` or a challenge."""
    from amr_core.labels import Prediction, read_queries, write_predictions

    rows = read_queries(queries)
    _refuse_to_overwrite(out, [queries])

    from amr_core.prediction import answer, ranked_spans
    from amr_core.retriever import Retriever

    retriever = Retriever(encoder, checkpoint, ensemble, device, paraphraser)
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


def _refuse_to_overwrite(output: Path | None, inputs: list[Path]) -> None:
    if output and output.exists() and any(map(output.samefile, inputs)):
        raise AmrError(f"{output} is an input of this command; write to another file.")


@contextmanager
def _progress_bar(title: str) -> Iterator["Progress"]:
    with tqdm(desc=title, unit="s", leave=False, delay=1, disable=None) as bar:

        def progress(done: float, expected: float) -> None:
            bar.total = round(max(done, expected)) if expected else None
            bar.update(round(done) - bar.n)

        yield progress
