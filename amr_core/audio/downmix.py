"""Adding channels without letting them cancel."""

import numpy as np
from numpy.typing import NDArray

from amr_core.core.spans import Array

Spectra = NDArray[np.complexfloating]  # [..., bands, bins]

# The similarity below which two channels' sum has a seventh of their difference's power. Wide
# stereo and reverberation reach about -0.6.
_OPPOSED = -0.75
_STILL_OPPOSED = -0.1  # for a channel that is inverted already, so that it stays so under noise
_SILENT_POWER = 1e-8
_BAND = 125  # frequency bins, which are 250 Hz in half a second
_RELATED = 0.3  # a band's similarity that unrelated noise does not reach
_CANCELLING = 0.5  # and one that the ambience between spaced microphones does not reach
_IN_STEP = 0.25  # the imaginary part of a band's similarity, where no channel lags
_FADE = 0.02  # of a block, when a channel's polarity changes


class Downmix:
    """Sums the channels of consecutive blocks. One that opposes an earlier one is inverted."""

    def __init__(self) -> None:
        self._signs: Array = np.ones(0, np.float32)

    def __call__(self, block: Array) -> Array:
        """[samples, channels] to [samples]."""
        samples, channels = block.shape
        if channels == 1:
            return block[:, 0]
        centred = np.ascontiguousarray(block.T)  # [channels, samples]
        centred = centred - centred.mean(axis=1, keepdims=True)
        bands = samples // (2 * _BAND)
        spectra = np.fft.rfft(centred)[:, : bands * _BAND].reshape(channels, bands, _BAND) / samples

        is_first = len(self._signs) != channels
        before = np.ones(channels, np.float32) if is_first else self._signs
        signs = self._signs = _signs(centred, spectra, before)
        if (before > 0).all() and (signs > 0).all():
            mixed = np.einsum("sc->s", block)
        else:
            fade = np.minimum(np.arange(samples) / (_FADE * samples) + is_first, 1)[:, None]
            mixed = np.einsum("sc,sc->s", block, before + (signs - before) * fade.astype("f"))
        if (inverted := _opposed_bands(spectra * signs[:, None, None])).any():
            mixed -= 2 * samples * np.fft.irfft(inverted.ravel(), samples)
        return mixed


def _signs(centred: Array, spectra: Spectra, before: Array) -> Array:
    # Not `@`: that wakes BLAS's threads, which then spin on the cores that the encoder needs.
    covariance = np.einsum("as,bs->ab", centred, centred) / centred.shape[1]
    power = covariance.diagonal() + _SILENT_POWER
    similarity = 2 * covariance / (power[:, None] + power)  # -1 for equal and opposite channels
    similarity[_opposed_under_noise(spectra)] = -1
    signs = np.ones(len(power), np.float32)
    for channel in range(1, len(signs)):
        to_earlier = similarity[channel, :channel] * signs[:channel]
        closest = to_earlier[np.abs(to_earlier).argmax()]
        if closest < (_OPPOSED if before[channel] > 0 else _STILL_OPPOSED):
            signs[channel] = -1
    return signs


def _opposed_under_noise(spectra: Spectra) -> NDArray[np.bool_]:
    """Which pairs [channels, channels] are opposed in some frequency band, and alike in none."""
    parts, power = spectra.view(spectra.real.dtype), _power(spectra).T
    shared = 2 * np.einsum("afs,bfs->fab", parts, parts)
    first, second = power[:, :, None], power[:, None]
    is_alike = shared > _RELATED * (first + second)
    return _are_opposed(shared, first, second, _RELATED).any(0) & ~is_alike.any(0)


def _opposed_bands(spectra: Spectra) -> Spectra:
    """The sum [bands, bins] of each channel's bands that would cancel the earlier channels'.

    These are left where one sound is opposed and another, such as hum, is not. A channel that lags,
    as a spaced microphone does, is opposed in some bands by chance, and is left alone.
    """
    total, inverted = spectra[0], np.zeros_like(spectra[0])
    for channel in spectra[1:]:
        shared, powers = 2 * (total.conj() * channel).sum(1), (_power(total), _power(channel))
        is_in_step = (np.abs(shared.imag) < _IN_STEP * sum(powers)).all()
        opposed = channel * (is_in_step & _are_opposed(shared.real, *powers, _CANCELLING))[:, None]
        total, inverted = total + channel - 2 * opposed, inverted + opposed
    return inverted


def _are_opposed(shared: Array, first: Array, second: Array, least: float) -> NDArray[np.bool_]:
    """From twice two channels' cross power, and the power of each."""
    # Noise adds the same power to both channels, so it drops out of their difference.
    without_noise = np.hypot(shared, first - second)
    return (shared < -least * (first + second)) & (shared < _OPPOSED * without_noise)


def _power(spectra: Spectra) -> Array:
    parts = spectra.view(spectra.real.dtype)
    return np.einsum("...s,...s->...", parts, parts) + _SILENT_POWER / max(spectra.shape[-2], 1)
