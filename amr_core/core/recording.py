"""What is kept of a file once it is encoded."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import ceil
from pathlib import Path

import numpy as np

from amr_core.core.spans import Array

log = logging.getLogger(__name__)

GRID_RATE = 10  # steps a second of every curve, whatever the encoder's own frame rate
LEVEL_RATE = 50  # steps a second of `peaks` and `bands`
BANDS = 32  # mel bands up to 8 kHz


@dataclass(frozen=True, eq=False)
class Recording:
    """All that search and the timeline need; neither reads the file again."""

    path: Path
    encoder: str  # the identity of the encoder that made `frames`
    duration: float  # seconds, counted from decoded samples
    sample_rate: int  # the file's own
    frame_rate: float
    frames: Array  # [frames, width], float16; frame i covers i to i + 1, over frame_rate
    peaks: Array  # [steps], largest absolute sample of each step
    bands: Array  # [steps, BANDS], power in dB, float16
    damaged: bool = False  # part of the file could not be decoded

    def warn_if_damaged(self) -> None:
        if self.damaged:
            message = "%s is damaged or cut short; the %.1f s that can be read are searched."
            log.warning(message, self.path.name, self.duration)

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
