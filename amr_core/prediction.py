"""Answering a file of queries, as the benchmarks and the challenge ask."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from tqdm import tqdm

from amr_core.folders import recordings_by_stem
from amr_core.labels import Label
from amr_core.recording import Recording
from amr_core.results import Moment, Result
from amr_core.retriever import Retriever
from amr_core.spans import Array


def by_recording(
    retriever: Retriever, queries: Sequence[Label], audio: Path
) -> Iterator[tuple[Recording, list[Label]]]:
    """Each recording that the queries name, encoded once, with its queries."""
    asked: dict[str, list[Label]] = {}
    for query in queries:
        asked.setdefault(query.vid, []).append(query)
    for vid, path in tqdm(recordings_by_stem(audio, asked).items(), unit="file", disable=None):
        yield retriever.encode(path), asked[vid]


def answer(
    retriever: Retriever, queries: Sequence[Label], audio: Path
) -> Iterator[tuple[Label, Result]]:
    for recording, own in by_recording(retriever, queries, audio):
        for query in own:
            yield query, retriever.search(recording, query.query)


def ranked_spans(moments: Sequence[Moment], recording: Recording) -> Array:
    """[n, 3], best first and never empty: scorers need a guess even where nothing matches."""
    spans = [(moment.start, moment.end, moment.score) for moment in moments]
    return np.array(spans or [(0, recording.duration, 0)], float)
