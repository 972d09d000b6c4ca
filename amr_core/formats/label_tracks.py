"""Labels without a header: Audacity tracks, event lists, TextGrids, WebVTT and our own table.

Each reader returns None for a text of another form.
"""

import csv
import html
import re
from collections import Counter
from dataclasses import replace
from pathlib import Path

import webvtt
from praatio.utilities.errors import PraatioException
from praatio.utilities.textgrid_io import parseTextgridStr

from amr_core.core.errors import AmrError
from amr_core.formats import fields
from amr_core.formats.events import AUDIO_SUFFIX, Event, marker_query, vid_of_label_file
from amr_core.formats.label_tables import FileNames
from amr_core.formats.rows import Place, has_header

_SAMPLE_LINES = 100
_QUOTED = re.compile(r'^"([^"]*)"$')
_TABLE_TITLE = re.compile(r'"(.*)" \(encoder: .*\)')
_TABLE_ROW = re.compile(
    r'([\d:.]+) +([\d:.]+) +[\d.]+ +\d+/\d+ +(?:[\d-]{10} \d\d:\S+ +)?(?:".*"  +)?(.+)'
)


def event_list(path: Path, text: str) -> list[Event] | None:
    """Audacity's `start end text`, and DCASE's `file [scene] start end text`."""
    lines = [
        (Place(path, number), line)
        for number, line in enumerate(text.split("\n"), 1)
        if line.strip() and not line.startswith("# ")
    ]
    if has_header(text) or not (layout := _layout([line for _, line in lines])):
        return None
    separator, at = layout
    rows = [(place, _cells(line, separator)) for place, line in lines]
    fields.check_decimal_marks(
        (place, cell) for place, cells in rows if cells[0] != "\\" for cell in cells[at : at + 2]
    )
    events: list[Event] = []
    names = FileNames()
    for place, cells in rows:
        if cells[0] == "\\" and len(cells) == 3 and events:  # the frequencies of the line above
            band = fields.frequencies(cells[1], cells[2], place)
            events[-1] = replace(events[-1], frequencies=band)
            continue
        vid = names.vid(cells[0], place) if at else vid_of_label_file(path)
        if len(cells) <= at and AUDIO_SUFFIX.search(cells[0]):  # a recording without events
            events.append(Event(place, vid))
            continue
        if len(cells) == 1 and not events and cells[0][:1].isalpha():  # a title
            continue
        if len(cells) < at + 2:
            raise AmrError(f"{place}: a label is a start, an end and a text, with tabs.")
        start, end = (fields.seconds(cell, place) for cell in cells[at : at + 2])
        words = cells[at + 2 :]
        if separator != " " and (at or (len(words) > 1 and fields.is_time(words[-1]))):
            words = words[:1]  # the rest is a confidence or a source
        events.append(Event(place, vid, marker_query(" ".join(words)), (start, end)))
    return events


def _layout(lines: list[str]) -> tuple[str, int] | None:
    """The separator, and the column in which most of the first lines have their start."""
    for separator in "\t;, ":
        rows = [_cells(line, separator) for line in lines[:_SAMPLE_LINES] if separator in line]
        starts = Counter(_start_column(cells, separator) for cells in rows if cells[0] != "\\")
        del starts[None]
        if starts and (at := starts.most_common(1)[0][0]) is not None:
            is_header = len(rows[0]) >= at + 2 and not any(map(fields.is_time, rows[0]))
            return None if is_header else (separator, at)
    return None


def _start_column(cells: list[str], separator: str) -> int | None:
    is_time = [*map(fields.is_time, cells)]
    if is_time[:4] == [True, True, True, False] and separator != " ":  # a file named by digits
        return 1
    return next((at for at in range(3) if is_time[at : at + 2] == [True, True]), None)


def _cells(line: str, separator: str) -> list[str]:
    if separator == " " or (separator not in line and fields.is_time(line.split()[0])):
        return line.split()  # a line that was typed with spaces
    if separator == "\t":  # Audacity quotes nothing, but a spreadsheet may have
        return [_QUOTED.sub(r"\1", cell.strip()) for cell in line.rstrip().split("\t")]
    cells = next(csv.reader([line.rstrip(separator + " ") or separator], delimiter=separator))
    return [cell.strip() for cell in cells]


def textgrid(path: Path, text: str) -> list[Event] | None:
    """Praat's long and short text forms. The intervals of all tiers are labels."""
    if not re.match(r'\s*File type = "ooTextFile', text):
        return None
    try:
        return [
            # A point has one time, and is dropped later as a window without length.
            Event(Place(path), vid_of_label_file(path), marker_query(label), window)
            for tier in parseTextgridStr(text.strip() + "\n")["tiers"]
            for *times, label in tier["entries"]
            for window in [(float(times[0]), float(times[-1]))]
        ]
    except (PraatioException, ValueError, IndexError) as error:
        raise AmrError(f"{path}: the TextGrid is incomplete; save it again in Praat.") from error


def vtt(path: Path, text: str) -> list[Event] | None:
    if not text.startswith("WEBVTT"):
        return None
    try:
        cues = webvtt.from_string(text).captions
    except (webvtt.errors.MalformedFileError, webvtt.errors.MalformedCaptionError) as error:
        raise AmrError(f"{path}: this is not valid WebVTT ({error}).") from error
    timings = [number for number, line in enumerate(text.split("\n"), 1) if "-->" in line]
    if len(cues) != len(timings):  # the library passes over what it cannot read
        raise AmrError(
            f"{path}: only {len(cues)} of its {len(timings)} cues can be read; write their times "
            "as 00:01:02.500 --> 00:01:04.000, after an empty line."
        )
    events = []
    for line, cue in zip(timings, cues, strict=True):
        place, query = Place(path, line), marker_query(html.unescape(cue.text))
        window = fields.seconds(cue.start, place), fields.seconds(cue.end, place)
        events.append(Event(place, vid_of_label_file(path), query, window))
    return events


def printed_table(path: Path, text: str) -> list[Event] | None:
    """What `amr search` prints by default."""
    lines = text.split("\n")
    if not _TABLE_TITLE.fullmatch(lines[0]):
        return None
    events, query, names = [], "", FileNames()
    for number, line in enumerate(lines, 1):
        place = Place(path, number)
        if title := _TABLE_TITLE.fullmatch(line):
            query = title[1]
        elif row := _TABLE_ROW.fullmatch(line):
            window = fields.seconds(row[1], place), fields.seconds(row[2], place)
            events.append(Event(place, names.vid(row[3], place), query, window))
        elif line[:1].isdigit():
            raise AmrError(f"{place}: a row is a start, an end, a score, the votes and a file.")
    return events
