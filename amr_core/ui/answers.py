"""The parts of the page that the server computes. The page asks for those that are out of date."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, Field

from amr_core.archive.count_reports import chart
from amr_core.archive.counts import Unit, count_moments
from amr_core.core.errors import AmrError
from amr_core.core.results import Moment
from amr_core.ui import views
from amr_core.ui.downloads import write_export
from amr_core.ui.service import Service
from amr_core.ui.tasks import Report
from amr_core.ui.truth import member_ious, true_windows
from amr_core.ui.views import View
from amr_core.ui.work import Place, Query, Work

_SPECTROGRAM_COLUMNS = 1600
_TILE_COLUMNS = 200
_TILE_CONTEXT = 0.5  # seconds on either side of a moment
_SOUNDS = 12


class Need(BaseModel):
    """One part, and what it is about besides the work."""

    part: str
    file: str = ""  # the recording on the timeline
    places: list[Place] = Field([], max_length=200)
    label: str = ""
    by: Unit = "hour"
    kind: str = ""  # of export


@dataclass(frozen=True)
class Answers:
    """A method for each part. Those about one query take the work's first."""

    service: Service
    work: Work
    need: Need
    report: Report

    @property
    def query(self) -> Query:
        if not self.work.queries:
            raise AmrError("Search for something first.")
        return self.work.queries[0]

    def overview(self) -> View:
        def progress(done: float, total: float) -> None:
            part = self.service.preview(self.work)
            self.report({"done": done, "total": total, "preview": part and part.duration})

        recording = self.service.recording(self.work, self.need.file, progress)
        return views.overview(recording, self.service.source(self.work, self.need.file).name)

    def preview(self) -> View:
        name = self.service.source(self.work).name
        return views.overview(self.service.recording(self.work), name) | {"partial": True}

    def survey(self) -> str:
        def progress(done: float, total: float) -> None:
            self.report({"done": done, "total": total})

        return self.service.search_archive(self.work, self.query, progress)

    def ranking(self) -> View:
        service, work = self.service, self.work
        least = service.least_score(work, self.query) if work.is_archive else 0
        view = views.ranking(service.reranked(work, self.query), self.query, work.truth, least)
        return view | {"digests": service.digests(work, self.query)}

    def consensus(self) -> View:
        self.service.check_unchanged(self.work, self.query, [self.need.file])
        return views.consensus(self.service.fused(self.work, self.query, self.need.file))

    def members(self) -> View:
        return views.members(self.service.searched(self.work, self.query, self.need.file))

    def ious(self) -> dict[str, float]:
        windows = true_windows(self.work.truth, self.need.label) if self.work.truth else {}
        members = self.service.searched(self.work, self.query, self.need.file).members
        return member_ious(members, windows[self.need.file]) if self.need.file in windows else {}

    def edited(self) -> list[View]:
        survey = self.service.finished(self.work, [self.query])
        return [{"file": m.file, "start": m.start, "end": m.end} for r in survey for m in r.moments]

    def counts(self) -> View:
        survey = self.service.finished(self.work, [self.query]).by_query()[0]
        figure = chart(count_moments(survey, self.need.by), self.need.by)
        undated = sum(not info.start_time for info in survey.files)
        return {"figure": json.loads(figure.to_json()), "undated": undated}

    def sounds(self) -> list[View]:
        if not self.service.retriever(self.work).encoder.aligned:
            return []
        recording = self.service.recording(self.work, self.need.file)
        sounds = self.service.describer(self.work).describe(recording).sounds
        return [{"name": sound.name, "share": sound.share} for sound in sounds[:_SOUNDS]]

    def likenesses(self) -> list[str]:
        """What each place sounds like."""
        if not self.service.retriever(self.work).encoder.aligned:
            return [""] * len(self.need.places)
        describer = self.service.describer(self.work)
        return [
            describer.sounds_like(
                self.service.recording(self.work, each.file), Moment("", each.start, each.end, 0)
            )
            for each in self.need.places
        ]

    def spectrogram(self) -> list[View]:
        return self._spectrograms(_SPECTROGRAM_COLUMNS, 0)

    def tiles(self) -> list[View]:
        return self._spectrograms(_TILE_COLUMNS, _TILE_CONTEXT)

    def export(self) -> str:
        return str(write_export(self.service, self.work, self.need.kind, self.need.by))

    def _spectrograms(self, columns: int, context: float) -> list[View]:
        return [
            views.spectrogram(
                self.service.recording(self.work, each.file),
                *(max(each.start - context, 0), each.end + context, columns),
                own_scale=bool(context),
            )
            for each in self.need.places
        ]


# The parts that each of the page's events may compute.
PARTS: dict[str, list[Callable[[Answers], Any]]] = {
    "encode": [Answers.overview],
    "survey": [Answers.survey],
    "answer": [
        *(Answers.ranking, Answers.consensus, Answers.members, Answers.ious, Answers.edited),
        Answers.preview,
        *(Answers.counts, Answers.sounds, Answers.likenesses, Answers.spectrogram, Answers.tiles),
    ],
    "export": [Answers.export],
}
