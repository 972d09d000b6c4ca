"""Batched mel spectrograms, in float32 on any device."""

import warnings
from typing import Any

import torch
from torch import Tensor


def mel_filters(fft: int, bands: int, low: int, **settings: Any) -> Tensor:
    """[FFT bins, bands] for 16 kHz audio, from `low` Hz to 8 kHz."""
    from transformers.audio_utils import mel_filter_bank

    with warnings.catch_warnings(action="ignore"):  # one of BEATs' filters is empty by design
        filters = mel_filter_bank(fft // 2 + 1, bands, low, 8000, 16_000, **settings)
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
