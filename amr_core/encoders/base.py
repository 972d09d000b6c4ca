"""The protocol that every encoder follows."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from amr_core.core.spans import Array
from amr_core.runtime.devices import dtype_name

FAMILIAR = 0.5  # the least `familiarity` of a text that an encoder can be trusted with


@dataclass(frozen=True)
class Framing:
    """How an encoder's audio is cut into windows. Frames divide a window evenly."""

    sample_rate: int
    window: int  # samples
    frames: int  # per window
    margin: int = 0  # frames at each inner edge that only give context; windows overlap by two
    batch: int = 4  # windows per pass that suit one core; a GPU takes more

    @property
    def frame_samples(self) -> int:
        return self.window // self.frames

    @property
    def frame_rate(self) -> float:
        return self.sample_rate / self.frame_samples


@dataclass(frozen=True)
class TextFeatures:
    """Embedded texts: float32, on the CPU."""

    vectors: Tensor  # [texts, width], unit length
    scale: Tensor  # [texts]
    bias: Tensor  # [texts]
    tokens: Sequence[Tensor]  # per text [tokens, token width], unpadded; for raw-feature heads
    familiarity: Tensor | None = None  # [texts], cosine with the nearest text that it was taught

    def rows(self, rows: list[int]) -> "TextFeatures":
        """Some of the texts."""
        vectors, scale, bias = (part[rows] for part in (self.vectors, self.scale, self.bias))
        familiarity = None if self.familiarity is None else self.familiarity[rows]
        return TextFeatures(vectors, scale, bias, [self.tokens[row] for row in rows], familiarity)

    def logits(self, frames: Tensor) -> Tensor:
        """[frames, width] to [texts, frames]."""
        return self.scale[:, None] * (self.vectors @ frames.T) + self.bias[:, None]


class Encoder(Protocol):
    """A frozen model that turns audio into frames and texts into vectors.

    Each is built as `Class(checkpoint, device, dtype)`, which finds the weights or raises
    DownloadError. Its networks load on first use, in the properties `audio_tower` and
    `text_tower`, so a cached recording never loads the former.
    """

    name: str
    terms: str  # one sentence on the licence that binds its users
    identity: str  # changes whenever the frames would; names no path
    framing: Framing
    device: torch.device
    dtype: torch.dtype = torch.float32  # of its networks; inputs and outputs are always float32
    quantisable: bool = False  # whether its audio tower heeds `int8`
    int8: bool = False  # set, before that tower loads, where the first-use comparison allows it
    aligned: bool = True  # trained on audio with text, so `relevance` means something
    median_frames: int = 1  # the length of a median filter on its relevance

    def embed_audio(self, windows: Tensor) -> Tensor:
        """Mono [batch, window] on `device` to float32 [batch, frames, width].

        Frames need not be unit length, nor as wide as text vectors: compare them by `relevance`.
        """

    def embed_text(self, texts: Sequence[str]) -> TextFeatures:
        """Embed each text, independently of the others."""

    def relevance(self, frames: Tensor, texts: TextFeatures) -> Tensor:
        """How likely each text is to hold in each frame: [texts, frames], 0 to 1."""
        return texts.logits(frames).sigmoid()


def precision_name(encoder: Encoder) -> str:
    return dtype_name(torch.int8 if encoder.int8 else encoder.dtype)


def load_audio_tower(encoder: Encoder) -> None:
    """Load it now, so that forked workers do not each load a copy."""
    getattr(encoder, "audio_tower", None)


def split(blocks: Iterable[Array], framing: Framing) -> Iterator[tuple[Array, slice]]:
    """Each window, zero-padded at the end, with the frames to keep of it."""
    hop = framing.window - 2 * framing.margin * framing.frame_samples
    pending: Array = np.zeros(0, np.float32)
    first_frame = 0
    for block in blocks:
        pending = np.concatenate([pending, block])
        while len(pending) > framing.window:
            yield pending[: framing.window], slice(first_frame, framing.frames - framing.margin)
            pending, first_frame = pending[hop:], framing.margin
    last_frame = -(-len(pending) // framing.frame_samples)
    yield np.pad(pending, (0, framing.window - len(pending))), slice(first_frame, last_frame)
