"""Peaks and band levels: what the waveform says without any encoder."""

from functools import cache

import numpy as np
import scipy.fft

from amr_core.core.recording import BAND_CORNERS, BANDS, LEVEL_RATE
from amr_core.core.spans import Array

SILENCE_DB = -120.0


@cache
def _band_filters(size: int) -> Array:
    """Triangular mel filters [bins up to 8 kHz, BANDS]; bins lie 25 Hz apart at any sample rate."""
    hertz = np.arange(min(size // 2, 16000 // LEVEL_RATE) + 1) * LEVEL_RATE / 2
    triangles = [
        np.interp(hertz, BAND_CORNERS[band : band + 3], [0, 1, 0]) for band in range(BANDS)
    ]
    return np.stack(triangles, axis=1, dtype=np.float32)


class LevelMeter:
    """Fed a recording block by block; step i covers i to i + 1, over LEVEL_RATE."""

    def __init__(self, sample_rate: int) -> None:
        self.samples = 0
        self._hop = sample_rate // LEVEL_RATE
        taper = np.hanning(2 * self._hop)
        self._taper = (taper / taper.sum()).astype(np.float32)
        self._pending: Array = np.zeros(self._hop // 2, np.float32)  # centres a taper on each step
        self._peaks: list[Array] = []
        self._bands: list[Array] = []

    def feed(self, block: Array) -> Array:
        """Measure a block and hand it on."""
        self.samples += len(block)
        self._measure(block)
        return block

    def finish(self) -> tuple[Array, Array]:
        """Peaks [steps] and bands [steps, BANDS]."""
        self._measure(np.zeros(3 * self._hop, np.float32))
        steps = -(-self.samples // self._hop)
        peaks, bands = self.so_far()
        return peaks[:steps], bands[:steps]

    def so_far(self) -> tuple[Array, Array]:
        return np.concatenate(self._peaks[:]), np.concatenate(self._bands[:])

    def _measure(self, block: Array) -> None:
        hop = self._hop
        self._pending = np.concatenate([self._pending, block])
        if len(self._pending) < 2 * hop:
            return
        steps = np.lib.stride_tricks.sliding_window_view(self._pending, 2 * hop)[::hop]
        filters = _band_filters(2 * hop)
        power = np.abs(scipy.fft.rfft(steps * self._taper)[:, : len(filters)]) ** 2
        # Not `@`: that wakes BLAS's threads, which then spin on the cores that the encoder needs.
        mixed = np.einsum("sf,fb->sb", power, filters)
        bands = 10 * np.log10(mixed + 10 ** (SILENCE_DB / 10))
        self._bands.append(bands.astype(np.float16))
        self._peaks.append(np.abs(steps[:, hop // 2 : hop // 2 + hop]).max(axis=1))
        self._pending = self._pending[len(steps) * hop :]
