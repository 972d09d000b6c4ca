"""What the page asks of the retrievers, independent of HTTP and of Gradio."""

import io
import json
import shutil
from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar

import numpy as np
import soundfile
from pydantic import BaseModel

from amr_core.archive import Archive
from amr_core.audio.clips import read_clip, write_clips
from amr_core.core.errors import AmrError
from amr_core.core.recording import Recording, Selection
from amr_core.core.results import Result
from amr_core.ensemble.fusion import Method
from amr_core.ensemble.manifest import Share
from amr_core.features.cache import FeatureCache
from amr_core.features.encoding import Progress
from amr_core.formats.exports import FORMATS
from amr_core.formats.survey import FileInfo, FileResult, Survey
from amr_core.retriever import Retriever
from amr_core.runtime.files import ASSETS, write_text
from amr_core.runtime.settings import settings
from amr_core.ui.hosted import HostedArchive, renamed
from amr_core.ui.sources import Source, Sources
from amr_core.ui.standalone import timeline_page

QUERIES = 6  # on one timeline
# For each kind of export: its title, its suffix, and whether it can hold an archive's results.
EXPORTS = {
    **{k: (f.title, f.suffix, f.several_files) for k, f in FORMATS.items() if k != "table"},
    "clips": ("Audio clips", ".zip", True),
    "timeline": ("Timeline page", ".html", False),
}
_PLAYBACK_RATES = 8000, 48000  # Hz; FLAC and every browser take any rate between these
Key = TypeVar("Key")
Value = TypeVar("Value")


class Options(BaseModel, extra="forbid"):
    """The page sends these with every call, so the server needs no memory of a visitor."""

    token: str
    encoder: str = ""  # by default the host's first
    track: int | None = None
    channel: int | None = None
    without: list[str] = []
    iou: Share | None = None
    method: Method = "wbf"
    threshold: Share | None = None

    @property
    def selection(self) -> Selection:
        return Selection(self.track, self.channel)


class Service:
    """Unless `keep_features`, an upload's features are cached in its own folder and go with it."""

    def __init__(
        self,
        retrievers: Sequence[Retriever],
        sources: Sources,
        archive: HostedArchive | None,
        keep_features: bool,
    ) -> None:
        self.retrievers = {retriever.encoder.name: retriever for retriever in retrievers}
        self.sources = sources
        self.archive = archive
        self.keep_features = keep_features
        self.examples = json.loads((ASSETS / "examples.json").read_bytes())

    def open_hosted(self, collection: str, name: str) -> Source:
        """One of the host's recordings, or with no name the whole archive."""
        offered = {}
        if collection == "examples":
            offered = {example["file"]: ASSETS / example["file"] for example in self.examples}
        elif collection == "archive" and self.archive:
            offered = self.archive.files() if name else {"": self.archive.folder}
        if name not in offered:
            raise AmrError("The server offers no such recording.")
        source = self.sources.add()
        source.name, source.path = name or "archive", offered[name]
        return source

    def recording(self, options: Options, progress: Progress | None = None) -> Recording:
        source, retriever = self.sources.get(options.token), self._retriever(options)

        def report(done: float, expected: float) -> None:
            self.sources.get(options.token)  # stops the work once the visitor has closed it
            if progress:
                progress(done, expected)

        key = retriever.encoder.name, options.selection
        if (recording := source.recordings.get(key)) is None:
            if source.uploaded and not self.keep_features:
                retriever = copy(retriever)
                retriever.cache = FeatureCache(source.folder / "cache", retriever.cache.encode)
            recording = retriever.encode(source.path, report, **vars(options.selection))
            source.recordings = _newest(2, source.recordings, key, recording)
            source.files[options.selection] = FileInfo.of(recording, source.name)
            source.duration = recording.duration
        return recording

    def file(self, token: str, selection: Selection) -> FileInfo:
        if (info := self.sources.get(token).files.get(selection)) is None:
            raise AmrError("The recording plays once it is encoded.")
        return info

    def searched(self, options: Options, text: str) -> Result:
        """With all members and the ensemble's own fusion."""
        source, retriever = self.sources.get(options.token), self._retriever(options)
        key = retriever.encoder.name, options.selection, text
        if (result := source.results.get(key)) is None:
            query, wordings = _query_and_wordings(text)
            retriever.understand(query, wordings)  # a bad query is refused before any encoding
            result = retriever.search(self.recording(options), query, wordings)
            source.results = _newest(2 * QUERIES, source.results, key, result)
        return result

    def fused(self, options: Options, text: str) -> Result:
        """With the members, fusion and threshold that the visitor has set."""
        retriever, result = self._retriever(options), self.searched(options, text)
        is_usual_iou = options.iou in (None, retriever.ensemble.manifest.fusion_iou)
        if options.without or options.method != "wbf" or not is_usual_iou:
            result = retriever.recombine(result, options.without, options.iou, options.method)
        return result if options.threshold is None else replace(result, threshold=options.threshold)

    def survey(self, options: Options, texts: Sequence[str]) -> Survey:
        """The results for a recording or the archive, with no path of the server's in them."""
        source = self.sources.get(options.token)
        if self.archive and source.path == self.archive.folder:
            surveys = [self._archive_survey(self.archive, options, text) for text in texts]
            return Survey((result for survey in surveys for result in survey), surveys[0].skipped)
        results = [self.fused(options, text) for text in texts]
        info = self.file(options.token, options.selection)
        return Survey(renamed(FileResult.of(result, info), source.name) for result in results)

    def export(self, options: Options, texts: Sequence[str], kind: str) -> str:
        """Write an export where `exported` finds it, and suggest a name for it."""
        source, path = self.sources.get(options.token), self.exported(options.token, kind)
        if kind == "timeline":
            write_text(path, timeline_page([self.fused(options, text) for text in texts]))
        elif kind == "clips":
            _zip_clips(self.survey(options, texts), path)
        else:
            write_text(path, FORMATS[kind](self.survey(options, texts)))
        return Path(source.name).stem + EXPORTS[kind][1]

    def exported(self, token: str, kind: str) -> Path:
        if kind not in EXPORTS:
            raise AmrError(f"Choose an export from {', '.join(EXPORTS)}.")
        return self.sources.get(token).folder / "exports" / (kind + EXPORTS[kind][1])

    def sound(self, token: str, selection: Selection, start: float, end: float) -> bytes:
        """A span as FLAC, which browsers decode whatever the source's format."""
        info = self.file(token, selection)
        rate = int(np.clip(info.sample_rate, *_PLAYBACK_RATES))
        samples = np.nan_to_num(read_clip(info, start, end, rate)).clip(-1, 1)
        soundfile.write(flac := io.BytesIO(), samples, rate, format="FLAC")
        return flac.getvalue()

    def _archive_survey(self, archive: HostedArchive, options: Options, text: str) -> Survey:
        """A search finds only what can reach its threshold, so it also serves any higher one."""
        source, retriever = self.sources.get(options.token), self._retriever(options)
        default = retriever.ensemble.manifest.threshold
        threshold = default if options.threshold is None else options.threshold
        survey = source.surveys.get(key := (retriever.encoder.name, text))
        if not survey or threshold < survey[0].threshold:
            query, wordings = _query_and_wordings(text)
            files = Archive(retriever, archive.folder, follow_links=archive.follow_links)
            survey = archive.without_paths(files.survey([query], wordings, threshold))
            source.surveys = _newest(2, source.surveys, key, survey)
        return survey.map(lambda result: replace(result, threshold=threshold))

    def _retriever(self, options: Options) -> Retriever:
        name = options.encoder or next(iter(self.retrievers))
        if name not in self.retrievers:
            raise AmrError(f"This server offers the encoders {', '.join(self.retrievers)}.")
        return self.retrievers[name]


def _query_and_wordings(text: str) -> tuple[str, list[str]]:
    """In the page, other wordings follow the query, each after a "|"."""
    query, *others = text.split("|")
    return query, [wording for wording in others if wording.strip()]


def _newest(count: int, table: dict[Key, Value], key: Key, value: Value) -> dict[Key, Value]:
    """A new table with this item and those added last, so that no thread sees one half changed."""
    return dict([*table.items(), (key, value)][-count:])


def _zip_clips(survey: Survey, path: Path) -> None:
    samples = sum((m.end - m.start) * r.info.sample_rate for r in survey for m in r.moments)
    if samples == 0:
        raise AmrError("There are no moments to cut; lower the threshold.")
    if 8 * samples > settings().largest_upload:  # as 32-bit stereo
        raise AmrError("These clips are too large for one download; raise the threshold.")
    with TemporaryDirectory() as folder:
        write_clips(survey, Path(folder))
        shutil.make_archive(str(path.with_suffix("")), "zip", folder)
