"""From a label file to a query by example."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from heapq import nlargest
from pathlib import Path

import numpy as np
from tqdm import tqdm

from amr_core.audio.folders import recordings_by_stem
from amr_core.core.curves import maxima_between
from amr_core.core.errors import AmrError
from amr_core.core.recording import Recording
from amr_core.core.spans import overlap
from amr_core.formats.labels import Label, empty_tracks, read_labels
from amr_core.query.examples import Example, ExampleQuery
from amr_core.retriever import AnyPath, Retriever

MOST_LIKE, MOST_UNLIKE = 30, 20  # more add little, and make the file and the search larger
_LEAST_RELEVANCE = 0.005  # another sound that scores less is not worth keeping


@dataclass(frozen=True)
class TeachingSet:
    """What a label file says about one sound."""

    name: str
    right: list[Label]  # its windows
    wrong: list[Label]  # those of other sounds
    empty: list[str]  # the vids of recordings that do not hold it
    paths: dict[str, Path]  # by vid

    @classmethod
    def read(cls, labels: AnyPath, audio: AnyPath, label: str | None = None) -> "TeachingSet":
        """`label` chooses the sound, where the file has several."""
        rows = [row for row in read_labels(Path(labels)) if row.query]
        names = {row.query.casefold(): row.query for row in rows if len(row.windows)}
        listed = ", ".join(f'"{name}"' for name in sorted(names.values())[:20])
        if not names:
            raise AmrError(f"{labels} marks no sound.")
        if label is None and len(names) > 1:
            raise AmrError(f"{labels} marks several sounds; choose with --label from {listed}.")
        key = label.strip().casefold() if label else next(iter(names))
        if key not in names:
            raise AmrError(f'{labels} has no label "{label}"; choose from {listed}.')
        chosen = [row for row in rows if row.query.casefold() == key]
        right = [row for row in chosen if len(row.windows)]
        wrong = [row for row in rows if row.query.casefold() != key and len(row.windows)]
        absent = {*empty_tracks(Path(labels)), *(row.vid for row in chosen)}
        empty = sorted(absent - {row.vid for row in right})
        vids = [*(row.vid for row in right + wrong), *empty]
        return cls(names[key], right, wrong, empty, recordings_by_stem(Path(audio), vids))

    @property
    def label_count(self) -> int:
        return sum(len(row.windows) for row in self.right)


def teach(retriever: Retriever, labels: TeachingSet, words: str = "") -> ExampleQuery:
    """The sound's windows become examples, and what is most easily taken for it, `unlike`."""
    encode = lru_cache(maxsize=1)(lambda vid: retriever.encode(labels.paths[vid]))
    windows = [(row, at) for row in labels.right for at in range(len(row.windows))]
    spread = np.linspace(0, len(windows) - 1, min(len(windows), MOST_LIKE)).round().astype(int)
    like = [_example(encode(row.vid), row, at) for row, at in (windows[i] for i in spread)]
    query = ExampleQuery(like, (), words, labels.name)

    def others() -> Iterator[tuple[float, Example]]:
        vids = dict.fromkeys([*labels.empty, *(row.vid for row in labels.wrong)])
        for vid in tqdm(vids, "Looking for other sounds", unit="file", leave=False, disable=None):
            result = retriever.search(recording := encode(vid), query)
            if vid in labels.empty:
                for moment in result.candidates[:MOST_UNLIKE]:
                    if moment.end - moment.start <= 60:
                        level = _peak(result.relevance, moment.start, moment.end)
                        yield level, Example.of(recording, moment.start, moment.end)
                continue
            for row, at in _apart(labels.wrong, labels.right, vid):
                yield _peak(result.relevance, *row.windows[at]), _example(recording, row, at)

    closest = nlargest(MOST_UNLIKE, others(), key=lambda pair: pair[0])
    return replace(query, unlike=[other for level, other in closest if level >= _LEAST_RELEVANCE])


def _peak(curve: np.ndarray, start: float, end: float) -> float:
    return float(maxima_between(curve, np.array([start]), np.array([end]))[0])


def _apart(wrong: Sequence[Label], right: Sequence[Label], vid: str) -> Iterator[tuple[Label, int]]:
    """The windows of other sounds in a recording that do not overlap the sound itself."""
    taken = np.concatenate([np.zeros((0, 2)), *(row.windows for row in right if row.vid == vid)])
    for row in (row for row in wrong if row.vid == vid):
        yield from ((row, int(at)) for at in np.flatnonzero(~overlap(row.windows, taken).any(1)))


def _example(recording: Recording, row: Label, at: int) -> Example:
    low, high = (np.nan, np.nan) if row.frequencies is None else row.frequencies[at].tolist()
    start, end = row.windows[at].tolist()
    try:
        return Example.of(recording, start, end, None if np.isnan(low) else (low, high))
    except AmrError as error:
        raise AmrError(f"{row.place}: {error}") from error
