"""Encode a recording once, search it many times."""

from collections.abc import Collection, Sequence
from functools import cached_property, lru_cache, partial
from os import PathLike
from pathlib import Path

import numpy as np

from amr_core.core import limits
from amr_core.core.errors import AmrError
from amr_core.core.recording import Recording, Selection
from amr_core.core.results import Result, check_threshold
from amr_core.core.spans import Array
from amr_core.encoders import load_encoder
from amr_core.encoders.base import Encoder, TextFeatures
from amr_core.ensemble.fusion import Method
from amr_core.ensemble.manifest import Manifest
from amr_core.ensemble.members import Ensemble
from amr_core.ensemble.search import QuerySearch
from amr_core.evidence.example_search import ExampleSearch
from amr_core.evidence.likeness import example_notices
from amr_core.evidence.reading import query_logits
from amr_core.evidence.relevance import MEANING, combine
from amr_core.features.cache import FeatureCache
from amr_core.features.encoding import Progress
from amr_core.formats.survey import FileResult
from amr_core.query.examples import AnyQuery, ExampleQuery
from amr_core.query.grammar import Query, parse
from amr_core.query.notices import notices
from amr_core.query.paraphrases import Paraphraser
from amr_core.query.pooling import pool, pool_together
from amr_core.query.taught import load_sound, save_sound
from amr_core.runtime.devices import explain_memory_errors

AnyPath = str | PathLike[str]


class Retriever:
    """Finds the moments of a recording that match a description. Safe to share among threads.

    encoder      a name; by default FLAM, or the built-in encoder if FLAM cannot be downloaded
    checkpoint   that encoder's weights, from disk
    ensemble     an ensemble's folder or manifest; by default the shipped one
    device       such as "cpu" or "cuda"; by default the GPU if there is one
    paraphraser  an instruction model that rewords each query; by default none
    """

    @explain_memory_errors()
    def __init__(
        self,
        encoder: str | Encoder | None = None,
        checkpoint: AnyPath | None = None,
        ensemble: AnyPath | Manifest | None = None,
        device: str | None = None,
        paraphraser: str | None = None,
    ) -> None:
        if not isinstance(ensemble, Manifest):
            ensemble = Manifest.load(Path(ensemble) if ensemble else None)
        self.checkpoint = Path(checkpoint).absolute() if checkpoint else None
        if encoder is None or isinstance(encoder, str):
            name, self.checkpoint = ensemble.encoder_to_load(encoder, self.checkpoint)
            encoder = load_encoder(name, self.checkpoint, device)
        _check_match(ensemble, encoder)
        self.encoder, self.device_name = encoder, device  # the latter is for Ray's workers
        self.ensemble = Ensemble(ensemble, encoder.device, encoder.dtype)
        self.cache = FeatureCache()
        self.paraphraser = Paraphraser(paraphraser, encoder) if paraphraser else None
        # One query is often put to many files.
        self.embed_query = lru_cache(maxsize=64)(partial(pool, encoder.embed_text))

    @explain_memory_errors()
    def encode(
        self,
        path: AnyPath,
        progress: Progress | None = None,
        *,
        track: int | None = None,
        channel: int | None = None,
    ) -> Recording:
        """Read an audio or video file, from the cache if it has been met before.

        `progress` is called with the seconds done and the seconds expected (0 when unknown).
        `track` and `channel` count from 1; by default all are mixed.
        """
        recording = self.cache.encoded(
            Path(path), self.encoder, progress, Selection(track, channel)
        )
        recording.warn_if_damaged()
        return recording

    def save_sound(self, query: ExampleQuery, path: AnyPath) -> None:
        """Write a taught sound. It replaces no other kind of file."""
        self.understand(query)
        save_sound(query, Path(path))

    def load_sound(self, path: AnyPath) -> ExampleQuery:
        """Open a taught sound. If another encoder taught it, it is rebuilt from its audio."""
        return load_sound(Path(path), self.encoder.identity, self.encode)

    @explain_memory_errors()
    def search(
        self,
        recording: Recording,
        query: AnyQuery,
        wordings: Sequence[str] = (),
        threshold: float | None = None,
    ) -> Result:
        """`wordings` are other ways to say the query. `threshold` is the least score of a match."""
        self.check(recording)
        return self.prepare([query], wordings, threshold)[0](recording)

    def prepare(
        self,
        queries: Sequence[AnyQuery],
        wordings: Sequence[str] = (),
        threshold: float | None = None,
    ) -> list[QuerySearch]:
        """Do the part of each query's search that no recording changes."""
        check_threshold(threshold)
        read = [(query, *self.understand(query, wordings)) for query in queries]
        plain = [parsed for query, parsed, others in read if isinstance(query, str) and not others]
        embedded = pool_together(self.encoder.embed_text, plain) if len(plain) > 1 else {}
        return [
            self._search_for(query, parsed, others, threshold, embedded.get(parsed))
            for query, parsed, others in read
        ]

    def recombine(
        self,
        result: Result | FileResult,
        without: Collection[str] = (),
        iou: float | None = None,
        method: Method = "wbf",
    ) -> Result:
        """Fuse a result's members again, less those named in `without`. No head runs again."""
        whole = result.full if isinstance(result, FileResult) else result
        by_example = whole.reading and whole.reading.text is None
        ensemble = self.portable_ensemble if by_example else self.ensemble
        return ensemble.recombine(whole, without, iou, method)

    def understand(
        self, query: AnyQuery, wordings: Sequence[str] = ()
    ) -> tuple[Query, tuple[str, ...]]:
        """The query's clauses, and every wording that is pooled with it."""
        if isinstance(query, ExampleQuery):
            for example in query.examples:
                self.check(example.excerpt)
            if wordings and not query.words:
                raise AmrError("Other wordings need a query in words.")
            return query.parsed, self.understand(query.words, wordings)[1] if query.words else ()
        parsed = parse(query)
        others = [wordings] if isinstance(wordings, str) else list(wordings)
        if len(others) > limits.WORDINGS:
            raise AmrError(f"Give at most {limits.WORDINGS} other wordings.")
        if self.paraphraser:
            others += self.paraphraser(parsed.text)
        return parsed, tuple(dict.fromkeys(parse(wording).text for wording in others))

    @cached_property
    def portable_ensemble(self) -> Ensemble:
        """What searches by example. Heads that read raw features need words, so cannot."""
        if all(group.config.inputs == "portable" for group in self.ensemble.groups):
            return self.ensemble
        return Ensemble(Manifest.load(None), self.encoder.device, self.encoder.dtype)

    def _search_for(
        self,
        query: AnyQuery,
        parsed: Query,
        others: tuple[str, ...],
        threshold: float | None,
        text: TextFeatures | None,
    ) -> QuerySearch:
        """`text` is the query's embedding, if that is at hand."""
        embeddings: list[TextFeatures | None]
        if isinstance(query, ExampleQuery):
            ensemble, embeddings, meaning = self.portable_ensemble, [None], None
            interpretation, notes = query.interpretation, example_notices(query)
            if query.words:
                words = parse(query.words)
                notes += notices(words, self.embed_query(words, others))
                meaning = partial(self._meaning, words, others)
            by_example = ExampleSearch(query, meaning)
            logits_of, verify = partial(_as_one_clause, by_example), by_example.verify
        else:
            ensemble, texts = self.ensemble, [text or self.embed_query(parsed, others)]
            if others and not all(member.pooled for member in ensemble.manifest.members):
                texts.append(self.embed_query(parsed, ()))
            logits_of, embeddings = partial(self._word_logits, parsed, texts), [*texts]
            interpretation, notes, verify = str(parsed), notices(parsed, texts[0]), None
        return QuerySearch(
            ensemble=ensemble,
            encoder=self.encoder.name,
            query=parsed,
            embeddings=tuple(embeddings),
            logits_of=logits_of,
            threshold=ensemble.manifest.threshold if threshold is None else threshold,
            wordings=others,
            interpretation=interpretation,
            notices=notes,
            verify=verify,
        )

    def _word_logits(
        self, words: Query, embeddings: Sequence[TextFeatures], recording: Recording
    ) -> Array:
        return np.stack([query_logits(self.encoder, recording, words, each) for each in embeddings])

    def _meaning(self, words: Query, wordings: tuple[str, ...], recording: Recording) -> Array:
        logits = query_logits(self.encoder, recording, words, self.embed_query(words, wordings))
        curve = combine(words, logits)[MEANING]
        return -curve if words.negated else curve

    def check(self, recording: Recording) -> None:
        """Refuse a recording that a search cannot use."""
        if not isinstance(recording, Recording):
            raise TypeError("search takes what encode returns: search(encode(path), query).")
        if recording.encoder != self.encoder.identity:
            raise AmrError(
                f"{recording.path.name} was encoded by another encoder; encode it again."
            )


def _as_one_clause(search: ExampleSearch, recording: Recording) -> Array:
    """[1, 2, steps]: the same curve for the whole query and for its one clause."""
    return np.tile(search.logits(recording), (1, 2, 1))


def _check_match(ensemble: Manifest, encoder: Encoder) -> None:
    if ensemble.encoder is None and not encoder.aligned:
        raise AmrError(
            f"The encoder {encoder.name} does not align audio with text, so it needs an ensemble "
            "of heads trained on it; see `amr train`."
        )
    if ensemble.encoder and ensemble.encoder.identity != encoder.identity:
        raise AmrError(
            f"This ensemble was trained on the features of {ensemble.encoder.identity}, "
            f"and cannot read those of {encoder.identity}."
        )
