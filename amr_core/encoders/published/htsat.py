"""HTS-AT, the audio network of FLAM, LAION-CLAP and MS-CLAP."""

from typing import Any

import torch
from torch import Tensor, nn

from amr_core.encoders.checkpoint import Tensors, count_layers, renamed, restore, under
from amr_core.encoders.spectra import mel_power
from amr_core.encoders.tuned.swin import SwinStage

# The original code's names for what transformers calls otherwise.
_RENAMES = {
    r"^bn0": "batch_norm",
    r"norm1": "layernorm_before",
    r"norm2": "layernorm_after",
    r"attn\.proj": "attention.output.dense",
    r"attn\.": "attention.self.",
    r"mlp\.fc1": "intermediate.dense",
    r"mlp\.fc2": "output.dense",
}
# The Fourier basis, the mel filters and AudioSet's classifier are stored with the network.
OUTSIDE = ("spectrogram_extractor.", "logmel_extractor.", "tscam_conv.", "head.")


class Htsat(nn.Module):
    """Waveforms to 32 frames, whatever their length, on transformers' `ClapAudioModel`."""

    def __init__(self, tensors: Tensors, filters: Tensor, hop: int, dtype: torch.dtype) -> None:
        """`tensors` has transformers' names, and `filters` is [FFT bins, mel bands].

        Only the Swin stages run in `dtype`.
        """
        super().__init__()
        self.hop, self.dtype = hop, dtype
        self.filters = nn.Buffer(filters.float())
        self.net = build_network(tensors)
        sides = (side for side, _ in self.net.input_resolutions)
        self.stages = nn.Sequential(*map(SwinStage, self.net.layers, sides)).to(dtype)
        del self.net.layers

    @classmethod
    def from_original(cls, tensors: Tensors, hop: int, dtype: torch.dtype) -> "Htsat":
        """From tensors named by the HTS-AT authors' code."""
        return cls(convert(tensors), tensors["logmel_extractor.melW"], hop, dtype)

    def forward(self, windows: Tensor) -> Tensor:
        """[batch, samples] to float32 [batch, 32, width]."""
        mel = self.net.batch_norm(self.log_mel(windows)[..., None])  # [batch, bands, steps, 1]
        image = self.net.reshape_mel2img(mel.permute(0, 3, 2, 1))
        x = self.stages(self.net.patch_embed(image).to(self.dtype))
        # The image stacks four quarters of the time axis, each 2 tokens high and 8 long.
        return self.net.norm(x.float()).unflatten(1, (4, 2, 8)).mean(2).flatten(1, 2)

    def log_mel(self, windows: Tensor) -> Tensor:
        """[batch, samples] to [batch, bands, steps], in dB."""
        return 10 * mel_power(windows, self.hop, self.filters).clamp(min=1e-10).log10()


def convert(original: Tensors) -> Tensors:
    """Give the original code's tensors transformers' names, splitting each `qkv` in three."""
    tensors = renamed({k: v for k, v in original.items() if not k.startswith(OUTSIDE)}, _RENAMES)
    for name in [name for name in tensors if ".qkv." in name]:
        for part, tensor in zip(("query", "key", "value"), tensors.pop(name).chunk(3), strict=True):
            tensors[name.replace("qkv", part)] = tensor
    return tensors


def build_network(tensors: Tensors) -> Any:
    """transformers' audio encoder, at the size that the tensors have."""
    from transformers import ClapAudioConfig, ClapAudioModel

    stages = [under(tensors, f"layers.{index}.blocks.") for index in range(4)]
    config = ClapAudioConfig(
        patch_embeds_hidden_size=len(tensors["patch_embed.proj.weight"]),
        hidden_size=len(tensors["norm.weight"]),
        depths=[count_layers(stage, "") for stage in stages],
        num_attention_heads=[
            stage["0.attention.self.relative_position_bias_table"].shape[1] for stage in stages
        ],
    )
    return restore(lambda: ClapAudioModel(config).audio_encoder, tensors)
