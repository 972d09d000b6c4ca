"""M2D-CLAP 2025 (Niizumi et al.): a ViT over mel patches, and BERT."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from amr_core.core.errors import DownloadError
from amr_core.encoders.base import Framing, TextFeatures
from amr_core.encoders.checkpoint import Tensors, count_heads, count_layers, renamed, restore, under
from amr_core.encoders.published.clap import Clap
from amr_core.encoders.published.common import plain_features
from amr_core.encoders.spectra import mel_filters, mel_power
from amr_core.encoders.tuned.bert import load_bert
from amr_core.runtime.loading import loaded_once

BANDS, PATCH = 80, 16
SCALE = 1 / 0.07  # CLIP's initial temperature; the authors' loader reads none from the file
# timm's names for the parts of torch's transformer layer.
_RENAMES = {
    r"attn\.qkv\.": "self_attn.in_proj_",
    r"attn\.proj": "self_attn.out_proj",
    r"mlp\.fc": "linear",
}


class M2dNetwork(nn.Module):
    """Only what the published encoder uses: the file also holds parts that served in training."""

    def __init__(self, tensors: Tensors) -> None:
        super().__init__()
        width = tensors["cls_token"].shape[-1]
        self.class_token = nn.Buffer(tensors["cls_token"] + tensors["pos_embed"][:, :1])
        self.positions = nn.Buffer(tensors["pos_embed"][0, 1:].view(BANDS // PATCH, -1, width))
        self.clip_token = nn.Buffer(tensors["audio_proj.sem_token"])
        self.patches = restore(
            lambda: nn.Conv2d(1, width, PATCH, PATCH), under(tensors, "patch_embed.proj.")
        )
        self.vit = _transformer(tensors, "blocks.", count_heads(width), 1e-6)
        self.projector = _transformer(under(tensors, "audio_proj."), "sem_blocks.", 1, 1e-5)

    def forward(self, mel: Tensor) -> Tensor:
        """[batch, bands, steps] to [batch, 1, width]."""
        x = self.patches(F.pad(mel, (0, -mel.shape[-1] % PATCH))[:, None]).permute(0, 2, 3, 1)
        x = (x + self.positions[:, : x.shape[2]]).flatten(1, 2)
        x = self.vit(torch.cat([self.class_token.expand(len(x), 1, -1), x], dim=1))[:, 1:]
        return self.projector(torch.cat([self.clip_token.expand(len(x), 1, -1), x], dim=1))[:, :1]


class M2dClap(Clap):
    name = "m2d-clap"
    title = "M2D-CLAP 2025"
    terms = "M2D-CLAP is under NTT's licence, for non-commercial evaluation only."
    framing = Framing(sample_rate=16_000, window=16_000, frames=1, batch=16)
    file = "checkpoint-30.pth"
    vocabulary, max_tokens = "google-bert/bert-base-uncased", 512

    def download(self) -> Path:
        raise DownloadError(
            f"{self.title} is not on the hub: get {self.file} from release v0.5.0 of "
            "github.com/nttcslab/m2d and give it as the checkpoint."
        )

    @loaded_once
    def audio_tower(self) -> tuple[M2dNetwork, Tensor, list[float]]:
        filters = mel_filters(400, BANDS, 50).to(self.device)
        with self.weights.reading() as tensors:
            network = M2dNetwork(under(tensors, "backbone."))
            statistics = tensors["backbone.norm_stats"].tolist()
        return network.to(self.device, self.dtype), filters, statistics

    @loaded_once
    def text_tower(self) -> nn.Module:
        with self.weights.reading() as tensors:
            bert = load_bert("bert", under(tensors, "text_encoder.text_encoder."))
        return bert.to(self.device)

    def embed_audio(self, windows: Tensor) -> Tensor:
        network, filters, (mean, deviation) = self.audio_tower
        mel = (mel_power(windows, 160, filters) + torch.finfo(torch.float32).eps).log()
        return network(((mel - mean) / deviation).to(self.dtype)).float()

    def embed_text(self, texts: Sequence[str]) -> TextFeatures:
        output, tokens = self.run_text_model(self.text_tower, texts)
        return plain_features(output.last_hidden_state[:, 0], SCALE, tokens)


def _transformer(tensors: Tensors, blocks: str, heads: int, eps: float) -> nn.Module:
    """The pre-norm layers named `blocks`, and the norm that follows them."""
    hidden, width = tensors[f"{blocks}0.mlp.fc1.weight"].shape
    used = {name: tensor for name, tensor in tensors.items() if name.startswith((blocks, "norm."))}

    def build() -> nn.Module:
        layer = nn.TransformerEncoderLayer(
            width, heads, hidden, 0, "gelu", eps, batch_first=True, norm_first=True
        )
        depth, norm = count_layers(tensors, blocks), nn.LayerNorm(width, eps)
        return nn.TransformerEncoder(layer, depth, norm, enable_nested_tensor=False)

    return restore(build, renamed(used, {f"^{blocks}": "layers."} | _RENAMES))
