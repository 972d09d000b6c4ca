"""HTS-AT, the audio network of FLAM, LAION-CLAP and MS-CLAP."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from amr_core.encoders.checkpoint import DERIVED, Tensors, renamed, restore, under
from amr_core.encoders.spectra import mel_power
from amr_core.encoders.tuned.swin import SwinStage, stage_shapes

BANDS, STEPS = 64, 1024  # of the spectrogram, once it is stretched
STAGES, PATCH = 4, 4
# What transformers calls otherwise than the original code.
_RENAMES = {
    r"^batch_norm": "bn0",
    r"layernorm_before": "norm1",
    r"layernorm_after": "norm2",
    r"attention\.output\.dense": "attn.proj",
    r"attention\.self": "attn",
    r"intermediate\.dense": "mlp.fc1",
    r"output\.dense": "mlp.fc2",
}
# The Fourier basis, the mel filters and AudioSet's classifier are stored with the network.
OUTSIDE = ("spectrogram_extractor.", "logmel_extractor.", "tscam_conv.", "head.")


class Htsat(nn.Module):
    """Waveforms to 32 frames, whatever their length."""

    def __init__(self, tensors: Tensors, hop: int, dtype: torch.dtype) -> None:
        """`tensors` has the original code's names. Only the Swin stages run in `dtype`."""
        super().__init__()
        self.hop, self.dtype = hop, dtype
        self.filters = nn.Buffer(tensors["logmel_extractor.melW"].float())
        width = len(tensors["patch_embed.proj.weight"])
        ends = {k: v for k, v in tensors.items() if not k.startswith((*OUTSIDE, "layers."))}
        self.ends = restore(lambda: _ends(width), renamed(ends, {r"^patch_embed\.": "patch_"}))
        stages = (_stage(tensors, index, width << index) for index in range(STAGES))
        self.stages = nn.Sequential(*stages).to(dtype)

    def forward(self, windows: Tensor) -> Tensor:
        """[batch, samples] to float32 [batch, 32, width]."""
        ends = self.ends
        mel = ends["bn0"](self.log_mel(windows))[:, None]
        mel = F.interpolate(mel, (BANDS, STEPS), mode="bicubic", align_corners=True)
        # The image stacks four quarters of the time axis. Each ends up 2 tokens high and 8 long.
        image = mel.unflatten(3, (4, -1)).transpose(2, 3).flatten(2, 3)
        x = ends["patch_norm"](ends["patch_proj"](image).flatten(2).mT)
        x = self.stages(x.to(self.dtype))
        return ends["norm"](x.float()).unflatten(1, (4, 2, 8)).mean(2).flatten(1, 2)

    def log_mel(self, windows: Tensor) -> Tensor:
        """[batch, samples] to [batch, bands, steps], in dB."""
        return 10 * mel_power(windows, self.hop, self.filters).clamp(min=1e-10).log10()


def from_transformers(tensors: Tensors, filters: Tensor) -> Tensors:
    """`ClapAudioModel`'s tensors and the mel filters [FFT bins, bands], by the original names."""
    tensors = renamed(tensors, _RENAMES)
    for name in [name for name in tensors if ".query." in name]:
        parts = [tensors.pop(name.replace("query", part)) for part in ("query", "key", "value")]
        tensors[name.replace("query", "qkv")] = torch.cat(parts)
    return tensors | {"logmel_extractor.melW": filters}


def _ends(width: int) -> nn.ModuleDict:
    """The layers before and after the stages."""
    layers = {
        "bn0": nn.BatchNorm1d(BANDS),
        "patch_proj": nn.Conv2d(1, width, PATCH, PATCH),
        "patch_norm": nn.LayerNorm(width),
        "norm": nn.LayerNorm(width << (STAGES - 1)),
    }
    return nn.ModuleDict(layers)


def _stage(tensors: Tensors, index: int, width: int) -> SwinStage:
    stage = under(tensors, f"layers.{index}.")
    stage = {name: tensor.float() for name, tensor in stage.items() if not DERIVED.search(name)}
    shapes = {name: tensor.shape for name, tensor in stage.items()}
    if shapes != stage_shapes(stage, width, merges=index < STAGES - 1):
        raise ValueError(f"Stage {index} has other tensors.")
    return SwinStage(stage, 4 * BANDS // PATCH >> index)
