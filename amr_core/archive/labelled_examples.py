"""Queries by example, from rows and labels that point into a folder of recordings."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path

from amr_core.audio.folders import recordings_by_stem
from amr_core.core.errors import AmrError
from amr_core.formats.labels import ExampleSpan, Label
from amr_core.query.examples import AnyQuery, Example, ExampleQuery
from amr_core.retriever import Retriever


def row_queries(
    retriever: Retriever, rows: Sequence[Label], audio: Path
) -> Callable[[Label], AnyQuery]:
    """A function that gives each of these rows' query: its words, its examples, or both."""
    paths = recordings_by_stem(audio, {span.vid for row in rows for span in row.like + row.unlike})
    encode = lru_cache(maxsize=4)(retriever.encode)

    def example(span: ExampleSpan) -> Example:
        return Example.of(encode(paths[span.vid]), span.start, span.end, span.frequencies)

    def query(row: Label) -> AnyQuery:
        if not (row.like or row.unlike):
            return row.query
        try:
            return ExampleQuery([*map(example, row.like)], [*map(example, row.unlike)], row.query)
        except AmrError as error:
            raise AmrError(f"{row.place} (qid {row.qid!r}): {error}") from error

    return query
