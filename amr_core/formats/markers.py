"""Moments and texts as every export writes them."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from amr_core.formats.survey import FileResult

# Control characters, line separators, changes of writing direction, and what is no character.
_NOT_TEXT = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


@dataclass(frozen=True, slots=True)
class Marker:
    """A moment with its times in whole milliseconds, and never empty."""

    result: FileResult
    file: str
    start: float
    end: float
    score: float
    votes: int
    sounds_like: str
    verdict: str

    @property
    def text(self) -> str:
        return f"{one_line(self.result.query)} ({self.score:.2f})"

    @property
    def clock_time(self) -> str | None:
        time = self.result.info.clock_time(self.start)
        return time.isoformat(timespec="milliseconds") if time else None


def by_score(results: Iterable[FileResult]) -> list[Marker]:
    return sorted(_markers(results), key=lambda marker: -marker.score)


def by_time(results: Iterable[FileResult]) -> list[Marker]:
    return sorted(_markers(results), key=lambda marker: marker.start)


def _markers(results: Iterable[FileResult]) -> Iterator[Marker]:
    for result in results:
        for moment in result.moments:
            start = round(float(moment.start), 3)
            end = round(max(float(moment.end), start + 0.001), 3)
            score, votes = float(moment.score), len(moment.votes)
            notes = moment.sounds_like, moment.verdict
            yield Marker(result, moment.file, start, end, score, votes, *notes)


def one_line(text: str) -> str:
    """Text that stays on its line and in its column, and cannot control a terminal."""
    return _NOT_TEXT.sub(" ", text).strip()


def spreadsheet_text(text: str) -> str:
    """Text that a spreadsheet shows and does not run."""
    text = one_line(text)
    return f"'{text}" if text.startswith(("=", "+", "-", "@")) else text


def timestamp(seconds: float) -> str:
    """Hours, minutes and seconds, as 01:02:03.450."""
    minutes, milliseconds = divmod(round(seconds * 1000), 60_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{milliseconds / 1000:06.3f}"


def join_lines(lines: Iterable[str]) -> str:
    return "".join(f"{line}\n" for line in lines)


def csv_text(rows: Iterable[Sequence[object]], quote_all_text: bool = True) -> str:
    text = io.StringIO()
    quoting = csv.QUOTE_NONNUMERIC if quote_all_text else csv.QUOTE_MINIMAL
    csv.writer(text, quoting=quoting, lineterminator="\n").writerows(  # type: ignore[arg-type]
        [spreadsheet_text(cell) if isinstance(cell, str) else cell for cell in row] for row in rows
    )
    return text.getvalue()
