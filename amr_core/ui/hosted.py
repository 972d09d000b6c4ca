"""The host's archive as visitors see it: by names relative to its folder."""

import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from amr_core.audio.folders import recordings_in
from amr_core.core.errors import AmrError
from amr_core.formats.survey import FileResult, Skipped, Survey
from amr_core.runtime.digests import file_digest, memoised
from amr_core.runtime.settings import settings

Stamp = tuple[int, int, int]


class HostedArchive:
    """Unless `follow_links`, links are not followed: they may lead to private files."""

    def __init__(self, folder: str | os.PathLike[str], follow_links: bool = False) -> None:
        if not Path(folder).is_dir():
            raise AmrError(f"{folder} is not a folder.")
        self.folder, self.follow_links = Path(folder).resolve(), follow_links
        self._listed: dict[str, Path] = {}

    def files(self) -> dict[str, Path]:
        paths = recordings_in([self.folder], lambda *_: None, self.follow_links)
        self._listed = {self._name(path): path for path in paths}
        return self._listed

    def path_of(self, name: str) -> Path | None:
        """The folder is listed again only for a name that is new."""
        path = self._listed.get(name) or self.files().get(name)
        is_shared = path and (self.follow_links or path.resolve().is_relative_to(self.folder))
        return path if is_shared else None

    def stamps(self) -> dict[str, Stamp | None]:
        return {name: stamp(path) for name, path in self.files().items()}

    def digests(self, names: Iterable[str]) -> dict[str, str]:
        """Of the content of each file that can be read."""
        cache, digests = settings().cache_dir, {}
        for name in names:
            with suppress(OSError):
                if path := self.path_of(name):
                    digests[name] = memoised(path, file_digest, cache)[:16]
        return digests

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


def stamp(path: Path) -> Stamp | None:
    """Changes when the file does. None if it is gone."""
    with suppress(OSError):
        stat = path.stat()
        return stat.st_size, stat.st_mtime_ns, stat.st_ino
    return None


def renamed(result: FileResult, name: str) -> FileResult:
    moments = tuple(replace(moment, file=name) for moment in result.candidates)
    return replace(result, info=replace(result.info, name=name), candidates=moments)


def _printable(text: str) -> str:
    return os.fsencode(text).decode(errors="replace")
