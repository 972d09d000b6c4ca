"""Caption tables of Clotho and AudioCaps."""

import logging
import re
from pathlib import Path

from amr_core.core.errors import AmrError
from amr_core.formats import fields
from amr_core.formats.labels import FILE
from amr_core.formats.rows import Place, read_rows

log = logging.getLogger(__name__)


def read_captions(path: Path, audiocaps_name: str = "{youtube_id}.wav") -> dict[str, list[str]]:
    """The captions of each audio file, by its name.

    AudioCaps names no files and its downloaders differ, so `audiocaps_name` builds the name from
    the table's columns: "Y{youtube_id}.wav" and "{youtube_id}_{start_time}.wav" are common too.
    """
    captions: dict[str, list[str]] = {}
    for line, row in read_rows(path):
        place = Place(path, line)
        keys = [key for key in sorted(row) if re.fullmatch(r"caption[ _]?\d*", key)]
        if not keys:
            raise AmrError(f"{place}: found no 'caption' among the fields {list(row)}.")
        texts = [text for key in keys if (text := fields.wording(row[key] or ""))]
        if not texts:
            log.warning("%s: passed over a row that has no caption.", place)
            continue
        if "youtube_id" in row and not fields.column(row, FILE):
            name = audiocaps_name.format_map(row)
        else:
            name = str(fields.required(row, FILE, place))
        captions.setdefault(name, []).extend(texts)
    if not captions:
        raise AmrError(f"{path} holds no captions.")
    return captions
