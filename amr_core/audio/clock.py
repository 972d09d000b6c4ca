"""When a recording was made, and where it starts on an editor's timeline.

Both are read from the file each time. They are not cached, because a file can be renamed.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from fractions import Fraction
from pathlib import Path

import av
from av.container import InputContainer
from av.stream import Disposition

from amr_core.audio.chunks import metadata_chunks
from amr_core.audio.containers import describe_track, open_part, require_file
from amr_core.audio.joins import file_parts
from amr_core.audio.parts import whole_file
from amr_core.core.errors import RecordingError

# The year comes first and has four digits, since any other order is ambiguous. A zone counts only
# after ISO 8601's "T": elsewhere "-0001" is more likely a serial number.
_DATE_TIME = re.compile(
    r"(?<!\d)(?P<year>(19[89]|20\d)\d)(?P<dash>[-_.:/]?)(?P<month>\d\d)(?P=dash)(?P<day>\d\d)"
    r"((?P<iso>T)|[ _-]at[ _-]|[-_$ ]{0,3})"
    r"(?P<hour>\d\d|\d(?=[.:]))[-_.:h]?(?P<minute>\d\d)"
    r"([-_.:m]?(?P<second>\d\d)(?(iso)(?P<fraction>\.\d+)?))?(?!\d)"
    r"(\s?(?P<half>[AP]M)\b)?"
    r"(?P<zone>Z(?![A-Za-z])|[ _]?UTC(?![-+A-Za-z])|"
    r"(?(iso)(?P<sign>[-+])(?P<hours>\d\d?):?(?P<minutes>\d\d)(?!\d)|(?!)))?"
)
_AUDIOMOTH = re.compile(r"Recorded at (\S+) (\d\d)/(\d\d)/(\d{4}) \(UTC(?:([-+])(\d+):?(\d*))?\)")
_BEXT_DATE, _BEXT_TIME, _BEXT_SAMPLES = slice(320, 330), slice(330, 338), slice(338, 346)


@dataclass(frozen=True)
class Timecode:
    """What an editor needs to place a recording. Whatever the file does not state is empty."""

    rate: Fraction | None = None  # frames a second
    start: str | None = None  # such as "01:00:00:00"; a ";" before the frames marks drop-frame
    seconds: float = 0.0  # from timecode zero to the start; BWF states this and no `start`
    size: tuple[int, int] | None = None  # the picture's width and height


def start_time(path: Path) -> datetime | None:
    """The date and time of a recording's start. It has a time zone only if the file states one."""
    chunks = _chunks(path)
    bext = chunks.get(b"bext", b"").decode("latin-1")
    guano = re.search(r"(?m)^\s*Timestamp:(.*)", chunks.get(b"guan", b"").decode("latin-1"))
    return (
        (guano and _parsed(guano[1].strip().replace(" ", "T", 1)))
        or _audiomoth_time(chunks.get(b"LIST", b"").decode("latin-1"))
        # Editing a file rewrites the two fields below, and tends to keep its name.
        or _parsed(path.name)
        or _parsed(f"{bext[_BEXT_DATE]} {bext[_BEXT_TIME]}")
        or _creation_time(path)
    )


def timecode(path: Path) -> Timecode:
    with suppress(RecordingError, OSError), _opened(path) as container:
        pictures = [
            s for s in container.streams.video if not s.disposition & Disposition.attached_pic
        ]
        if pictures and pictures[0].codec_context:
            picture = pictures[0]
            rate = _frame_rate(picture)
            start = _tags(container).get("timecode", "")
            size = picture.codec_context.width, picture.codec_context.height
            if rate and re.fullmatch(r"(\d\d[:;.]){3}\d{2,3}", start):
                return Timecode(rate, start, float(_frame_number(start, rate) / rate), size)
            return Timecode(rate, size=size)
        chunks = _chunks(path)
        samples = int.from_bytes(chunks.get(b"bext", b"")[_BEXT_SAMPLES], "little")
        stated = re.search(rb"<TIMECODE_RATE>([1-9]\d*/[1-9]\d*)<", chunks.get(b"iXML", b""))
        sample_rate = max(
            (describe_track(s).sample_rate for s in container.streams.audio), default=0
        )
        rate = Fraction(stated[1].decode()) if stated else None
        return Timecode(rate, seconds=samples / sample_rate if sample_rate else 0.0)
    return Timecode()


@contextmanager
def _opened(path: Path) -> Iterator[InputContainer]:
    require_file(path)
    with path.open("rb") as file, open_part(path, file_parts(file, starts=[0])[0]) as container:
        yield container


def _chunks(path: Path) -> dict[bytes, bytes]:
    with suppress(RecordingError, OSError):
        require_file(path)
        with path.open("rb") as file:
            return metadata_chunks(whole_file(file))
    return {}


def _tags(container: InputContainer) -> dict[str, str]:
    """The container's tags, and those of its streams that it does not have itself."""
    tables = [*(stream.metadata for stream in container.streams), container.metadata]
    return {key.lower(): value for table in tables for key, value in table.items()}


def _parsed(text: str) -> datetime | None:
    for match in _DATE_TIME.finditer(text):
        fields = ("year", "month", "day", "hour", "minute", "second")
        year, month, day, hour, minute, second = (int(match[name] or 0) for name in fields)
        if match["half"]:
            hour = hour % 12 + 12 * (match["half"] == "PM")
        if match["second"] is None and len(match[0]) == 12:
            continue  # twelve digits in a row may be any number
        with suppress(ValueError):
            offset = timedelta(hours=int(match["hours"] or 0), minutes=int(match["minutes"] or 0))
            zone = timezone(-offset if match["sign"] == "-" else offset) if match["zone"] else None
            time = datetime(year, month, day, hour, minute, second, tzinfo=zone)
            return time + timedelta(seconds=float(match["fraction"] or 0))
    return None


def _audiomoth_time(comment: str) -> datetime | None:
    if match := _AUDIOMOTH.search(comment):
        clock, day, month, year, sign, hours, minutes = match.groups()
        zone = f"{sign}{hours:0>2}{minutes:0>2}" if sign else "Z"
        return _parsed(f"{year}-{month}-{day}T{clock}{zone}")
    return None


def _creation_time(path: Path) -> datetime | None:
    with suppress(RecordingError, OSError), _opened(path) as container:
        tags = _tags(container)
        for key in ("com.apple.quicktime.creationdate", "creation_time", "date"):
            if time := _parsed(tags.get(key, "")):
                # Android writes the time at which it finishes the file.
                is_end = key == "creation_time" and "com.android.version" in tags
                return time - timedelta(seconds=is_end * (container.duration or 0) / av.time_base)
    return None


def _frame_rate(picture: av.VideoStream) -> Fraction | None:
    """With a variable rate, FFmpeg's nominal one may be a multiple of the real one."""
    nominal, average = (
        Fraction(rate.numerator, rate.denominator) if rate else None
        for rate in (picture.guessed_rate, picture.average_rate)
    )
    return average if not nominal or (average and nominal > 1.5 * average) else nominal


def _frame_number(start: str, rate: Fraction) -> int:
    hours, minutes, seconds, frames = map(int, re.split(r"\D", start))
    minutes, nominal = 60 * hours + minutes, round(rate)
    # Drop-frame skips 2 numbers in 30 at the start of each minute, except every tenth minute.
    dropped = 0 if start[8] == ":" else nominal // 15 * (minutes - minutes // 10)
    return (60 * minutes + seconds) * nominal + frames - dropped
