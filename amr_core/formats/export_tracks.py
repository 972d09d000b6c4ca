"""Exports that mark the moments of one recording: Audacity, Reaper, WebVTT and Praat."""

import html
from collections import Counter

from amr_core.formats.markers import (
    Marker,
    by_time,
    csv_text,
    join_lines,
    one_line,
    timestamp,
)
from amr_core.formats.survey import Survey


def audacity(survey: Survey) -> str:
    return join_lines(f"{each.start:.6f}\t{each.end:.6f}\t{each.text}" for each in by_time(survey))


def reaper(survey: Survey) -> str:
    """The list that Reaper's Region/Marker Manager imports. R makes a row a region."""
    rows = [
        [f"R{number}", each.text, *map(timestamp, (each.start, each.end, each.end - each.start))]
        for number, each in enumerate(by_time(survey), 1)
    ]
    return csv_text([["#", "Name", "Start", "End", "Length"], *rows], quote_all_text=False)


def vtt(survey: Survey) -> str:
    cues = [
        f"\n{number}\n{timestamp(each.start)} --> {timestamp(each.end)}\n"
        f"{html.escape(each.text, quote=False)}\n"
        for number, each in enumerate(by_time(survey), 1)
    ]
    return f"WEBVTT\n\nNOTE {survey.coverage}\n" + "".join(cues)


def textgrid(survey: Survey) -> str:
    """Praat's long text form: a tier for each query, and more where its moments overlap."""
    ends = [round(info.duration, 3) for info in survey.files]
    duration = max([0.001, *ends, *(marker.end for marker in by_time(survey))])
    tiers = [
        (one_line(results[0].query) or "moments", markers)
        for results in survey.by_query()
        for markers in _without_overlaps(by_time(results))
    ]
    lines = ['File type = "ooTextFile"', 'Object class = "TextGrid"', "", *_extent(0, duration)]
    lines += ["tiers? <exists>", f"size = {len(tiers)}", "item []:"]
    uses: Counter[str] = Counter()
    for number, (name, markers) in enumerate(tiers, 1):
        while uses[name]:  # readers look tiers up by name
            uses[name] += 1
            name = f"{name} {uses[name]}"
        uses[name] = 1
        lines += _block(f"item [{number}]:", _tier(name, markers, duration), depth=1)
    return join_lines(lines)


def _without_overlaps(markers: list[Marker]) -> list[list[Marker]]:
    """Put each marker, in order of time, into the first tier that is free."""
    tiers: list[list[Marker]] = [[]]
    for marker in markers:
        for tier in tiers:
            if not tier or tier[-1].end <= marker.start:
                tier.append(marker)
                break
        else:
            tiers.append([marker])
    return tiers


def _tier(name: str, markers: list[Marker], duration: float) -> list[str]:
    """A tier covers the whole recording, so the gaps are intervals too."""
    intervals, reached = [], 0.0
    for marker in markers:
        intervals += [(reached, marker.start, ""), (marker.start, marker.end, marker.text)]
        reached = marker.end
    intervals = [each for each in [*intervals, (reached, duration, "")] if each[0] < each[1]]
    lines = ['class = "IntervalTier"', f"name = {_quoted(name)}", *_extent(0, duration)]
    lines.append(f"intervals: size = {len(intervals)}")
    for number, (start, end, text) in enumerate(intervals, 1):
        lines += _block(f"intervals [{number}]:", [*_extent(start, end), f"text = {_quoted(text)}"])
    return lines


def _block(title: str, body: list[str], depth: int = 0) -> list[str]:
    return ["    " * depth + line for line in [title, *(f"    {line}" for line in body)]]


def _extent(start: float, end: float) -> list[str]:
    return [f"xmin = {start:.3f}", f"xmax = {end:.3f}"]


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'
