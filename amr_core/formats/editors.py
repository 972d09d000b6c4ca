"""Markers for video editors, which count frames: Resolve's EDL, and FCPXML."""

import math
from pathlib import Path
from urllib.parse import quote
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from amr_core.audio import clock
from amr_core.formats.frames import TimeBase
from amr_core.formats.markers import Marker, by_time, join_lines, one_line
from amr_core.formats.survey import FileInfo, Survey

_DEFAULT_FPS = 24  # of a new project in Resolve
_DEFAULT_SIZE = (1920, 1080)


def edl(survey: Survey, fps: float | None) -> str:
    """One event a marker, as Resolve exports them. An EDL has no field for its frame rate."""
    lines = []
    for info in survey.files:
        base, frame = _time_base(clock.timecode(info.path), fps), -1
        name = one_line(Path(info.name).stem)
        lines += [f"TITLE: {name}, {base}", f"FCM: {'' if base.drop else 'NON-'}DROP FRAME", ""]
        for number, marker in enumerate(by_time(survey), 1):
            first, stop = _frames(marker, base)
            frame = max(first, frame + 1)  # Resolve keeps one marker to a frame
            times = f"{base.timecode(frame)} {base.timecode(frame + 1)}"
            text = marker.text.replace("|", "/")
            lines.append(f"{number:03}  001      V     C        {times} {times}")
            lines += [f" |C:ResolveColorBlue |M:{text} |D:{max(stop - frame, 1)}", ""]
    return join_lines(lines)


def fcpxml(survey: Survey, fps: float | None) -> str:
    """A project for each file. Version 1.8 is the newest that all editors import."""
    root = Element("fcpxml", version="1.8")
    resources = SubElement(root, "resources")
    event = SubElement(SubElement(root, "library"), "event", name="Moments")
    coverage = survey.coverage
    for number, results in enumerate(survey.by_file(), 1):
        info = results[0].info
        source = clock.timecode(info.path)
        base = _time_base(source, fps)
        width, height = map(str, source.size or _DEFAULT_SIZE)
        name, format_id, asset_id = one_line(Path(info.name).stem), f"f{number}", f"a{number}"
        frame = base.rational(1)
        SubElement(
            resources, "format", id=format_id, frameDuration=frame, width=width, height=height
        )
        frames = max(math.ceil(round(info.duration * base.rate, 3)), 1)
        extent = {"start": base.rational(base.start), "duration": base.rational(frames)}
        picture = {"hasVideo": "1", "format": format_id} if source.rate else {}
        media = {"id": asset_id, "name": name, "src": _address(info), "hasAudio": "1"}
        SubElement(resources, "asset", media | extent | picture)

        counting = {"tcFormat": "DF" if base.drop else "NDF"}
        timeline = {"format": format_id, "tcStart": extent["start"], "duration": extent["duration"]}
        sequence = SubElement(
            SubElement(event, "project", name=name), "sequence", timeline | counting
        )
        SubElement(sequence, "note").text = coverage
        placement = {"ref": asset_id, "name": name, "offset": extent["start"]}
        clip = SubElement(
            SubElement(sequence, "spine"), "asset-clip", placement | extent | counting
        )
        for marker in by_time(results):
            first, stop = _frames(marker, base)
            span = {"start": base.rational(first), "duration": base.rational(stop - first)}
            SubElement(clip, "marker", span, value=marker.text)
            # Final Cut shows a marker as a point and a keyword as a range. Commas part keywords.
            SubElement(clip, "keyword", span, value=one_line(marker.result.query).replace(",", ""))
    ElementTree.indent(root)
    document = ElementTree.tostring(root, "unicode")
    return join_lines(['<?xml version="1.0" encoding="UTF-8"?>', "<!DOCTYPE fcpxml>", document])


def _time_base(source: clock.Timecode, fps: float | None) -> TimeBase:
    return TimeBase.of(float(source.rate or fps or _DEFAULT_FPS), source.start or source.seconds)


def _frames(marker: Marker, base: TimeBase) -> tuple[int, int]:
    """The first frame that a marker touches, and the one after its last."""
    first = math.floor(round(marker.start * base.rate, 3))
    stop = max(math.ceil(round(marker.end * base.rate, 3)), first + 1)
    return base.start + first, base.start + stop


def _address(info: FileInfo) -> str:
    """A file that is shown under another name is on a server, whose paths stay private."""
    if info.name == str(info.path):
        return info.path.resolve().as_uri()
    return quote(info.name, errors="replace")
