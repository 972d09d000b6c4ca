"""What every reader of labels yields, and how a label file names its recording."""

import re
from dataclasses import dataclass
from pathlib import Path

from amr_core.formats import fields
from amr_core.formats.rows import Place

AUDIO_SUFFIX = re.compile(r"\.(wav|flac|mp3|ogg|opus|m4a|aiff?|mp4|mov|mkv)$", re.IGNORECASE)
# What Raven, BirdNET and our own exports put between the recording's name and the extension.
_PROGRAM_SUFFIX = re.compile(
    r"(\.(Table\.?\d+|BirdNET|Band\.Limited\.Energy\.Detector))?"
    r"(\.(selections?|results|regions)(\.table)?)?$",
    re.IGNORECASE,
)
_EXPORTED_SCORE = re.compile(r" \([01]\.\d\d\)$")


@dataclass(frozen=True)
class Event:
    """A row of a table or a label of a track.

    Without a window, the query's sound is absent. With neither, the recording has no labels.
    """

    place: Place
    vid: str
    query: str = ""
    window: tuple[float, float] | None = None  # seconds
    frequencies: tuple[float, float] | None = None  # Hz
    qid: fields.Qid | None = None


def vid_of_label_file(path: Path) -> str:
    """For example, yard for yard.txt, yard.wav.txt and yard.Table.1.selections.txt."""
    return AUDIO_SUFFIX.sub("", _PROGRAM_SUFFIX.sub("", path.stem, count=1))


def marker_query(text: str) -> str:
    """A marker's text without the score that our exports add."""
    return _EXPORTED_SCORE.sub("", fields.clean_text(text))
