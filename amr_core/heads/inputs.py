"""A head's input, built by the same code for training and for search."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence

from amr_core.core.curves import resample
from amr_core.core.recording import Recording
from amr_core.core.spans import Array
from amr_core.encoders.base import TextFeatures
from amr_core.evidence.reading import Reading
from amr_core.evidence.relevance import Evidence
from amr_core.heads.config import HeadConfig
from amr_core.heads.model import Batch

MOST_WORDS = 32


@dataclass(frozen=True, eq=False)
class HeadInput:
    """A whole recording and one query, from which windows are cut."""

    audio: Array  # [steps, width]
    text: Array | Evidence  # raw tokens [words, width], or the source of portable ones

    def window(self, stretch: slice) -> tuple[Array, Array]:
        audio = self.audio[stretch]
        if isinstance(self.text, Evidence):
            return audio, self.text.tokens(stretch)
        endpoints = (np.arange(len(audio))[:, None] + np.array([0, 1])) / len(audio)
        return np.concatenate([audio, endpoints], axis=1, dtype=np.float32), self.text


def portable_input(evidence: Evidence) -> HeadInput:
    return HeadInput(evidence.frames, evidence)


def raw_input(recording: Recording, text: TextFeatures, config: HeadConfig) -> HeadInput:
    """Unit frames at the head's rate, with the first text's unit tokens or its vector."""
    steps = max(1, int(np.ceil(recording.duration * config.rate - 1e-6)))
    frames = resample(recording.frames.T, recording.frame_rate, steps, config.rate).T
    words = text.vectors[:1] if config.inputs == "vector" else text.tokens[0][:MOST_WORDS]
    return HeadInput(_unit(frames), _unit(words.numpy()))


def collate(windows: Sequence[tuple[Array, Array]], config: HeadConfig) -> Batch:
    """Join steps into tokens, and pad to the longest, with no fewer tokens than slots."""
    counts = torch.tensor([-(-len(audio) // config.patch) for audio, _ in windows])
    tokens = max(int(counts.max()), config.slots)
    steps = np.zeros((len(windows), tokens * config.patch, windows[0][0].shape[1]), np.float32)
    for row, (audio, _) in zip(steps, windows, strict=True):
        row[: len(audio)] = audio
    text = pad_sequence([torch.from_numpy(words) for _, words in windows], batch_first=True)
    words = torch.tensor([len(words) for _, words in windows])
    return Batch(
        torch.from_numpy(steps).reshape(len(windows), tokens, -1),
        torch.arange(tokens) < counts[:, None],
        text,
        torch.arange(text.shape[1]) < words[:, None],
    )


def on_device(batch: Batch, device: torch.device, dtype: torch.dtype = torch.float32) -> Batch:
    return Batch(*(part.to(device, dtype if part.is_floating_point() else None) for part in batch))


def _unit(rows: Array) -> Array:
    return rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-5)


def head_input(reading: Reading, config: HeadConfig) -> HeadInput:
    if config.inputs == "portable" or reading.text is None:
        return portable_input(reading.evidence)
    return raw_input(reading.recording, reading.text, config)
