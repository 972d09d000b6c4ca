"""Whisper's encoder, on clips shorter than its 30 s."""

from torch import Tensor, nn
from torch.nn import functional as F

from amr_core.encoders.checkpoint import Tensors, count_layers, restore, under
from amr_core.encoders.tuned.prenorm import PreNormLayer
from amr_core.runtime.fast_layers import linear


class WhisperEncoder(nn.Module):
    """The first `depth` layers, or all of them and the final norm."""

    def __init__(self, tensors: Tensors, depth: int | None = None) -> None:
        super().__init__()
        width, self.bands, _ = tensors["conv1.weight"].shape
        # Each convolution is a linear layer over three neighbouring steps, so it can be packed.
        self.convolutions = nn.ModuleList(
            nn.Sequential(linear(layer["weight"].mT.flatten(1), layer["bias"]), nn.GELU())
            for layer in (under(tensors, "conv1."), under(tensors, "conv2."))
        )
        self.positions = nn.Buffer(tensors["embed_positions.weight"])
        self.layers = nn.ModuleList(
            PreNormLayer(under(tensors, f"layers.{index}."), 1e-5)
            for index in range(depth or count_layers(tensors, "layers."))
        )
        norm = restore(lambda: nn.LayerNorm(width), under(tensors, "layer_norm."))
        self.norm = nn.Identity() if depth else norm

    def forward(self, mel: Tensor) -> list[Tensor]:
        """[batch, steps, bands] to each layer's output, [batch, steps / 2, width]."""
        x = mel
        for stride, convolution in enumerate(self.convolutions, 1):
            neighbours = F.pad(x, (0, 0, 1, 1)).unfold(1, 3, stride).mT.flatten(2)
            x = convolution(neighbours.contiguous())
        x = x + self.positions[: x.shape[1]]
        outputs = [x := layer(x) for layer in self.layers]
        return [*outputs[:-1], self.norm(x)]
