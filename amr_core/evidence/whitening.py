"""Damping the directions in which frames of one kind of sound differ among themselves.

These belong to one encoder. The frames of any other are compared as they are.
"""

import torch
from torch import Tensor, nn

WHITENING = "whitening.safetensors"


class Whitening(nn.Module):
    directions: Tensor  # [width, rank], orthogonal; the longer, the more it is damped

    def __init__(self, encoder: str, width: int, rank: int) -> None:
        super().__init__()
        self.config = {"encoder": encoder, "width": width, "rank": rank}
        self.register_buffer("directions", torch.zeros(width, rank))

    def forward(self, frames: Tensor) -> Tensor:
        return frames.addmm(frames @ self.directions, self.directions.T, alpha=-1)
