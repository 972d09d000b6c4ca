"""The host's archive as visitors see it: by names relative to its folder."""

import os
from dataclasses import replace
from pathlib import Path

from amr_core.audio.folders import recordings_in
from amr_core.core.errors import AmrError
from amr_core.formats.survey import FileResult, Skipped, Survey


class HostedArchive:
    """Unless `follow_links`, links are not followed: they may lead to private files."""

    def __init__(self, folder: Path, follow_links: bool = False) -> None:
        if not folder.is_dir():
            raise AmrError(f"{folder} is not a folder.")
        self.folder, self.follow_links = folder.resolve(), follow_links

    def files(self) -> dict[str, Path]:
        paths = recordings_in([self.folder], lambda *_: None, self.follow_links)
        return {self._name(path): path for path in paths}

    def without_paths(self, survey: Survey) -> Survey:
        prefix = f"{self.folder}{os.sep}"
        return Survey(
            (renamed(result, self._name(result.info.path)) for result in survey),
            (
                Skipped(self._name(Path(each.name)), _printable(each.reason.replace(prefix, "")))
                for each in survey.skipped
            ),
        )

    def _name(self, path: Path) -> str:
        return _printable(path.relative_to(self.folder).as_posix())


def renamed(result: FileResult, name: str) -> FileResult:
    moments = tuple(replace(moment, file=name) for moment in result.candidates)
    return replace(result, info=replace(result.info, name=name), candidates=moments)


def _printable(text: str) -> str:
    return os.fsencode(text).decode(errors="replace")
