"""WAV, AIFF, Wave64 and CAF: find where the audio really ends, whatever the header states."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Literal

from amr_core.audio.parts import Part, last_content, without_padding

_LARGEST_DATA = 2**31 - 2**24  # bytes that any reader takes from a 32-bit size
_MOST_CHUNKS = 1000  # that are looked at in a row
_TAGS = re.compile(rb"LIST|[iI][dD]3[ \x02-\x04]|APETAGEX|cue |bext|iXML|guan|wamd|COMM|MARK")


@dataclass(frozen=True)
class _Layout:
    """A format made of chunks, each an identifier, a size and a body."""

    signature: bytes
    first_chunk: int
    order: Literal["little", "big"]
    size_bytes: int = 4
    id_bytes: int = 4
    alignment: int = 2
    size_bias: int = 0  # Wave64's sizes include the chunk's own header
    data_prefix: int = 0  # bytes of the audio chunk that come before the samples


_LAYOUTS = (
    _Layout(rb"(RIFF|RF64|BW64)....WAVE", 12, "little"),
    _Layout(rb"RIFX....WAVE", 12, "big"),
    _Layout(rb"FORM....AIF[FC]", 12, "big", data_prefix=8),
    _Layout(rb"riff\x2e\x91\xcf\x11", 40, "little", 8, id_bytes=16, alignment=8, size_bias=24),
    _Layout(rb"caff\x00\x01", 8, "big", 8, alignment=1, data_prefix=4),
)


def chunk_layout(whole: Part, offset: int) -> _Layout | None:
    head = whole.read(offset, 12)
    return next((one for one in _LAYOUTS if re.match(one.signature, head, re.DOTALL)), None)


def _chunks(whole: Part, layout: _Layout, offset: int) -> Iterator[tuple[bytes, int, int]]:
    """The name, first byte and stated size of each body, for as long as they look like chunks."""
    length = layout.id_bytes + layout.size_bytes
    while len(head := whole.read(offset, length)) == length and not chunk_layout(whole, offset):
        size = int.from_bytes(head[layout.id_bytes :], layout.order) - layout.size_bias
        if not re.match(rb"[ -~]{4}", head) or size < 0:
            return
        yield head[:4], offset + length, size
        offset += length + size + -size % layout.alignment


def _end_of_metadata(whole: Part, layout: _Layout, offset: int) -> int | None:
    """Where the chunks and tags that begin at `offset` end. None if samples may begin there."""
    end = offset
    for _, body, size in islice(_chunks(whole, layout, offset), _MOST_CHUNKS):
        if body + size > whole.end:
            break
        end = min(body + size + -size % layout.alignment, whole.end)
    if (
        whole.end - end < 1024
        or chunk_layout(whole, end)
        or _TAGS.match(whole.read(offset, 8))
        or (end > offset and not whole.read(end, 1024).strip(b"\0"))
    ):
        return end
    return None


def chunked_parts(whole: Part) -> Iterator[Part]:
    start = 0
    while layout := chunk_layout(whole, start):
        parts = _one_chunked_file(whole, layout, start)
        yield from parts
        start = parts[-1].end


def _one_chunked_file(whole: Part, layout: _Layout, start: int) -> list[Part]:
    bodies, end = {}, start + layout.first_chunk
    for name, body, size in islice(_chunks(whole, layout, end), _MOST_CHUNKS):
        bodies[name], end = body, min(body + size, whole.end)
        if name in (b"data", b"SSND"):
            break
    else:
        return [Part(whole.file, start, without_padding(whole, end))]
    size_field = body - layout.size_bytes, layout.size_bytes
    if b"ds64" in bodies:
        size_field = bodies[b"ds64"] + 8, 8
        size = int.from_bytes(whole.read(*size_field), "little")

    def end_after(size: int) -> int | None:
        """The end of the file if its audio has this size. Some writers omit the pad byte."""
        ends = (body + size + pad for pad in (-size % layout.alignment, 0))
        found = (_end_of_metadata(whole, layout, min(end, whole.end)) for end in ends)
        return next(filter(None, found), None)

    if stop := end_after(size):
        return [Part(whole.file, start, stop)]
    if last_content(whole, body + size) == body + size:
        return [Part(whole.file, start, body + size)]

    # Samples follow: the size wrapped at 4 GB, or the recorder stopped before it could update it.
    wrapped = (body + n for n in range(size + 2**32, whole.end - body + 1, 2**32) if end_after(n))
    stop = next(wrapped, None) or without_padding(whole, body + size)
    first, block = body + layout.data_prefix, _block_bytes(whole, layout, bodies)
    stop -= (stop - first) % block
    step = _LARGEST_DATA // block * block if size_field[1] == 4 else whole.end
    parts = []
    for offset in range(first, stop, step):
        header, count = bytearray(whole.read(start, first - start)), min(step, stop - offset)
        sizes = {size_field: count + layout.data_prefix + layout.size_bias}
        if header.startswith(b"FORM"):  # FFmpeg reads no chunk of an AIFF beyond this size
            sizes[start + 4, 4] = len(header) + count - 8
        for (place, length), value in sizes.items():
            header[place - start : place - start + length] = value.to_bytes(length, layout.order)
        parts.append(Part(whole.file, offset, offset + count, bytes(header)))
    return parts or [Part(whole.file, start, whole.end)]


def _block_bytes(whole: Part, layout: _Layout, bodies: dict[bytes, int]) -> int:
    """The size of one sample of all channels, or of one compressed block."""

    def number(chunk: bytes, offset: int, length: int = 2) -> int:
        if chunk not in bodies:
            return 0
        return int.from_bytes(whole.read(bodies[chunk] + offset, length), layout.order)

    aiff = number(b"COMM", 0) * -(-number(b"COMM", 6) // 8)  # channels times bytes
    return number(b"fmt ", 12) or aiff or number(b"desc", 16, 4) % 2**16 or 1


def metadata_chunks(whole: Part) -> dict[bytes, bytes]:
    """The start of each chunk's body, by name. Empty for a file of another kind."""
    layout = chunk_layout(whole, 0)
    chunks = islice(_chunks(whole, layout, layout.first_chunk), _MOST_CHUNKS) if layout else ()
    bodies: dict[bytes, bytes] = {}
    for name, body, size in chunks:
        bodies[name] = bodies.get(name, b"") + whole.read(body, min(size, 2**14))
    return bodies
