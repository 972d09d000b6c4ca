"""Results for many files and queries, small enough to keep them all, and what was searched."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import cached_property
from pathlib import Path

from amr_core.audio.clock import start_time
from amr_core.core.recording import Recording, Selection
from amr_core.core.results import Member, Moment, Result, by_score
from amr_core.core.spans import Array
from amr_core.formats import edits


@dataclass(frozen=True, eq=False)
class FileInfo:
    """A recording without its features."""

    path: Path
    name: str  # as results show it; a server does not show its paths
    duration: float
    sample_rate: int
    start_time: datetime | None  # with a time zone only if the file states one
    selection: Selection
    seek_points: Array
    notices: tuple[str, ...]

    @classmethod
    def of(cls, recording: Recording, name: str) -> "FileInfo":
        shared = ("path", "duration", "sample_rate", "selection", "seek_points", "notices")
        facts = {key: getattr(recording, key) for key in shared}
        return cls(name=name, start_time=start_time(recording.path), **facts)

    def clock_time(self, seconds: float) -> datetime | None:
        """The date and time of day of a time in the file, if the file tells when it began."""
        return self.start_time + timedelta(seconds=seconds) if self.start_time else None


@dataclass(frozen=True, eq=False)
class FileResult:
    """The moments of one query in one file.

    It holds no features or curves. `recording`, `members` and `relevance` fetch them when read.
    """

    query: str
    encoder: str
    info: FileInfo
    candidates: tuple[Moment, ...]  # best first; the guesses only of the stretches searched
    threshold: float
    member_count: int
    member_names: tuple[str, ...]
    fusion: str
    wordings: tuple[str, ...]
    interpretation: str
    notices: tuple[str, ...]  # about the query; those about the file are in `info`
    _load: Callable[[], Recording] = field(repr=False)
    _search: Callable[[], Result] = field(repr=False)

    @property
    def is_read_as_typed(self) -> bool:
        return self.interpretation in ("", f'"{self.query}"')

    @classmethod
    def of(cls, result: Result, info: FileInfo | None = None) -> "FileResult":
        recording = result.recording
        name = next((moment.file for moment in result.candidates), recording.path.name)
        return cls(
            query=result.query,
            encoder=result.encoder,
            info=info or FileInfo.of(recording, name),
            candidates=result.candidates,
            threshold=result.threshold,
            member_count=len(result.members),
            member_names=tuple(member.name for member in result.members),
            fusion=result.fusion,
            wordings=result.wordings,
            interpretation=result.interpretation,
            notices=result.notices,
            _load=lambda: recording,
            _search=lambda: result,
        )

    @property
    def moments(self) -> tuple[Moment, ...]:
        """The candidates that reach the threshold, best first."""
        return tuple(moment for moment in self.candidates if moment.score >= self.threshold)

    @cached_property
    def full(self) -> Result:
        """The result of searching all of the file, with its members' spans and curves."""
        return self._search()

    @property
    def recording(self) -> Recording:
        return self._load()

    @property
    def members(self) -> tuple[Member, ...]:
        return self.full.members

    @property
    def relevance(self) -> Array:
        return self.full.relevance


@dataclass(frozen=True)
class Skipped:
    """A file or folder that could not be searched."""

    name: str
    reason: str

    @classmethod
    def of(cls, path: Path, cause: Exception | str) -> "Skipped":
        return cls(str(path), str(getattr(cause, "strerror", None) or cause))

    def __str__(self) -> str:
        return f"Passed over {self.name}: {self.reason}"


class Survey(list[FileResult]):
    """A result for each file and query, and the files that were passed over."""

    def __init__(self, results: Iterable[FileResult] = (), skipped: Iterable[Skipped] = ()) -> None:
        super().__init__(results)
        self.skipped = tuple(skipped)

    @classmethod
    def of(cls, results: Sequence[Result | FileResult]) -> "Survey":
        if isinstance(results, Survey):
            return results
        return cls(FileResult.of(each) if isinstance(each, Result) else each for each in results)

    @property
    def files(self) -> list[FileInfo]:
        """The files that were searched, with or without matches."""
        return list({result.info.path: result.info for result in self}.values())

    @property
    def hours(self) -> float:
        return sum(info.duration for info in self.files) / 3600

    @property
    def coverage(self) -> str:
        """A sentence on what was and was not searched."""
        files, hours = self.files, self.hours
        length = f"{hours:.2f} hours" if hours >= 0.1 else f"{hours * 3600:.1f} s"
        parts = ", ".join(filter(None, [length, *{str(info.selection) for info in files}]))
        count = "1 file" if len(files) == 1 else f"{len(files)} files"
        return f"Searched {count} ({parts}) and passed over {len(self.skipped) or 'none'}."

    @property
    def file_notices(self) -> list[str]:
        """What could not be searched in the files that were."""
        return [f"{info.name}: {notice}" for info in self.files for notice in info.notices]

    def by_query(self) -> list["Survey"]:
        return self._split(lambda result: (result.query, result.encoder))

    def by_file(self) -> list["Survey"]:
        return self._split(lambda result: result.info.path)

    def best(self, count: int | None) -> "Survey":
        """Only the `count` best moments of each query, across the files."""
        kept = set()
        for results in self.by_query():
            moments = (moment for result in results for moment in result.moments)
            kept |= set(map(id, by_score(moments)[:count]))
        return self.map(
            lambda r: replace(r, candidates=tuple(m for m in r.moments if id(m) in kept))
        )

    def edited(
        self, merge: float = 0, min_length: float = 0, handles: float = 0, invert: bool = False
    ) -> "Survey":
        """Reshape the matches, in this order. Lengths are in seconds.

        merge       join moments that lie at most this far apart
        min_length  drop moments shorter than this
        handles     extend each moment by this at both ends, and join those that then meet
        invert      take everything but the moments
        """
        edits.check_lengths(merge, min_length, handles)

        def edit(result: FileResult) -> FileResult:
            info, query = result.info, result.query
            moments = edits.merge_moments(result.moments, merge) if merge else list(result.moments)
            moments = [m for m in moments if round(m.end - m.start, 6) >= min_length]
            if handles:
                moments = edits.extended(moments, handles, info.duration)
            if invert:
                moments = edits.inverted(moments, info.name, info.duration)
                query = f"everything but {query}"
            best_first = by_score(moments)
            return replace(result, query=query, candidates=tuple(best_first))

        return self.map(edit)

    def map(self, change: Callable[[FileResult], FileResult]) -> "Survey":
        return Survey(map(change, self), self.skipped)

    def _split(self, key: Callable[[FileResult], object]) -> list["Survey"]:
        groups: dict[object, list[FileResult]] = {}
        for result in self:
            groups.setdefault(key(result), []).append(result)
        return [Survey(group, self.skipped) for group in groups.values()]
