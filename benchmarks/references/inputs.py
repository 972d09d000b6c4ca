"""Weights, sounds and texts on which two implementations cannot agree by accident."""

import torch
from torch import Tensor, nn

TEXTS = ["a dog barks", "Rain, then a door slams twice", "un café très bruyant", "knock " * 100]


def randomise(model: nn.Module) -> None:
    """Move every learned value. As initialised, biases are zero and all frames come out alike."""
    for parameter in model.parameters():
        if parameter.requires_grad:
            spread = 0.5 * parameter[0].numel() ** -0.5 if parameter.ndim > 1 else 0.05
            parameter.data += spread * torch.randn_like(parameter)
    for module in model.modules():
        if isinstance(module, nn.BatchNorm2d):  # over mel bands in dB
            for name, (low, high) in {
                "running_mean": (-25, -15),
                "running_var": (200, 400),
            }.items():
                module.get_buffer(name).uniform_(low, high)


def sounds(seconds: int, sample_rate: int) -> Tensor:
    """A tone in noise that changes pitch and level five times a second."""
    generator = torch.Generator().manual_seed(0)
    pitch, tone, noise = torch.rand(3, 5 * seconds, 1, generator=generator)
    time = torch.arange(sample_rate // 5) / sample_rate
    hiss = torch.randn(5 * seconds, len(time), generator=generator)
    wave = 0.4 * tone * torch.sin(2 * torch.pi * 100 * 60**pitch * time)
    return (wave + 0.1 * 0.01**noise * hiss).flatten()
