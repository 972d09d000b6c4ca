"""Split files that were joined end to end, of which FFmpeg would read only the first."""

import re
import zlib
from collections.abc import Iterator, Sequence
from itertools import islice, pairwise
from typing import BinaryIO

from amr_core.audio.chunks import chunk_layout, chunked_parts
from amr_core.audio.parts import Part, whole_file, without_padding

MOST_PARTS = 10_000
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
        # WavPack's block 0, if it has samples and the flag of the first channels.
        rb"wvpk.{5}\x04\x00.{5}\x00{4}(?!\x00{4}).{5}[%b]"
        % re.escape(bytes(flags for flags in range(256) if flags & 8)),
    )
]
# A packet of MPEG-TS that holds the list of programs (table 0) or of one's streams (table 2).
_TS_TABLE = re.compile(
    rb"G(?P<pid>[\x40-\x5f].)[\x10-\x1f]\x00(?=(?P<section>[\x00\x02]\xb0.{181}))", re.DOTALL
)
_REVERSED_BITS = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))


def file_parts(file: BinaryIO, starts: Sequence[int] | None = None) -> list[Part]:
    """The file's parts; a healthy file is one. Known `starts` spare the search for joins.

    The search stops once it has found more than MOST_PARTS.
    """
    whole = whole_file(file)
    if chunk_layout(whole, 0):
        return list(islice(chunked_parts(whole), MOST_PARTS + 1))
    if whole.read(4, 4) == b"ftyp":
        joins, end = _mp4_joins(whole), whole.end
    else:
        end = without_padding(whole, 0)
        is_transport_stream = re.match(rb"(?s)(....)?G.{187}(....)?G", whole.read(0, 200))
        joins = (_table_changes if is_transport_stream else _signature_joins)(Part(file, 0, end))
    bounds = sorted({0, *(islice(joins, MOST_PARTS + 1) if starts is None else starts), end})
    return [Part(file, start, stop) for start, stop in pairwise(bounds)]


def _matches(whole: Part, pattern: re.Pattern[bytes]) -> Iterator[tuple[int, re.Match[bytes]]]:
    """Each match with its first byte in the file."""
    for offset in range(0, whole.end, _READ):
        for match in pattern.finditer(whole.read(offset, _READ + 188)):
            if match.start() < _READ:  # else the next read finds it
                yield offset + match.start(), match


def _signature_joins(whole: Part) -> Iterator[int]:
    signature = next((s for s in _SIGNATURES if s.match(whole.read(0, 32))), None)
    previous = 0
    for start, _ in _matches(whole, signature) if signature else ():
        # An Ogg file begins with one such page for each of its streams, with none between.
        if whole.read(previous, min(start - previous, 2**17)).count(b"OggS") != 1:
            yield start
        previous = start


def _table_changes(whole: Part) -> Iterator[int]:
    """Where an MPEG-TS lists other streams than before. PyAV would read only the first ones."""
    tables: dict[bytes, bytes] = {}
    program_list = 0  # where the last one began; a part needs it before its streams' table
    for start, match in _matches(whole, _TS_TABLE):
        section = match["section"][: 3 + match["section"][2]]
        if section[0] == 0:
            program_list = start
        # MPEG's CRC is zlib's with the bits of each byte reversed.
        if zlib.crc32(section.translate(_REVERSED_BITS)) == 0xFFFFFFFF:
            # Programs may share a packet identifier, so their number is part of the key.
            key = match["pid"] + (section[3:5] if section[0] else b"")
            content = section[8:-4]
            if tables.setdefault(key, content) != content:
                tables = {key: content}
                yield program_list


def _mp4_joins(whole: Part) -> Iterator[int]:
    offset = 0
    while len(box := whole.read(offset, 16)) == 16:
        if box[4:8] == b"ftyp":
            yield offset
        size = int.from_bytes(box[8:] if box[:4] == b"\0\0\0\1" else box[:4])
        if size < 8:
            return
        offset += size
