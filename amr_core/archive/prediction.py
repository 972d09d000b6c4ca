"""Answering a file of queries, as the benchmarks and the challenge ask."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from tqdm import tqdm

from amr_core.archive.labelled_examples import row_queries
from amr_core.audio.folders import recordings_by_stem, recordings_in
from amr_core.core.errors import AmrError
from amr_core.core.results import Result
from amr_core.formats.labels import Label
from amr_core.formats.survey import Skipped
from amr_core.query.grammar import parse
from amr_core.retriever import Retriever


def check_rows(rows: Sequence[Label], audio: Path) -> None:
    """Name the first row that cannot be answered, before any work is done."""
    names = {name for path in recordings_in([audio]) for name in (path.stem, path.name)}
    for row in rows:
        try:
            if row.query or not row.like:
                parse(row.query)
            for vid in (row.vid, *(span.vid for span in row.like + row.unlike)):
                if vid not in names:
                    raise AmrError(f"{audio} holds no recording named {vid}.")
        except AmrError as error:
            raise AmrError(f"{row.place} (qid {row.qid!r}): {error}") from error


def answer(
    retriever: Retriever,
    rows: Sequence[Label],
    audio: Path,
    on_error: Callable[[Skipped], None] | None = None,
) -> Iterator[tuple[Label, Result]]:
    """Each recording is encoded once. With `on_error`, what cannot be read is passed over."""

    @contextmanager
    def reading(path: Path) -> Iterator[None]:
        try:
            yield
        except (AmrError, OSError) as error:
            if on_error is None:
                raise
            on_error(Skipped.of(path, error))

    by_vid: dict[str, list[Label]] = {}
    for row in rows:
        by_vid.setdefault(row.vid, []).append(row)
    query_of = row_queries(retriever, rows, audio)
    for vid, path in tqdm(recordings_by_stem(audio, by_vid).items(), unit="file", disable=None):
        with reading(path):
            recording = retriever.encode(path)
            for row in by_vid[vid]:
                with reading(path):  # a row's examples lie in other recordings
                    yield row, retriever.search(recording, query_of(row))
