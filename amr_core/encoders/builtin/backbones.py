"""Frozen hub models that hear for the built-in encoder. None of them minds a window's gain."""

from typing import ClassVar, Protocol

import torch
from safetensors import safe_open
from torch import Tensor, nn
from torch.nn import functional as F

from amr_core.encoders.base import Framing
from amr_core.encoders.checkpoint import Tensors, count_layers, renamed, under
from amr_core.encoders.prenorm import PreNormLayer
from amr_core.encoders.spectra import mel_filters, mel_power
from amr_core.runtime.devices import fast_dtype
from amr_core.runtime.fast_layers import Dense
from amr_core.runtime.hub import MODEL_FILES, fetch, pretrained

SAMPLE_RATE = 16_000
WINDOW = 10 * SAMPLE_RATE


class Backbone(Protocol):
    framing: ClassVar[Framing]

    def __init__(self, repository: str, device: torch.device) -> None: ...

    def __call__(self, windows: Tensor) -> Tensor:
        """[batch, samples] to wide frames [batch, frames, width]."""


class LogMel:
    def __init__(self, fft: int, hop: int, bands: int, device: torch.device) -> None:
        self.hop = hop
        self.filters = mel_filters(fft, bands, 0, norm="slaney", mel_scale="slaney").to(device)

    def __call__(self, windows: Tensor) -> Tensor:
        """[batch, bands, steps] in Whisper's units, with each window's loudest cell at 1.25."""
        bels = mel_power(windows, self.hop, self.filters)[..., :-1].clamp(min=1e-18).log10()
        loudest = bels.amax(dim=(1, 2), keepdim=True).clamp(min=-10)  # silence stays silent
        return (bels - loudest).clamp(min=-8) / 4 + 1.25


class Whisper(Backbone):
    """Each layer of a Whisper encoder, on its first 500 positions, with the mel frames beside."""

    framing = Framing(SAMPLE_RATE, WINDOW, frames=100, margin=10, batch=1)

    def __init__(self, repository: str, device: torch.device, depth: int | None = None) -> None:
        tensors, self.dtype = _tensors(repository, "model.encoder.", device), fast_dtype(device)
        self.log_mel = LogMel(400, 160, tensors["conv1.weight"].shape[1], device)
        self.convolutions = [
            Dense(own["weight"].mT.flatten(1), own["bias"], self.dtype, nn.GELU())
            for own in (under(tensors, "conv1."), under(tensors, "conv2."))
        ]
        self.positions = tensors["embed_positions.weight"][:500].to(self.dtype)
        self.layers = [
            PreNormLayer(under(tensors, f"layers.{index}."), 1e-5, self.dtype)
            for index in range(count_layers(tensors, "layers."))[:depth]
        ]
        self.gain, self.offset = (
            tensors[f"layer_norm.{part}"].to(self.dtype) for part in ("weight", "bias")
        )
        self.whole = depth is None

    def __call__(self, windows: Tensor) -> Tensor:
        x = mel = self.log_mel(windows).mT.to(self.dtype)
        for stride, convolution in enumerate(self.convolutions, 1):
            neighbours = F.pad(x, (0, 0, 1, 1)).unfold(1, 3, stride).mT.flatten(2)
            x = convolution(neighbours.contiguous())
        x, pooled = x + self.positions, []
        for layer in self.layers:
            x = layer(x)
            if self.whole and layer is self.layers[-1]:
                x = F.layer_norm(x, x.shape[-1:], self.gain, self.offset)
            pooled.append(F.layer_norm(x, x.shape[-1:]).unflatten(1, (-1, 5)).mean(2))
        return torch.cat([*pooled, mel.unflatten(1, (-1, 2, 5)).mean(3).flatten(2)], dim=-1)


class Dino:
    """Two middle layers of DINOv2 on the spectrogram as an image, in three bands of frequency."""

    PATCH, ROWS, COLUMNS = 14, 7, 50
    TAPS = (4, 7)  # later layers know objects, not textures
    NAMES: ClassVar = {
        r"attention\.attention\.([qkv])[a-z]+": r"self_attn.\1_proj",
        r"attention\.output\.dense": "self_attn.out_proj",
        r"norm1": "self_attn_layer_norm",
        r"norm2": "final_layer_norm",
        r"mlp\.": "",
    }

    def __init__(self, repository: str, device: torch.device) -> None:
        tensors, self.dtype = _tensors(repository, "", device), fast_dtype(device)
        self.log_mel = LogMel(640, 228, self.ROWS * self.PATCH, device)
        patches = under(tensors, "embeddings.patch_embeddings.projection.")
        self.embed = Dense(patches["weight"].sum(1).flatten(1), patches["bias"], self.dtype)  # grey
        first, square = tensors["embeddings.position_embeddings"].tensor_split([1], dim=1)
        square = square.mT.unflatten(2, (round(square.shape[1] ** 0.5), -1))
        positions = F.interpolate(square, (self.ROWS, self.COLUMNS), mode="bicubic")
        self.positions = positions.flatten(2).mT.to(self.dtype)
        self.summary = (tensors["embeddings.cls_token"] + first).to(self.dtype)
        self.bands = F.adaptive_avg_pool1d(torch.eye(self.ROWS), 3).T.to(device, self.dtype)
        self.layers = []
        for index in range(self.TAPS[-1]):
            own = renamed(under(tensors, f"encoder.layer.{index}."), self.NAMES)
            for number, name in enumerate(("self_attn.out_proj", "fc2"), 1):
                scale = own[f"layer_scale{number}.lambda1"]
                own[f"{name}.weight"] = own[f"{name}.weight"] * scale[:, None]
                own[f"{name}.bias"] = own[f"{name}.bias"] * scale
            self.layers.append(PreNormLayer(own, 1e-6, self.dtype))

    def image(self, windows: Tensor) -> Tensor:
        """[batch, height, width], with high frequencies on top."""
        return 2 * self.log_mel(windows)[..., : self.COLUMNS * self.PATCH].flip(1)

    def __call__(self, windows: Tensor) -> Tensor:
        """[batch, COLUMNS, width]."""
        image = self.image(windows).to(self.dtype)
        patches = image.unfold(1, self.PATCH, self.PATCH).unfold(2, self.PATCH, self.PATCH)
        x = self.embed(patches.flatten(3).flatten(1, 2)) + self.positions
        x, pooled = torch.cat([self.summary.expand(len(x), -1, -1), x], dim=1), []
        for depth, layer in enumerate(self.layers, 1):
            x = layer(x)
            if depth in self.TAPS:
                rows = F.layer_norm(x[:, 1:], x.shape[-1:]).view(len(x), self.ROWS, -1)
                pooled.append((self.bands @ rows).unflatten(2, (self.COLUMNS, -1)))
        return torch.cat(pooled, dim=1).transpose(1, 2).flatten(2)


class WhisperAndDino(Backbone):
    """The two err differently. Whisper's layers past the third add little to these."""

    framing = Whisper.framing

    def __init__(self, repository: str, device: torch.device) -> None:
        whisper, dino = repository.split("+")
        self.whisper, self.dino = Whisper(whisper, device, depth=3), Dino(dino, device)

    def __call__(self, windows: Tensor) -> Tensor:
        return torch.cat([self.whisper(windows), self.dino(windows).repeat_interleave(2, 1)], -1)


class ResNet(Backbone):
    """An image network on the spectrogram, at FLAM's 3.2 frames a second.

    It shares nothing with the others, which makes it the test of whether heads are portable.
    """

    framing = Framing(SAMPLE_RATE, WINDOW, frames=32)

    def __init__(self, repository: str, device: torch.device) -> None:
        from transformers import ResNetForImageClassification as Classifier

        self.log_mel = LogMel(400, 160, 64, device)
        model = pretrained(Classifier, fetch(repository, *MODEL_FILES), dtype=fast_dtype(device))
        self.model = model.resnet.requires_grad_(False).to(device)
        del self.model.encoder.stages[3]  # the last stage knows objects, not textures

    def __call__(self, windows: Tensor) -> Tensor:
        image = F.interpolate(2 * self.log_mel(windows), 1024, mode="linear")[:, None]
        image = image.expand(-1, 3, -1, -1).to(self.model.dtype, memory_format=torch.channels_last)
        stages = self.model(image, output_hidden_states=True).hidden_states[2:]
        pooled = [F.adaptive_avg_pool2d(x, (2, 32)).flatten(1, 2) for x in stages]
        return torch.cat(pooled, dim=1).mT.sqrt()


def backbone_class(repository: str) -> type[Backbone]:
    if "+" in repository:
        return WhisperAndDino
    return ResNet if "resnet" in repository else Whisper


def load_backbone(repository: str, device: torch.device) -> Backbone:
    return backbone_class(repository)(repository, device)


def _tensors(repository: str, prefix: str, device: torch.device) -> Tensors:
    with safe_open(fetch(repository, "model.safetensors") / "model.safetensors", "pt") as file:
        names = [name for name in list(file.keys()) if name.startswith(prefix)]
        return {name.removeprefix(prefix): file.get_tensor(name).to(device) for name in names}
