"""The part of a long recording that is encoded already, so that it can be searched meanwhile."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from amr_core.audio.decoding import AudioFile
from amr_core.core.recording import Recording, Selection

INTERVAL = 2.0  # least seconds before a preview, and between two
_LEAST_SECONDS = 20  # of audio
_GROWTH = 1.5  # so all the previews' searches together cost at most three of the whole


@dataclass
class Preview:
    """Give its `offer` to `encode_samples`."""

    path: Path
    selection: Selection
    recording: Recording | None = None
    _time: float = 0

    def offer(self, seconds: float, so_far: Callable[[], Recording]) -> None:
        self._time = self._time or time.monotonic()
        least = _GROWTH * self.recording.duration if self.recording else _LEAST_SECONDS
        if seconds >= least and time.monotonic() - self._time >= INTERVAL:
            file = AudioFile(self.path, self.selection)
            next(file.parts())  # which reads its tracks
            rate = max(track.sample_rate for track in file.tracks)
            part = replace(so_far(), path=self.path, selection=self.selection)
            self.recording = replace(part, sample_rate=rate, tracks=file.tracks)
            self._time = time.monotonic()
