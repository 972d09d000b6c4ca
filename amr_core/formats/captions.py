"""Caption tables of Clotho and AudioCaps."""

import logging
import re
from pathlib import Path

from amr_core.core.errors import AmrError
from amr_core.formats import columns, fields
from amr_core.formats.rows import Place, read_rows

log = logging.getLogger(__name__)


def read_captions(path: Path) -> dict[str, list[str]]:
    """The captions of each audio file, by its name. AudioCaps' files are named by their video."""
    captions: dict[str, list[str]] = {}
    for line, row in read_rows(path):
        place = Place(path, line)
        keys = [key for key in sorted(row) if re.fullmatch(r"caption[ _]?\d*", key)]
        if not keys:
            raise AmrError(f"{place}: found no 'caption' among the fields {list(row)}.")
        texts = [text for key in keys if (text := fields.clean_text(row[key] or ""))]
        if not texts:
            log.warning("%s: passed over a row that has no caption.", place)
            continue
        if "youtube_id" in row and not columns.find(row, columns.FILE):
            name = f"{row['youtube_id']}.wav"
        else:
            name = str(fields.required(row, columns.FILE, place))
        captions.setdefault(name, []).extend(texts)
    if not captions:
        raise AmrError(f"{path} holds no captions.")
    return captions
