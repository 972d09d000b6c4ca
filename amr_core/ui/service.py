"""What the page asks of the retrievers, apart from how the asking travels."""

import io
import json
import os
import shutil
from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import numpy as np
import soundfile
from pydantic import BaseModel, Field

from amr_core.archive import Archive
from amr_core.audio.clips import read_clip, write_clips
from amr_core.audio.folders import recordings_in
from amr_core.core.errors import AmrError
from amr_core.core.recording import Recording
from amr_core.core.results import Result
from amr_core.ensemble.fusion import Method
from amr_core.features.cache import FeatureCache
from amr_core.features.encoding import Progress
from amr_core.formats.exports import FORMATS
from amr_core.retriever import Retriever
from amr_core.runtime.files import ASSETS, write_text
from amr_core.runtime.settings import settings
from amr_core.ui.sources import Source, Sources
from amr_core.ui.standalone import timeline_page

QUERIES = 6  # on one timeline
# For each kind of export: its title, its suffix, and whether it can hold an archive's results.
EXPORTS = {
    **{k: (f.title, f.suffix, f.several_files) for k, f in FORMATS.items() if k != "table"},
    "clips": ("Audio clips", ".zip", True),
    "timeline": ("Timeline page", ".html", False),
}
Share = Annotated[float, Field(ge=0, le=1)]


class Settings(BaseModel, extra="forbid"):
    """The page sends these with every call, so the server needs no memory of a visitor."""

    token: str
    encoder: str = ""  # by default the host's first
    without: list[str] = []
    iou: Share | None = None
    method: Method = "wbf"
    threshold: Share | None = None


class Service:
    """Unless `keep_features`, an upload's features are cached in its own folder and go with it."""

    def __init__(
        self,
        retrievers: Sequence[Retriever],
        sources: Sources,
        archive: Path | None,
        keep_features: bool,
    ) -> None:
        if archive and not archive.is_dir():
            raise AmrError(f"{archive} is not a folder.")
        self.retrievers = {retriever.encoder.name: retriever for retriever in retrievers}
        self.sources = sources
        self.archive = archive.resolve() if archive else None
        self.keep_features = keep_features
        self.examples = json.loads((ASSETS / "examples.json").read_bytes())

    def lend(self, shelf: str, name: str) -> Source:
        """One of the host's recordings, or with no name the whole archive."""
        offered = {}
        if shelf == "examples":
            offered = {example["file"]: ASSETS / example["file"] for example in self.examples}
        elif shelf == "archive" and self.archive:
            files = recordings_in([self.archive]) if name else []
            offered = {"": self.archive} | {self._archive_name(path): path for path in files}
        if name not in offered:
            raise AmrError("The server offers no such recording.")
        source = self.sources.add()
        source.name, source.path = name or "archive", offered[name]
        return source

    def recording(self, settings: Settings, progress: Progress | None = None) -> Recording:
        source, retriever = self.sources.get(settings.token), self._retriever(settings)

        def report(done: float, expected: float) -> None:
            self.sources.get(settings.token)  # stops the work once the visitor has closed it
            if progress:
                progress(done, expected)

        recording = source.recordings.get(retriever.encoder.name)
        if recording is None:
            if source.uploaded and not self.keep_features:
                retriever = copy(retriever)
                retriever.cache = FeatureCache(source.folder / "cache", retriever.cache.encode)
            recording = retriever.encode(source.path, report)
            source.recordings[retriever.encoder.name] = recording
            source.duration = recording.duration
        return recording

    def searched(self, settings: Settings, text: str) -> list[Result]:
        """With all members, for each recording. Bars part a query from its other wordings."""
        source, retriever = self.sources.get(settings.token), self._retriever(settings)
        key = (retriever.encoder.name, text)
        if (results := source.results.get(key)) is None:
            query, *others = text.split("|")
            wordings = [wording for wording in others if wording.strip()]
            if source.path == self.archive:
                results = Archive(retriever, [source.path]).search(query, wordings)
            else:
                retriever.understand(query, wordings)  # a bad query is refused before any encoding
                results = [retriever.search(self.recording(settings), query, wordings)]
            source.results = dict([*source.results.items(), (key, results)][-2 * QUERIES :])
        return results

    def fused(self, settings: Settings, text: str) -> list[Result]:
        """As the visitor has set them, and with no path of the server's in a moment."""
        source, retriever = self.sources.get(settings.token), self._retriever(settings)
        usual = settings.iou in (None, retriever.ensemble.manifest.fusion_iou)
        usual &= settings.method == "wbf" and not settings.without
        results = []
        for result in self.searched(settings, text):
            name = source.name
            if source.path == self.archive:
                name = self._archive_name(result.recording.path)
            elif not usual:
                result = retriever.recombine(
                    result, settings.without, settings.iou, settings.method
                )
            least = result.threshold if settings.threshold is None else settings.threshold
            members = tuple(m for m in result.members if m.name not in settings.without)
            moments = tuple(replace(moment, file=name) for moment in result.candidates)
            results.append(replace(result, candidates=moments, members=members, threshold=least))
        return results

    def export(self, settings: Settings, texts: Sequence[str], kind: str) -> str:
        """Write an export where `exported` finds it, and suggest a name for it."""
        source, path = self.sources.get(settings.token), self.exported(settings.token, kind)
        results = [result for text in texts for result in self.fused(settings, text)]
        if kind == "clips":
            _zip_clips(results, path)
        else:
            write_text(path, (timeline_page if kind == "timeline" else FORMATS[kind])(results))
        return Path(source.name).stem + EXPORTS[kind][1]

    def exported(self, token: str, kind: str) -> Path:
        if kind not in EXPORTS:
            raise AmrError(f"Choose an export from {', '.join(EXPORTS)}.")
        return self.sources.get(token).folder / "exports" / (kind + EXPORTS[kind][1])

    def sound(self, token: str, start: float, end: float) -> bytes:
        """A stretch as FLAC, which browsers decode whatever the source, on the search's clock."""
        source = self.sources.get(token)
        recording = next(iter(source.recordings.values()), None) or self.recording(
            Settings(token=token)
        )
        rate = min(max(recording.sample_rate, 8000), 48000)
        samples = np.nan_to_num(read_clip(recording, start, end, rate)).clip(-1, 1)
        soundfile.write(flac := io.BytesIO(), samples, rate, format="FLAC")
        return flac.getvalue()

    def _retriever(self, settings: Settings) -> Retriever:
        name = settings.encoder or next(iter(self.retrievers))
        if name not in self.retrievers:
            raise AmrError(f"This server offers the encoders {', '.join(self.retrievers)}.")
        return self.retrievers[name]

    def _archive_name(self, path: Path) -> str:
        assert self.archive
        return os.fsencode(path.relative_to(self.archive).as_posix()).decode(errors="replace")


def _zip_clips(results: Sequence[Result], path: Path) -> None:
    samples = sum((m.end - m.start) * r.recording.sample_rate for r in results for m in r.moments)
    if samples == 0:
        raise AmrError("There are no moments to cut; lower the threshold.")
    if 8 * samples > settings().largest_upload:  # as 32-bit stereo
        raise AmrError("These clips are too large for one download; raise the threshold.")
    with TemporaryDirectory() as folder:
        write_clips(results, Path(folder))
        shutil.make_archive(str(path.with_suffix("")), "zip", folder)
