"""Adding channels without letting them cancel."""

import numpy as np
from numpy.typing import NDArray

from amr_core.core.spans import Array

# The similarity below which two channels' sum has a seventh of their difference's power. Wide
# stereo and reverberation reach about -0.6.
_OPPOSED = -0.75
_STILL_OPPOSED = -0.1  # for a channel that is inverted already, so that it stays so under noise
_SILENT_POWER = 1e-8
_BAND = 125  # frequency bins, which are 250 Hz in half a second
_RELATED = 0.3  # a band's similarity that unrelated noise does not reach
_FADE = 0.02  # of a block, when a channel's polarity changes


class Downmix:
    """Sums the channels of consecutive blocks. One that opposes an earlier one is inverted."""

    def __init__(self) -> None:
        self._signs: Array = np.ones(0, np.float32)

    def __call__(self, block: Array) -> Array:
        """[samples, channels] to [samples]."""
        channels = block.shape[1]
        if channels == 1:
            return block[:, 0]
        is_first = len(self._signs) != channels
        before = np.ones(channels, np.float32) if is_first else self._signs
        self._signs = _signs(block, before)
        if (before > 0).all() and (self._signs > 0).all():
            return np.einsum("sc->s", block)
        fade = np.minimum(np.arange(len(block)) / (_FADE * len(block)) + is_first, 1)[:, None]
        return np.einsum("sc,sc->s", block, before + (self._signs - before) * fade.astype("f"))


def _signs(block: Array, before: Array) -> Array:
    centred = np.ascontiguousarray(block.T)  # [channels, samples]
    centred = centred - centred.mean(axis=1, keepdims=True)
    # Not `@`: that wakes BLAS's threads, which then spin on the cores that the encoder needs.
    covariance = np.einsum("as,bs->ab", centred, centred) / len(block)
    power = covariance.diagonal() + _SILENT_POWER
    similarity = 2 * covariance / (power[:, None] + power)  # -1 for equal and opposite channels
    similarity[_opposed_under_noise(centred)] = -1
    signs = np.ones(len(power), np.float32)
    for channel in range(1, len(signs)):
        to_earlier = similarity[channel, :channel] * signs[:channel]
        closest = to_earlier[np.abs(to_earlier).argmax()]
        if closest < (_OPPOSED if before[channel] > 0 else _STILL_OPPOSED):
            signs[channel] = -1
    return signs


def _opposed_under_noise(channels: Array) -> NDArray[np.bool_]:
    """Which pairs [channels, channels] are opposed in some frequency band, and alike in none."""
    count, bands = len(channels), channels.shape[1] // (2 * _BAND)
    spectra = np.fft.rfft(channels)[:, : bands * _BAND] / channels.shape[1]
    parts = spectra.view(channels.dtype).reshape(count, bands, 2 * _BAND)
    shared = 2 * np.einsum("afs,bfs->fab", parts, parts)
    power = np.einsum("faa->fa", shared) / 2 + _SILENT_POWER / max(bands, 1)
    similarity = shared / (power[:, :, None] + power[:, None])
    # Noise adds the same power to both channels, so it drops out of their difference.
    without_noise = np.hypot(shared, power[:, :, None] - power[:, None])
    opposed = (similarity < -_RELATED) & (shared < _OPPOSED * without_noise)
    return opposed.any(0) & ~(similarity > _RELATED).any(0)
