"""Low-rank updates (LoRA) to a backbone's linear layers: its fine-tuning, in a few megabytes."""

from collections.abc import Iterator, Mapping, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

GAIN = 1500  # lets the updates learn at the adapter's small rate; stored weights depend on it


class Update(nn.Module):
    """What is added to one linear layer's weights. It starts at zero."""

    def __init__(self, outputs: int, inputs: int, rank: int) -> None:
        super().__init__()
        self.down = nn.Parameter(0.005 * torch.randn(rank, inputs))
        self.up = nn.Parameter(torch.zeros(outputs, rank))
        # The size of each row of the layer's weights, which differs tens of times between layers.
        self.scale = nn.Buffer(torch.ones(outputs, 1))

    def factors(self) -> tuple[Tensor, Tensor]:
        """[outputs, rank] and [rank, inputs]."""
        return GAIN * self.scale * self.up, self.down


class Updates(nn.ModuleList):
    def __init__(self, shapes: Mapping[str, Sequence[int]], rank: int) -> None:
        """`shapes` has each updated layer's name in the backbone, and its outputs and inputs."""
        super().__init__(Update(outputs, inputs, rank) for outputs, inputs in shapes.values())
        self.names = list(shapes)

    @torch.no_grad()
    def merge(self, backbone: nn.Module) -> None:
        """Add them to the backbone's weights, after which they cost no time."""
        for layer, update in self._pairs(backbone):
            up, down = (part.to(layer.weight.device) for part in update.factors())
            layer.weight.data = (layer.weight + up @ down).to(layer.weight.dtype)

    def attach(self, backbone: nn.Module) -> None:
        """Run them beside the backbone's layers, so that they can learn."""
        for layer, update in self._pairs(backbone):
            update.scale.copy_(layer.weight.float().square().mean(1, keepdim=True).sqrt())

            def add(_: nn.Module, given: tuple, out: Tensor, update: Update = update) -> Tensor:
                up, down = (part.to(out.dtype) for part in update.factors())
                return F.linear(F.linear(given[0], down), up).add_(out)

            layer.register_forward_hook(add)

    def _pairs(self, backbone: nn.Module) -> Iterator[tuple[nn.Linear, Update]]:
        for name, update in zip(self.names, self, strict=True):
            layer = backbone.get_submodule(name)
            assert isinstance(layer, nn.Linear)
            assert isinstance(update, Update)
            yield layer, update
