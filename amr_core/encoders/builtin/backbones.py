"""The hub models under the built-in encoder. None depends on a window's gain."""

from typing import ClassVar

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional as F

from amr_core.encoders.base import Framing
from amr_core.encoders.builtin.updates import Updates
from amr_core.encoders.checkpoint import Tensors, under
from amr_core.encoders.spectra import mel_filters, mel_power
from amr_core.encoders.tuned.dino import PATCH, DinoEncoder
from amr_core.encoders.tuned.prenorm import normalised
from amr_core.encoders.tuned.whisper import WhisperEncoder
from amr_core.runtime.devices import fast_dtype
from amr_core.runtime.fast_layers import freeze
from amr_core.runtime.hub import MODEL_FILES, fetch
from amr_core.runtime.loading import from_pretrained

SAMPLE_RATE = 16_000
WINDOW = 10 * SAMPLE_RATE


class Backbone(nn.Module):
    """Float32 windows [batch, samples] to wide frames [batch, frames, width] in `dtype`."""

    framing: ClassVar[Framing]


class LogMel(nn.Module):
    def __init__(self, fft: int, hop: int, bands: int, dtype: torch.dtype) -> None:
        """It computes in float32, and returns `dtype`."""
        super().__init__()
        self.hop, self.dtype = hop, dtype
        self.filters = nn.Buffer(mel_filters(fft, bands, 0))

    def forward(self, windows: Tensor) -> Tensor:
        """[batch, bands, steps] in Whisper's units, with each window's loudest cell at 1.25."""
        bels = mel_power(windows, self.hop, self.filters)[..., :-1].clamp(min=1e-18).log10()
        loudest = bels.amax(dim=(1, 2), keepdim=True).clamp(min=-10)  # silence stays silent
        return ((bels - loudest).clamp(min=-8) / 4 + 1.25).to(self.dtype)


class Whisper(Backbone):
    """The output of each layer of a Whisper encoder, and the mel frames."""

    framing = Framing(SAMPLE_RATE, WINDOW, frames=100, margin=10, batch=1)

    def __init__(self, repository: str, dtype: torch.dtype, depth: int | None = None) -> None:
        super().__init__()
        tensors = under(_hub_weights(repository), "model.encoder.")
        self.network = WhisperEncoder(tensors, depth).to(dtype)
        self.log_mel = LogMel(400, 160, self.network.bands, dtype)

    def forward(self, windows: Tensor) -> Tensor:
        mel = self.log_mel(windows).mT
        pooled = [normalised(x).unflatten(1, (-1, 5)).mean(2) for x in self.network(mel)]
        return torch.cat([*pooled, mel.unflatten(1, (-1, 2, 5)).mean(3).flatten(2)], dim=-1)


class Dino(nn.Module):
    """Two middle layers of DINOv2 on the spectrogram as an image, in three bands of frequency."""

    ROWS, COLUMNS = 7, 50  # of patches
    LAYERS = (4, 7)  # later layers encode objects, not textures

    def __init__(self, repository: str, dtype: torch.dtype) -> None:
        super().__init__()
        grid = self.ROWS, self.COLUMNS
        self.network = DinoEncoder(_hub_weights(repository), self.LAYERS[-1], grid).to(dtype)
        self.log_mel = LogMel(640, 228, self.ROWS * PATCH, dtype)
        self.bands = nn.Buffer(F.adaptive_avg_pool1d(torch.eye(self.ROWS), 3).T.to(dtype))

    def forward(self, windows: Tensor) -> Tensor:
        """[batch, samples] to [batch, COLUMNS, width]."""
        image = 2 * self.log_mel(windows)[..., : self.COLUMNS * PATCH].flip(1)  # treble on top
        outputs, pooled = self.network(image), []
        for layer in self.LAYERS:
            rows = normalised(outputs[layer - 1]).view(len(image), self.ROWS, -1)
            pooled.append((self.bands @ rows).unflatten(2, (self.COLUMNS, -1)))
        return torch.cat(pooled, dim=1).transpose(1, 2).flatten(2)


class WhisperAndDino(Backbone):
    """The two make different errors. Whisper's layers past the third add little to these."""

    framing = Whisper.framing

    def __init__(self, repository: str, dtype: torch.dtype) -> None:
        super().__init__()
        whisper, dino = repository.split("+")
        self.whisper, self.dino = Whisper(whisper, dtype, depth=3), Dino(dino, dtype)

    def forward(self, windows: Tensor) -> Tensor:
        return torch.cat([self.whisper(windows), self.dino(windows).repeat_interleave(2, 1)], -1)


class ResNet(Backbone):
    """An image network on the spectrogram, at FLAM's 3.2 frames a second.

    It shares nothing with the others, which makes it the test of whether heads are portable.
    """

    framing = Framing(SAMPLE_RATE, WINDOW, frames=32)

    def __init__(self, repository: str, dtype: torch.dtype) -> None:
        from transformers import ResNetForImageClassification as Classifier

        super().__init__()
        self.log_mel, self.dtype = LogMel(400, 160, 64, torch.float32), dtype
        self.network = from_pretrained(Classifier, fetch(repository, *MODEL_FILES)).resnet.to(dtype)
        del self.network.encoder.stages[3]  # the last stage encodes objects, not textures

    def forward(self, windows: Tensor) -> Tensor:
        image = F.interpolate(2 * self.log_mel(windows), 1024, mode="linear")[:, None]
        image = image.expand(-1, 3, -1, -1).to(self.dtype, memory_format=torch.channels_last)
        stages = self.network(image, output_hidden_states=True).hidden_states[2:]
        pooled = [F.adaptive_avg_pool2d(x, (2, 32)).flatten(1, 2) for x in stages]
        return torch.cat(pooled, dim=1).mT.sqrt()


def backbone_class(repository: str) -> type[Backbone]:
    if "+" in repository:
        return WhisperAndDino
    return ResNet if "resnet" in repository else Whisper


def load_backbone(
    repository: str,
    device: torch.device,
    dtype: torch.dtype | None = None,
    int8: bool = False,
    updates: Updates | None = None,
) -> Backbone:
    backbone = backbone_class(repository)(repository, dtype or fast_dtype(device))
    if updates:
        updates.merge(backbone)
    return freeze(backbone, device, int8=int8)


def _hub_weights(repository: str) -> Tensors:
    return load_file(fetch(repository, "model.safetensors") / "model.safetensors")
