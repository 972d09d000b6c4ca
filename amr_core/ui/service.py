"""A visitor's work put to the retrievers, independent of HTTP and of Gradio."""

import io
from collections.abc import Hashable, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np
import soundfile

from amr_core.archive import Archive
from amr_core.archive.description import Describer
from amr_core.audio.clips import read_clip
from amr_core.core.errors import AmrError
from amr_core.core.recording import EVERYTHING, Recording, Selection
from amr_core.core.results import Result
from amr_core.encoders.base import load_audio_tower
from amr_core.features.cache import FeatureCache
from amr_core.features.encoding import Progress, encode_samples
from amr_core.formats.survey import FileInfo, FileResult, Survey
from amr_core.query.examples import AnyQuery, Example, ExampleQuery, check_example
from amr_core.retriever import Retriever
from amr_core.runtime.digests import text_digest
from amr_core.ui.hosted import HostedArchive, Stamp, renamed, stamp
from amr_core.ui.marks import Reranker, combined, marked_candidates, with_marks
from amr_core.ui.preview import Preview
from amr_core.ui.sources import Source, Sources
from amr_core.ui.work import QUERIES, Clip, Query, SourceName, Work

_PLAYBACK_RATES = 8000, 48000  # Hz; FLAC and every browser take any rate between these
_RESULTS = 4 * QUERIES  # kept for each source


class NotSurveyedError(AmrError):
    """The archive's results are not in memory, as after a restart."""


@dataclass(frozen=True)
class _Surveyed:
    """A search of the archive, and the state of each file, by name."""

    survey: Survey
    stamps: dict[str, Stamp | None]
    digests: dict[str, str]


class Service:
    """Unless `keep_features`, an upload's features are cached in its own folder and go with it."""

    def __init__(
        self, retrievers: Sequence[Retriever], sources: Sources, keep_features: bool
    ) -> None:
        self.retrievers = {retriever.encoder.name: retriever for retriever in retrievers}
        self.sources, self.keep_features = sources, keep_features
        self._describer = cache(Describer)

    def retriever(self, work: Work) -> Retriever:
        name = work.encoder or next(iter(self.retrievers))
        if name not in self.retrievers:
            raise AmrError(f"This server offers the encoders {', '.join(self.retrievers)}.")
        return self.retrievers[name]

    def describer(self, work: Work) -> Describer:
        return self._describer(self.retriever(work))

    def prepare(self) -> None:
        """Load what the first recording will need, while the visitor is still choosing one."""
        retriever = next(iter(self.retrievers.values()))
        load_audio_tower(retriever.encoder)
        if retriever.encoder.aligned:
            self._describer(retriever)

    def source(self, work: Work, file: str = "") -> Source:
        return self.sources.get(work.source(0, file))

    def recording(self, work: Work, file: str = "", progress: Progress | None = None) -> Recording:
        if not work.partial:
            return self._encoded(work, work.source(0, file), work.selection, progress)
        key = self.retriever(work).encoder.name, work.selection
        # In this order, since the whole is stored before the preview goes.
        part = self.preview(work)
        if not (recording := self.source(work).recall("recordings", key) or part):
            raise AmrError("The recording is not encoded yet.")
        return recording

    def preview(self, work: Work) -> Recording | None:
        key = self.retriever(work).encoder.name, work.selection
        preview = self.source(work).previews.get(key)
        return preview.recording if preview else None

    def sound(self, work: Work, file: str, start: float, end: float) -> bytes:
        """A span as FLAC, which browsers decode whatever the source's format."""
        info = self.source(work, file).files.get(work.selection) or self.recording(work, file)
        rate = int(np.clip(info.sample_rate, *_PLAYBACK_RATES))
        samples = np.nan_to_num(read_clip(info, start, end, rate)).clip(-1, 1)
        soundfile.write(flac := io.BytesIO(), samples, rate, format="FLAC")
        return flac.getvalue()

    def understood(self, work: Work, query: Query) -> tuple[AnyQuery, list[str]]:
        """The retriever's query and its other wordings. A bad one is refused before encoding."""
        retriever, (words, *others) = self.retriever(work), query.text.split("|")
        asked: AnyQuery = words
        if query.like or query.unlike or query.sound is not None:
            like, unlike = ([self._example(work, c) for c in s] for s in (query.like, query.unlike))
            if query.sound is not None:
                source = self.sources.get(work.source(query.sound))
                sound = self._retriever_for(work, source).load_sound(source.path)
                like, unlike, words = [*sound.like, *like], [*sound.unlike, *unlike], sound.words
            asked = ExampleQuery(like, unlike, words, query.name)
        wordings = [wording for wording in others if wording.strip()]
        retriever.understand(asked, wordings)
        return asked, wordings

    def searched(self, work: Work, query: Query, file: str = "") -> Result:
        """With all members and the ensemble's own fusion."""

        def search() -> Result:
            asked, wordings = self.understood(work, query)
            return self.retriever(work).search(self.recording(work, file), asked, wordings)

        return self.source(work, file).memoised("results", self.key(work, query), search, _RESULTS)

    def fused(self, work: Work, query: Query, file: str = "") -> Result:
        """With the members, fusion and threshold that the visitor has set."""
        retriever, result = self.retriever(work), self.searched(work, query, file)
        if (fusion := _fusion(work)) != ((), None, "wbf"):
            key, whole = (self.key(work, query), fusion), result
            result = self.source(work, file).memoised(
                "fused", key, lambda: retriever.recombine(whole, *fusion), _RESULTS
            )
        return replace(result, threshold=self.threshold(work, query))

    def threshold(self, work: Work, query: Query) -> float:
        usual = self.retriever(work).ensemble.manifest.threshold
        return usual if query.threshold is None else query.threshold

    def search_archive(self, work: Work, query: Query, progress: Progress) -> str:
        """Search the archive as it is now. Returns a name for that state, the query's `listing`."""
        source, archive = self.source(work), self._archive
        stamps = archive.stamps()
        if not stamps:
            raise AmrError("The archive holds no recordings.")
        listing = text_digest(sorted(stamps.items()))

        def search() -> _Surveyed:
            asked, wordings = self.understood(work, query)
            files = Archive(
                self.retriever(work), archive.folder, None, None, archive.follow_links, progress
            )
            survey = files.survey([asked], wordings, self.least_score(work, query))
            survey = archive.without_paths(survey)
            return _Surveyed(survey, stamps, archive.digests(info.name for info in survey.files))

        source.memoised("surveys", self._survey_key(work, query, listing), search, _RESULTS)
        return listing

    def check_unchanged(self, work: Work, query: Query, files: Sequence[str]) -> None:
        """A hit in a file that has changed since would stand for another sound."""
        for name in files if work.is_archive else ():
            path, stamps = self._archive.path_of(name), self._surveyed(work, query).stamps
            if not path or stamp(path) != stamps.get(name):
                raise AmrError(f"{name} has changed since the search; search again.")

    def digests(self, work: Work, query: Query) -> dict[str, str]:
        """Of the archive's files that were searched."""
        if work.is_archive:
            return self._surveyed(work, query).digests
        named = work.sources[0]
        return self._archive.digests([named.name]) if named.kind == "archive" else {}

    def found(self, work: Work, query: Query) -> Survey:
        """The results for the recording or the archive, with no path of the server's in them."""
        if work.is_archive:
            return self._surveyed(work, query).survey
        return Survey([renamed(FileResult.of(self.fused(work, query)), self.source(work).name)])

    def reranked(self, work: Work, query: Query) -> Survey:
        """Under the query's name and threshold, with scores that allow for its verdicts."""
        survey, threshold = self.found(work, query), self.threshold(work, query)
        if marked := marked_candidates(survey, query.marks):
            key, found = (self._survey_key(work, query, query.listing), _fusion(work)), survey
            reranker = self.source(work).memoised("reviews", key, lambda: Reranker(found), QUERIES)
            survey = reranker.reranked(marked)
        name = " ".join(query.name.split())
        return survey.map(lambda result: replace(result, query=name, threshold=threshold))

    def finished(self, work: Work, queries: Sequence[Query]) -> Survey:
        """What is exported and counted: the matches, reviewed and reshaped."""
        surveys = [with_marks(self.reranked(work, query), query) for query in queries]
        return combined(surveys).edited(**work.edits.model_dump())

    def key(self, work: Work, query: Query) -> Hashable:
        """All that a search depends on, but for what is searched."""
        used = {clip.source for clip in (*query.like, *query.unlike)} | {query.sound or 0}
        tokens = tuple((index, work.source(index).token) for index in sorted(used))
        asked = query.model_dump_json(include={"name", "text", "like", "unlike", "sound"})
        seconds = work.partial and self.recording(work).duration
        return self.retriever(work).encoder.name, work.selection, asked, tokens, seconds

    def least_score(self, work: Work, query: Query) -> float:
        """An archive's search finds what can reach its threshold, so it serves any higher one."""
        return min(self.threshold(work, query), self.retriever(work).ensemble.manifest.threshold)

    def _survey_key(self, work: Work, query: Query, listing: str) -> Hashable:
        return self.key(work, query), work.is_archive and (listing, self.least_score(work, query))

    def _surveyed(self, work: Work, query: Query) -> _Surveyed:
        key = self._survey_key(work, query, query.listing)
        if (surveyed := self.source(work).recall("surveys", key)) is None:
            raise NotSurveyedError("The server no longer holds this search; it is run again.")
        return surveyed

    @property
    def _archive(self) -> HostedArchive:
        if not self.sources.archive:
            raise AmrError("The server offers no archive.")
        return self.sources.archive

    def _example(self, work: Work, clip: Clip) -> Example:
        def refuse_long(done: float, expected: float) -> None:  # before hours of it are encoded
            check_example(0, max(done, expected), None)

        if clip.source:
            return Example.of(
                self._encoded(work, work.source(clip.source), EVERYTHING, refuse_long)
            )
        if clip.digest and self._archive.digests([clip.file]).get(clip.file) != clip.digest:
            raise AmrError(f"{clip.file} has changed since it gave the example; select it again.")
        return Example.of(self.recording(work, clip.file), clip.start, clip.end)

    def _encoded(
        self, work: Work, named: SourceName, selection: Selection, progress: Progress | None
    ) -> Recording:
        source = self.sources.get(named)
        key, preview = (
            (self.retriever(work).encoder.name, selection),
            Preview(source.path, selection),
        )

        def report(done: float, expected: float) -> None:
            self.sources.get(named)  # stops the work once the visitor has closed it
            if progress:
                progress(done, expected)

        def encode() -> Recording:
            retriever = self._retriever_for(work, source)
            if retriever.cache.encode is encode_samples:  # and not on ZeroGPU
                retriever.cache.encode = partial(encode_samples, preview=preview.offer)
            source.previews.setdefault(key, preview)
            recording = retriever.encode(source.path, report, **vars(selection))
            source.files[selection] = FileInfo.of(recording, source.name)
            source.duration = recording.duration
            return recording

        try:
            return source.memoised("recordings", key, encode, 2)
        finally:
            if source.previews.get(key) is preview:
                del source.previews[key]

    def _retriever_for(self, work: Work, source: Source) -> Retriever:
        """A copy, with a cache of its own that may be changed."""
        retriever = copy(self.retriever(work))
        folder = None if self.keep_features or not source.folder else source.folder / "cache"
        retriever.cache = FeatureCache(folder or retriever.cache.folder, retriever.cache.encode)
        return retriever


def _fusion(work: Work) -> tuple:
    """The arguments of `Retriever.recombine`. An archive is always fused in the usual way."""
    return ((), None, "wbf") if work.is_archive else (tuple(work.without), work.iou, work.method)
