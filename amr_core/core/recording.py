"""What is kept of a file once it is encoded."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from math import ceil
from pathlib import Path

import numpy as np

from amr_core.core.errors import AmrError
from amr_core.core.spans import Array

log = logging.getLogger(__name__)

GRID_RATE = 10  # steps a second of every curve, whatever the encoder's own frame rate
LEVEL_RATE = 50  # steps a second of `peaks` and `bands`
BANDS = 32  # mel bands up to 8 kHz
# Hz: band i rises from corner i, peaks at the next and ends at the one after.
BAND_CORNERS = 700 * np.geomspace(1 + 40 / 700, 1 + 7600 / 700, BANDS + 2) - 700


@dataclass(frozen=True)
class Selection:
    """Which audio of a file is searched. Numbers count from 1, and None means all."""

    track: int | None = None
    channel: int | None = None

    def __post_init__(self) -> None:
        for name, number in vars(self).items():
            if number is not None and (type(number) is not int or number < 1):
                raise AmrError(f"A {name} is a whole number from 1 on, not {number!r}.")

    def __str__(self) -> str:
        """Such as "track 2, channel 1"; empty for all."""
        return ", ".join(f"{name} {number}" for name, number in vars(self).items() if number)


EVERYTHING = Selection()


@dataclass(frozen=True)
class Track:
    """One audio stream of a file."""

    channels: int
    sample_rate: int
    title: str = ""
    decodable: bool = True


@dataclass(frozen=True, eq=False)
class Recording:
    """All that search and the timeline need; neither reads the file again."""

    path: Path
    encoder: str  # the identity of the encoder that made `frames`
    duration: float  # seconds to the end of the sound, on the player's clock
    sample_rate: int  # the file's own
    frame_rate: float
    frames: Array  # [frames, width], float16; frame i covers i to i + 1, over frame_rate
    peaks: Array  # [steps], largest absolute sample of each step
    bands: Array  # [steps, BANDS], power in dB, float16
    damaged: bool = False  # part of the file could not be decoded
    selection: Selection = EVERYTHING
    tracks: tuple[Track, ...] = ()  # all of the file's, whatever the selection
    # [points, 6], where decoding can resume; each row is an `audio.tracks.SeekPoint`
    seek_points: Array = field(default_factory=lambda: np.zeros((0, 6)), repr=False)

    @property
    def notices(self) -> tuple[str, ...]:
        """A sentence for each thing in the selection that could not be searched."""
        notices = [
            f"Track {number} has a codec that cannot be decoded, and is not searched."
            for number, track in enumerate(self.tracks, 1)
            if not (track.decodable or self.selection.track)
        ]
        if self.damaged:
            notices.append(
                f"The file is damaged or cut short; what can be read of its {self.duration:.1f} s "
                "is searched."
            )
        return tuple(notices)

    def warn_if_damaged(self) -> None:
        for notice in self.notices:
            log.warning("%s: %s", self.path.name, notice)

    def excerpt(self, start: float, end: float) -> "Recording":
        """A copy of a stretch, with its times counted from `start`."""
        frames, levels = (
            slice(round(start * rate), ceil(end * rate)) for rate in (self.frame_rate, LEVEL_RATE)
        )
        return replace(
            self,
            duration=min(end, self.duration) - start,
            frames=self.frames[frames].copy(),
            peaks=self.peaks[levels].copy(),
            bands=self.bands[levels].copy(),
        )


def joined(parts: Sequence[Recording]) -> Recording:
    """End to end. All but the last must hold a whole number of frames and steps."""
    return replace(
        parts[0],
        duration=sum(part.duration for part in parts),
        frames=np.concatenate([part.frames for part in parts]),
        peaks=np.concatenate([part.peaks for part in parts]),
        bands=np.concatenate([part.bands for part in parts]),
    )
