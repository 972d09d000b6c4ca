"""How often and how long each query's sound occurs, by hour, day or file."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

from amr_core.core.errors import AmrError
from amr_core.core.results import spans_of
from amr_core.core.spans import merged
from amr_core.formats.survey import FileInfo, Survey

Unit = Literal["hour", "day", "file"]


@dataclass
class Count:
    """One query in one period. A moment counts where it starts, its seconds where they fall."""

    query: str
    period: str  # such as "2019-05-22 06:00", "2019-05-22" or a file's name
    start_time: datetime | None
    moments: int = 0
    seconds_detected: float = 0.0
    seconds_recorded: float = 0.0


def count_moments(survey: Survey, by: Unit = "hour") -> list[Count]:
    """A row for each query and each period in which anything was recorded, in order of time."""
    if by not in ("hour", "day", "file"):
        raise AmrError(f"Count by hour, day or file, not by {by!r}.")
    counts = []
    for results in survey.by_query():
        rows: dict[str, Count] = {}
        for result in results:
            # Each: start, end, and what it adds to moments, seconds detected and seconds recorded.
            spans = [(0.0, result.info.duration, 0, 0, 1)]
            spans += [(m.start, m.start, 1, 0, 0) for m in result.moments]
            spans += [(a, b, 0, 1, 0) for a, b in merged(spans_of(result.moments)).tolist()]
            for start, end, moments, detected, recorded in spans:
                for period, time, seconds in _split(result.info, by, start, end):
                    row = rows.setdefault(period, Count(result.query, period, time))
                    row.moments += moments
                    row.seconds_detected += detected * seconds
                    row.seconds_recorded += recorded * seconds
        order = (lambda row: 0) if by == "file" else _dated_first
        counts += sorted(rows.values(), key=order)
    return counts


def _dated_first(row: Count) -> tuple[bool, str]:
    return row.start_time is None, row.period if row.start_time else ""


def _split(
    info: FileInfo, by: Unit, start: float, end: float
) -> Iterator[tuple[str, datetime | None, float]]:
    """Each period that a stretch of a file touches: its name, its start and the seconds in it."""
    if by == "file":
        yield info.name, info.start_time, end - start
        return
    length, first, lead = 3600 if by == "hour" else 86400, info.start_time, 0.0
    if info.start_time:
        first = info.start_time.replace(minute=0, second=0, microsecond=0)
        first = first if by == "hour" else first.replace(hour=0)
        lead = (info.start_time - first).total_seconds()
    index = int((lead + start) // length)
    while True:
        stop = (index + 1) * length - lead
        if first:
            time = first + timedelta(seconds=index * length)
            name = f"{time:%Y-%m-%d %H:%M %Z}" if by == "hour" else f"{time:%Y-%m-%d %Z}"
            yield name.strip(), time, min(end, stop) - start
        else:  # periods run from the start of the file
            yield f"{info.name}, {by} {index + 1}", None, min(end, stop) - start
        if end <= stop:
            return
        start, index = stop, index + 1
