"""The names that other programs give the columns of a table, the preferred one first."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache

FILE = (
    *("file", "filename", "file_name", "path", "file_path", "filepath", "audio", "audio_file"),
    *("recording", "begin_path", "begin_file", "sound_files"),
)
START = ("start", "start_time", "begin", "begin_time", "onset", "from", "tmin")
END = ("end", "end_time", "stop", "stop_time", "offset", "to", "tmax")
LENGTH = ("duration", "length", "delta_time")
QUERY = (
    *("query", "label", "caption", "event_label", "annotation", "description", "text", "event"),
    *("sound", "class", "common_name", "species", "species_code", "scientific_name"),
    *("call_type", "sound_type", "tag", "tags", "labels", "annotations", "name"),
)
REMARK = ("type", "notes", "note", "comments", "comment")
LOW = ("low_freq_hz", "low_freq", "low_hz", "fmin")
HIGH = ("high_freq_hz", "high_freq", "high_hz", "fmax")

# Those by which a header is told from the titles above it.
_KNOWN = {*FILE, *START, *END, *QUERY, "qid", "vid", "kind", "title", "captions", "youtube_id"}


@lru_cache(maxsize=1024)
def normalised(name: str) -> str:
    """For example, start_time for "Start Time (s)"."""
    return re.sub(r"_(s|sec|secs|seconds)$", "", re.sub(r"[\W_]+", "_", name.lower()).strip("_"))


def find_all(header: Iterable[str], names: Sequence[str]) -> list[str]:
    """The columns of a header that have one of `names`, in the order of `names`."""
    keys = {normalised(key): key for key in header}
    return [keys[name] for name in names if name in keys]


def find(header: Iterable[str], names: Sequence[str]) -> str | None:
    return next(iter(find_all(header, names)), None)


def count_known(cells: Iterable[str]) -> int:
    return len(_KNOWN.intersection(map(normalised, cells)))
