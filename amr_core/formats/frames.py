"""Counting time in video frames."""

import re
from dataclasses import dataclass, replace
from fractions import Fraction

from timecode import Timecode

_NTSC_RATES = (24, 30, 48, 60, 120)  # each also runs slower, by 1000/1001


@dataclass(frozen=True)
class TimeBase:
    """A frame rate, and the frame at which a recording starts, counted from 00:00:00:00."""

    rate: Fraction
    drop: bool  # drop-frame timecode, which skips numbers to keep up with the clock
    start: int = 0

    @classmethod
    def of(cls, fps: float, start: str | float) -> "TimeBase":
        """`start` is a timecode or seconds. An uneven rate, as of a phone, is rounded."""
        nominal = max(round(fps), 1)
        is_ntsc = nominal in _NTSC_RATES and abs(fps - nominal / 1.001) < 0.005
        rate = Fraction(1000 * nominal, 1001 if is_ntsc else 1000)
        if not isinstance(start, str):
            return cls(rate, False, round(start * rate))
        base = cls(rate, is_ntsc and nominal in (30, 60) and start[8] != ":")
        return replace(base, start=base.frame(start))

    def frame(self, timecode: str) -> int:
        return Timecode(self._counting, re.sub(r"\D", ":", timecode)).frame_number

    def timecode(self, frame: int) -> str:
        return str(Timecode(self._counting, frames=frame + 1))  # the library counts from 1

    def rational(self, frames: int) -> str:
        """A length as FCPXML writes it."""
        return f"{frames * self.rate.denominator}/{self.rate.numerator}s" if frames else "0s"

    def __str__(self) -> str:
        return f"{float(self.rate):.5g} fps from {self.timecode(self.start)}"

    @property
    def _counting(self) -> str:
        return f"{float(self.rate):.2f}" if self.drop else str(round(self.rate))
