"""A part: a range of a file's bytes that FFmpeg reads as if it were a whole file."""

import io
from dataclasses import dataclass
from typing import BinaryIO

_PROBES, _PROBE_BYTES = 4096, 4096  # samples of a long run of zeros
_PADDING = 2**26  # bytes; a longer run of zeros at the end is unused space, not silence


@dataclass(frozen=True)
class Part:
    """Bytes `start` to `end` of a file, after a corrected `header` if they need one."""

    file: BinaryIO
    start: int
    end: int
    header: bytes = b""

    @property
    def size(self) -> int:
        return len(self.header) + self.end - self.start

    def read(self, offset: int, count: int) -> bytes:
        head = self.header[offset : offset + count]
        first = self.start + max(offset - len(self.header), 0)
        self.file.seek(first)
        return head + self.file.read(max(min(count - len(head), self.end - first), 0))


class PartReader:
    """A part as a file for FFmpeg. It has no name, in which "concat:" would be an instruction."""

    def __init__(self, part: Part) -> None:
        self.part, self.offset = part, 0

    def read(self, count: int) -> bytes:
        data = self.part.read(self.offset, count)
        self.offset += len(data)
        return data

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self.offset = max((0, self.offset, self.part.size)[whence] + offset, 0)
        return self.offset

    def tell(self) -> int:
        return self.offset


def whole_file(file: BinaryIO) -> Part:
    return Part(file, 0, file.seek(0, io.SEEK_END))


def last_content(whole: Part, start: int) -> int:
    """About where the zeros at the end begin, from `start` on. Over 16 MB are only sampled."""
    stride = max((whole.end - start) // _PROBES, _PROBE_BYTES)
    for end in range(whole.end, start, -stride):
        first = max(end - _PROBE_BYTES, start)
        if whole.read(first, end - first).strip(b"\0"):
            content = whole.read(first, stride + _PROBE_BYTES).rstrip(b"\0")
            return min(first + len(content) + _PROBE_BYTES, whole.end)
    return start


def without_padding(whole: Part, start: int) -> int:
    end = last_content(whole, start)
    return end if whole.end - end > _PADDING else whole.end
