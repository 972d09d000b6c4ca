"""Split files that were joined end to end, of which FFmpeg would read only the first."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import BinaryIO

from amr_core.audio.chunks import chunk_layout, chunked_parts
from amr_core.audio.parts import Part, whole_file, without_padding

_READ = 2**22  # bytes at a time
# The first bytes of formats whose joins can be found only by a scan.
_SIGNATURES = [
    re.compile(pattern, re.DOTALL)
    for pattern in (
        rb"OggS\x00\x02",
        rb"fLaC[\x00\x80]\x00\x00\x22",
        rb"\x1a\x45\xdf\xa3.{1,8}\x42\x86\x81\x01",  # Matroska
        rb"FLV\x01.\x00\x00\x00\x09",
        rb"\x30\x26\xb2\x75\x8e\x66\xcf\x11\xa6\xd9",  # ASF
    )
]


def file_parts(file: BinaryIO, starts: Sequence[int] | None = None) -> list[Part]:
    """The file's parts; a healthy file is one. Known `starts` spare the search for joins."""
    whole = whole_file(file)
    if chunk_layout(whole, 0):
        return list(chunked_parts(whole))
    if whole.read(4, 4) == b"ftyp":
        joins, end = _mp4_joins(whole), whole.end
    else:
        end = without_padding(whole, 0)
        joins = _scanned_joins(Part(file, 0, end))
    bounds = sorted({0, *(joins if starts is None else starts), end})
    return [Part(file, start, stop) for start, stop in pairwise(bounds)]


def _scanned_joins(whole: Part) -> Iterator[int]:
    signature = next((s for s in _SIGNATURES if s.match(whole.read(0, 32))), None)
    if signature is None:
        return
    previous = 0
    for offset in range(0, whole.end, _READ):
        for match in signature.finditer(whole.read(offset, _READ + 32)):
            start = offset + match.start()
            # An Ogg file begins with one such page for each of its streams, with none between.
            if (
                start - previous > 2**16
                or whole.read(previous, start - previous).count(b"OggS") != 1
            ):
                yield start
            previous = start


def _mp4_joins(whole: Part) -> Iterator[int]:
    offset = 0
    while len(box := whole.read(offset, 16)) == 16:
        if box[4:8] == b"ftyp":
            yield offset
        size = int.from_bytes(box[8:] if box[:4] == b"\0\0\0\1" else box[:4])
        if size < 8:
            return
        offset += size
