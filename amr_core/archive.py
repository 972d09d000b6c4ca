"""Many recordings searched as one."""

import heapq
import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path

import numpy as np
from tqdm import tqdm

from amr_core.curves import rolling_mean
from amr_core.encoders import load_encoder
from amr_core.encoders.base import Encoder
from amr_core.encoders.joined import Joined
from amr_core.encoding import encode_file
from amr_core.errors import AmrError, RecordingError
from amr_core.folders import recordings_in
from amr_core.hardware import choose_device
from amr_core.heads.evidence import combine
from amr_core.heads.reading import relevance_logits
from amr_core.recording import GRID_RATE, Recording
from amr_core.results import Member, Moment, Result
from amr_core.retriever import AnyPath, Retriever
from amr_core.spans import runs
from amr_core.workers import each

log = logging.getLogger(__name__)

STRETCH = 50  # seconds; the shipped heads' windows start at these steps in any search
LEAST_HEARD = 5 * 3600  # seconds that the ensemble hears, so all of a small archive
SHARE_HEARD = 0.05  # of a large one


@dataclass
class IndexCount:
    encoded: int = 0
    unchanged: int = 0
    skipped: list[Path] = field(default_factory=list)


class Archive:
    """Files and folders. A file that cannot be read is passed over with a notice."""

    def __init__(self, retriever: Retriever, paths: Iterable[AnyPath]) -> None:
        self.retriever = retriever
        self.paths = [Path(path) for path in paths]

    def index(self, ray_address: str | None = None) -> IndexCount:
        """Encode what is new or changed, and keep it beyond the cache's size bound."""
        cache, encoder = self.retriever.cache, self.retriever.encoder
        count, keys = IndexCount(), {}

        def new_files() -> Iterator[Path]:
            for path in tqdm(recordings_in(self.paths), "Indexing", unit="file", disable=None):
                try:
                    keys[path.absolute()] = key = cache.key(path, encoder.identity)
                except (RecordingError, OSError) as error:
                    _pass_over(path, error, count.skipped)
                    continue
                if cache.pin(key, path):
                    count.unchanged += 1
                else:
                    yield path.absolute()

        source: Callable[[], Encoder] = lambda: encoder  # noqa: E731
        if ray_address:  # a worker loads its own copy, once
            source = partial(
                _worker_encoder, type(encoder), encoder.name, self.retriever.checkpoint
            )
        for path, outcome in each(partial(_encode, source), new_files(), ray_address):
            if isinstance(outcome, Exception):
                _pass_over(path, outcome, count.skipped)
            elif outcome.encoder != encoder.identity:
                raise AmrError(f"A worker has other weights for {encoder.name} than this machine.")
            else:
                outcome.warn_if_damaged()
                cache.pin(keys[path], path, outcome)
                count.encoded += 1
        return count

    def search(
        self,
        query: str,
        wordings: Sequence[str] = (),
        threshold: float | None = None,
        exhaustive: bool = False,
    ) -> list[Result]:
        """A result for each file, with its moments and their votes, but no curves or other spans.

        Unless `exhaustive`, the relevance curve alone picks the stretches that the ensemble hears.
        """
        retriever = self.retriever
        parsed, others = retriever.understand(query, wordings)
        text = retriever.embed_query(parsed, others)
        outlines, promise, skipped = [], [], list[Path]()
        for path in tqdm(
            recordings_in(self.paths), "Listening", unit="file", delay=1, disable=None
        ):
            try:
                recording = retriever.encode(path)
            except (RecordingError, OSError) as error:
                _pass_over(path, error, skipped)
                continue
            outlines.append(replace(recording.excerpt(0, 0), duration=recording.duration))
            promise.append(
                _promise(combine(parsed, relevance_logits(retriever.encoder, recording, text)))
            )
        if skipped:
            log.warning("Searched %d files and passed over %d.", len(outlines), len(skipped))
            if not outlines:
                raise AmrError("None of the files could be searched.")

        chosen = np.ones(sum(map(len, promise)), bool)
        if not exhaustive and retriever.encoder.aligned:
            chosen = _likeliest(promise, [outline.duration for outline in outlines])
        least = retriever.ensemble.manifest.threshold if threshold is None else threshold
        specs = retriever.ensemble.manifest.members
        voters = tuple(
            Member(s.name, s.family, s.weight, np.zeros((0, 3)), None, s.kind) for s in specs
        )
        results = []
        shares = np.split(chosen, np.cumsum([len(own) for own in promise], dtype=int))
        for outline, own in zip(outlines, shares, strict=False):
            found = self._moments(outline.path, own, query, wordings) if own.any() else []
            best = tuple(heapq.merge(*found, key=lambda moment: -moment.score))
            name = retriever.encoder.name
            results.append(
                Result(parsed.text, name, outline, best, least, voters, np.zeros(0), others)
            )
        return results

    def _moments(
        self, path: Path, chosen: np.ndarray, query: str, wordings: Sequence[str]
    ) -> list[list[Moment]]:
        """For each run of chosen stretches, the moments that reach into it."""
        recording, found = self.retriever.cache.encoded(path, self.retriever.encoder), []
        for start, end in (runs(chosen, bridge=2) * STRETCH).tolist():
            offset = max(0, start - STRETCH)  # a stretch either side gives the heads their context
            excerpt = recording.excerpt(offset, end + STRETCH)
            moments = self.retriever.search(excerpt, query, wordings).candidates
            moved = (moment.shifted(offset) for moment in moments)
            found.append([moment for moment in moved if moment.end > start and moment.start < end])
        return found


def _promise(curves: np.ndarray) -> np.ndarray:
    """For each stretch, how high the query's curve rises, and how far above its surroundings."""
    meaning = rolling_mean(curves[0], 0.5)
    merit = 2 * meaning - rolling_mean(meaning, 60)
    return np.maximum.reduceat(merit, np.arange(0, len(merit), STRETCH * GRID_RATE))


def _likeliest(promise: list[np.ndarray], durations: list[float]) -> np.ndarray:
    """Which of all the files' stretches, in a row, the ensemble should hear."""
    total = sum(durations)
    if total <= LEAST_HEARD:
        return np.ones(sum(map(len, promise)), bool)
    left = [d - STRETCH * np.arange(len(own)) for d, own in zip(durations, promise, strict=True)]
    seconds, budget = np.concatenate(left).clip(max=STRETCH), max(LEAST_HEARD, SHARE_HEARD * total)
    message = "Searching the likeliest %.0f of %.0f minutes; an exhaustive search finds more."
    log.info(message, budget / 60, total / 60)
    order = np.argsort(-np.concatenate(promise), kind="stable")
    return (np.cumsum(seconds[order]) <= budget)[np.argsort(order)]


@cache
def _worker_encoder(kind: Callable[..., Encoder], name: str, checkpoint: Path | None) -> Encoder:
    return load_encoder(name, checkpoint) if kind is Joined else kind(checkpoint, choose_device())


def _encode(source: Callable[[], Encoder], path: Path) -> Recording | Exception:
    encoder = source()
    try:
        return encode_file(path, encoder)
    except (RecordingError, OSError) as error:
        return error


def _pass_over(path: Path, error: Exception, skipped: list[Path]) -> None:
    log.warning("Passed over %s: %s", path, getattr(error, "strerror", None) or error)
    skipped.append(path)
