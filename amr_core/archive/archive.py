"""Many recordings searched as one."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path

import numpy as np
from tqdm import tqdm

from amr_core.archive import screening
from amr_core.audio.folders import recordings_in
from amr_core.core.errors import AmrError, RecordingError
from amr_core.core.recording import Recording
from amr_core.core.results import Member, Moment, Result
from amr_core.encoders import load_encoder
from amr_core.encoders.base import Encoder
from amr_core.encoders.joined import Joined
from amr_core.evidence.reading import relevance_logits
from amr_core.evidence.relevance import combine
from amr_core.features.encoding import encode_file
from amr_core.retriever import AnyPath, Retriever
from amr_core.runtime.cluster import cluster_map
from amr_core.runtime.devices import choose_device

log = logging.getLogger(__name__)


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
        for path, outcome in cluster_map(partial(_encode, source), new_files(), ray_address):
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
        retriever, manifest = self.retriever, self.retriever.ensemble.manifest
        # Heads that read raw features can find what the relevance curve does not show.
        first_pass = not exhaustive and manifest.encoder is None
        parsed, others = retriever.understand(query, wordings)
        text = retriever.embed_query(parsed, others)
        outlines, promises, skipped = [], [], list[Path]()
        for path in tqdm(
            recordings_in(self.paths), "Listening", unit="file", delay=1, disable=None
        ):
            try:
                recording = retriever.encode(path)
            except (RecordingError, OSError) as error:
                _pass_over(path, error, skipped)
                continue
            outlines.append(replace(recording.excerpt(0, 0), duration=recording.duration))
            if first_pass:
                logits = relevance_logits(retriever.encoder, recording, text)
                promises.append(screening.screening_scores(combine(parsed, logits)))
        if skipped:
            log.warning("Searched %d files and passed over %d.", len(outlines), len(skipped))
            if not outlines:
                raise AmrError("None of the files could be searched.")

        chosen = [np.ones(1, bool)] * len(outlines)
        if first_pass:
            chosen = screening.choose_stretches(
                promises, [outline.duration for outline in outlines]
            )
        files = (
            (retriever.cache.encoded(outline.path, retriever.encoder), own)
            for outline, own in zip(outlines, chosen, strict=True)
            if own.any()
        )
        found: dict[str, list[Moment]] = defaultdict(list)
        for moment in screening.moments_in(
            files, lambda recording: retriever.search(recording, query, wordings).candidates
        ):
            found[moment.file].append(moment)

        least = manifest.threshold if threshold is None else threshold
        voters = tuple(
            Member(s.name, s.family, s.weight, np.zeros((0, 3)), None, s.kind)
            for s in manifest.members
        )
        name, results = retriever.encoder.name, []
        for outline in outlines:
            best = tuple(sorted(found[str(outline.path)], key=lambda moment: -moment.score))
            results.append(
                Result(parsed.text, name, outline, best, least, voters, np.zeros(0), others)
            )
        return results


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
