"""Results as text, in the formats of other programs. One writer per format."""

import os
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from amr_core.core.errors import AmrError
from amr_core.core.results import Result
from amr_core.formats import editors, export_tables, export_tracks
from amr_core.formats.survey import FileResult, Survey


@dataclass(frozen=True)
class Format:
    """Call it with results to get their moments as text."""

    title: str
    suffix: str
    writer: Callable[..., str]
    several_files: bool = True
    counts_frames: bool = False

    def __call__(self, results: Sequence[Result | FileResult], fps: float | None = None) -> str:
        """`fps` is the frame rate for recordings that have no picture."""
        survey = Survey.of(results)
        if not self.several_files and (count := len(survey.files)) > 1:
            raise AmrError(
                f"The {self.title} format holds one recording, not {count}; "
                "search one file, or choose csv, json or raven."
            )
        return self.writer(survey, fps) if self.counts_frames else self.writer(survey)

    def file_names(self, recordings: Sequence[Path]) -> dict[Path, Path]:
        """A name for each recording's own export, in the same subfolders as the recordings."""
        paths = [Path(os.path.normpath(path.absolute())) for path in recordings]
        root = os.path.commonpath([path.parent for path in paths])
        # Some file systems ignore letter case.
        uses = Counter(str(path.with_suffix("")).lower() for path in paths)
        names = {}
        for recording, path in zip(recordings, paths, strict=True):
            stem = path.stem if uses[str(path.with_suffix("")).lower()] == 1 else path.name
            names[recording] = path.relative_to(root).with_name(stem + self.suffix)
        return names


FORMATS = {
    "table": Format("Table", ".txt", export_tables.table),
    "json": Format("JSON", ".json", export_tables.json_text),
    "csv": Format("CSV", ".csv", export_tables.csv_table),
    "audacity": Format("Audacity", ".txt", export_tracks.audacity, several_files=False),
    "raven": Format("Raven", ".selections.txt", export_tables.raven),
    "vtt": Format("WebVTT", ".vtt", export_tracks.vtt, several_files=False),
    "textgrid": Format("TextGrid", ".TextGrid", export_tracks.textgrid, several_files=False),
    "reaper": Format("Reaper", ".regions.csv", export_tracks.reaper, several_files=False),
    "edl": Format("Resolve EDL", ".edl", editors.edl, several_files=False, counts_frames=True),
    "fcpxml": Format("FCPXML", ".fcpxml", editors.fcpxml, counts_frames=True),
}
