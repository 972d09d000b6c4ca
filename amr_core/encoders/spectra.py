"""Batched mel spectrograms, in float32 on any device."""

import math
import warnings

import torch
from torch import Tensor

_MELS_PER_HERTZ, _KNEE = 3 / 200, 15  # Slaney's scale is linear up to 1 kHz, which is 15 mels
_MELS_PER_LOG = 27 / math.log(6.4)


def mel_filters(fft: int, bands: int, low: int) -> Tensor:
    """Slaney's triangles of equal area, [FFT bins, bands], for 16 kHz audio from `low` Hz up."""
    highest = _KNEE + _MELS_PER_LOG * math.log(8)
    mels = torch.linspace(low * _MELS_PER_HERTZ, highest, bands + 2, dtype=torch.float64)
    corners = (mels / _MELS_PER_HERTZ).where(
        mels < _KNEE, 1000 * ((mels - _KNEE) / _MELS_PER_LOG).exp()
    )
    hertz = torch.linspace(0, 8000, fft // 2 + 1, dtype=torch.float64)[:, None]
    left, middle, right = corners[:-2], corners[1:-1], corners[2:]
    triangles = torch.minimum((hertz - left) / (middle - left), (right - hertz) / (right - middle))
    return (2 * triangles.clamp(min=0) / (right - left)).float()


def kaldi_filters() -> Tensor:
    """[257, 128], for `kaldi_log_mel`."""
    from transformers.audio_utils import mel_filter_bank

    with warnings.catch_warnings(action="ignore"):  # one of the filters is empty by design
        filters = mel_filter_bank(
            257, 128, 20, 8000, 16_000, mel_scale="kaldi", triangularize_in_mel_space=True
        )
    return torch.from_numpy(filters).float()


def mel_power(windows: Tensor, hop: int, filters: Tensor) -> Tensor:
    """[batch, samples] to [batch, bands, steps], from centred Hann windows."""
    fft = 2 * (len(filters) - 1)
    hann = torch.hann_window(fft, device=windows.device)
    spectrum = torch.stft(windows, fft, hop, window=hann, return_complex=True)
    return (_power(spectrum.mT) @ filters).mT


def kaldi_log_mel(windows: Tensor, filters: Tensor) -> Tensor:
    """[batch, samples] at 16 kHz to [batch, steps, bands], as Kaldi's `fbank` without dither."""
    steps = windows.unfold(1, 400, 160)
    steps = steps - steps.mean(-1, keepdim=True)
    steps = steps - 0.97 * torch.cat([steps[..., :1], steps[..., :-1]], dim=-1)
    povey = torch.hann_window(400, periodic=False, device=windows.device) ** 0.85
    power = _power(torch.fft.rfft(steps * povey, 512)) @ filters
    return power.clamp(min=torch.finfo(torch.float32).eps).log()


def _power(spectrum: Tensor) -> Tensor:
    return spectrum.real.square().addcmul_(spectrum.imag, spectrum.imag)
