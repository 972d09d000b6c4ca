"""Answering a file of queries, as the benchmarks and the challenge ask."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from tqdm import tqdm

from amr_core.audio.folders import recordings_by_stem
from amr_core.core.recording import Recording
from amr_core.core.results import Result
from amr_core.formats.labels import Label
from amr_core.retriever import Retriever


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
