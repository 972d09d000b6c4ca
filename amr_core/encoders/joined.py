"""Several encoders joined along the feature axis, for heads that are trained on them."""

from collections.abc import Sequence

import numpy as np
import scipy  # its submodules load on first use, and `signal` is slow to load
import torch
from torch import Tensor
from torch.nn import functional as F

from amr_core.core.curves import resample
from amr_core.encoders.base import Encoder, Framing, TextFeatures, load_audio_tower, split

SECONDS = 10


class Joined(Encoder):
    """One frame a second. Each part is averaged onto that grid, so none is ever cut short."""

    aligned = False

    def __init__(self, name: str, audio: Sequence[Encoder], text: Sequence[Encoder]) -> None:
        self.name, self.audio, self.text = name, audio, text
        self.terms = " ".join(dict.fromkeys(part.terms for part in (*audio, *text)))
        self.identity = "/".join("+".join(p.identity for p in side) for side in (audio, text))
        rate = max(part.framing.sample_rate for part in audio)
        self.framing = Framing(rate, SECONDS * rate, SECONDS, batch=1)
        self.device, self.dtype = audio[0].device, audio[0].dtype

    @property
    def audio_tower(self) -> None:
        for part in self.audio:
            load_audio_tower(part)

    def embed_audio(self, windows: Tensor) -> Tensor:
        rows = [[self._seconds(part, row) for part in self.audio] for row in windows.cpu().numpy()]
        return torch.stack([torch.cat(row, dim=-1) for row in rows])

    def embed_text(self, texts: Sequence[str]) -> TextFeatures:
        parts = [part.embed_text(texts) for part in self.text]
        vectors = F.normalize(torch.cat([part.vectors for part in parts], dim=-1), dim=-1)
        tokens = [join_tokens(text) for text in zip(*(part.tokens for part in parts), strict=True)]
        return TextFeatures(vectors, torch.ones(len(texts)), torch.zeros(len(texts)), tokens)

    def _seconds(self, part: Encoder, window: np.ndarray) -> Tensor:
        """One window through one encoder: unit rows [SECONDS, width]."""
        rates = part.framing.sample_rate, self.framing.sample_rate
        samples = scipy.signal.resample_poly(window, *rates)
        pieces, kept = zip(*split([samples], part.framing), strict=True)
        embedded = part.embed_audio(torch.from_numpy(np.stack(pieces)).to(self.device)).cpu()
        frames = torch.cat([rows[keep] for rows, keep in zip(embedded, kept, strict=True)]).numpy()
        seconds = resample(frames.T, part.framing.frame_rate, SECONDS, new_rate=1).T
        return F.normalize(torch.from_numpy(seconds), dim=-1)


def join_tokens(parts: Sequence[Tensor]) -> Tensor:
    """Unit tokens [words, width] concatenated. Tokenisers differ, so the shorter are padded."""
    longest = max(map(len, parts))
    padded = [F.pad(F.normalize(part, dim=-1), (0, 0, 0, longest - len(part))) for part in parts]
    return torch.cat(padded, dim=-1)
