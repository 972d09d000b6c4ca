"""An encoder that needs no weights, and recordings whose answers are known exactly."""

import numpy as np
import soundfile
import torch
from torch.nn import functional as F

from amr_core.encoders.base import Encoder, Framing, TextFeatures
from amr_core.ensemble.manifest import Manifest, MemberSpec

PITCHES = {"low": 300, "middle": 1000, "high": 3000}


class ToneEncoder(Encoder):
    """Matches the words "low", "middle" and "high" to tones of those pitches."""

    terms = "For tests."
    framing = Framing(sample_rate=16000, window=64000, frames=40, margin=5)

    def __init__(self, checkpoint=None, device=None, dtype=None, *, name="tones"):
        self.name, self.identity = name, f"{name}-1"
        self.device = torch.device("cpu")
        self.windows_embedded = 0

    def embed_audio(self, windows):
        count = len(windows)  # first, so that no other thread comes between read and write
        self.windows_embedded += count
        power = torch.fft.rfft(windows.unflatten(1, (40, -1))).abs() ** 2  # bins of 10 Hz
        tones = [
            power[..., hertz // 10 - 2 : hertz // 10 + 3].sum(-1) for hertz in PITCHES.values()
        ]
        rest = (power.sum(-1) - sum(tones)).clamp(min=0) + 1e-9
        return F.normalize(torch.stack([*tones, rest], dim=-1).sqrt(), dim=-1)

    def embed_text(self, texts):
        counts = torch.tensor([[word in text for word in PITCHES] + [False] for text in texts])
        vectors = F.normalize(counts.float(), dim=-1)
        ones = torch.ones(len(texts))
        return TextFeatures(vectors, 20 * ones, -9 * ones, list(vectors[:, None]))


def curve_ensemble():
    members = [
        MemberSpec(name=f"curve-{seconds}", family="curve", cutter="plateaus", seconds=seconds)
        for seconds in (0.1, 0.3, 0.5)
    ]
    return Manifest(members=members, threshold=0.5)


def tones(seconds, events=(), rate=16000, seed=0):
    """Faint noise, with a tone for each (pitch, start, end)."""
    samples = 0.003 * np.random.default_rng(seed).standard_normal(round(seconds * rate))
    for pitch, start, end in events:
        times = np.arange(round(start * rate), round(end * rate))
        samples[times] += 0.2 * np.sin(2 * np.pi * PITCHES[pitch] * times / rate)
    return samples.astype(np.float32)


def write_tones(path, seconds, events=(), rate=16000, seed=0):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        kind = "FLAC" if path.suffix == ".flac" else "WAV"
        soundfile.write(file, tones(seconds, events, rate, seed), rate, format=kind)
    return path


def times(moments):
    return np.array(sorted((moment.start, moment.end) for moment in moments)).reshape(-1, 2)
