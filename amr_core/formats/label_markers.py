"""Labels from the markers of video editors. Each reader returns None for a text of another form."""

import re
from fractions import Fraction
from pathlib import Path
from urllib.parse import unquote
from xml.etree import ElementTree

from amr_core.core.errors import AmrError
from amr_core.formats.events import Event, marker_query, vid_of_label_file
from amr_core.formats.frames import TimeBase
from amr_core.formats.label_tables import FileNames
from amr_core.formats.rows import Place

_TIMECODE = r"\d\d:\d\d:\d\d[:;]\d{2,3}"
_EDL_TITLE = re.compile(rf"TITLE: .*, (\d+(?:\.\d+)?) fps from ({_TIMECODE})")
_EDL_EVENT = re.compile(rf"\d+ .* ({_TIMECODE}) {_TIMECODE}\s*")
_EDL_MARKER = re.compile(r"\|M:(.*) \|D:(\d+)")


def edl(path: Path, text: str) -> list[Event] | None:
    if not re.match(r"TITLE:.*\nFCM:", text):
        return None
    if not (title := _EDL_TITLE.match(text)):
        raise AmrError(
            f"{path}: an EDL states no frame rate; end its first line as in "
            "'TITLE: name, 25 fps from 01:00:00:00'."
        )
    base, events = TimeBase.of(float(title[1]), title[2]), []
    frame, day = 0, base.frame("24:00:00:00")
    for number, line in enumerate(text.split("\n"), 1):
        if event := _EDL_EVENT.fullmatch(line):
            frame += (base.frame(event[1]) - base.start - frame) % day  # timecodes wrap at midnight
        elif marker := _EDL_MARKER.search(line):
            window = float(frame / base.rate), float((frame + int(marker[2])) / base.rate)
            place = Place(path, number)
            events.append(Event(place, vid_of_label_file(path), marker_query(marker[1]), window))
    return events


def fcpxml(path: Path, text: str) -> list[Event] | None:
    if not (text.startswith("<") and "<fcpxml" in text):
        return None
    events, names, place = [], FileNames(), Place(path)
    try:
        root = ElementTree.fromstring(text)
        assets = {asset.get("id"): asset for asset in root.iter("asset")}
        for clip in root.iter("asset-clip"):
            asset = assets[clip.get("ref")]
            # From version 1.9 on, an element inside the asset has the address.
            address = next(each.attrib["src"] for each in asset.iter() if "src" in each.attrib)
            vid = names.vid(unquote(address), place)
            for marker in clip.iterfind("marker"):
                start = _seconds(marker, "start") - _seconds(asset, "start")
                window = float(start), float(start + _seconds(marker, "duration"))
                events.append(Event(place, vid, marker_query(marker.get("value", "")), window))
    except (
        ElementTree.ParseError,
        KeyError,
        StopIteration,
        ValueError,
        ZeroDivisionError,
    ) as error:
        raise AmrError(f"{path}: this is not valid FCPXML ({error}).") from error
    return events


def _seconds(element: ElementTree.Element, name: str) -> Fraction:
    return Fraction(element.get(name, "0s").removesuffix("s"))
