"""The frozen sentence model under the built-in encoder's adapter."""

import json
from collections.abc import Sequence
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional as F

from amr_core.encoders.text import load_tokenizer, run_text_model
from amr_core.encoders.tuned.bert import KINDS, load_bert
from amr_core.runtime.devices import fast_dtype
from amr_core.runtime.fast_layers import freeze
from amr_core.runtime.hub import MODEL_FILES, fetch
from amr_core.runtime.loading import from_pretrained

MAX_TOKENS = 512


class SentenceEncoder:
    """A sentence-transformers model: the mean of its tokens, at unit length.

    In float32 the weights are used where they lie in their file, so it starts at once. In
    bfloat16 they are copied, which pays for thousands of texts.
    """

    def __init__(
        self, repository: str, device: torch.device, dtype: torch.dtype | None = None
    ) -> None:
        folder = fetch(repository, *MODEL_FILES, "tokenizer.json")
        self.tokenizer = load_tokenizer(folder / "tokenizer.json", MAX_TOKENS)
        self.model, self.device = _load_model(folder).to(device), device
        if (dtype := dtype or fast_dtype(device)) != torch.float32:
            freeze(self.model, device, dtype)

    def __call__(self, texts: Sequence[str]) -> tuple[Tensor, list[Tensor]]:
        """Sentence vectors [texts, width], and each text's tokens, on the CPU."""
        rows = [self.tokenizer.encode(text).ids for text in texts]
        _, tokens = run_text_model(self.model, rows, self.device)
        return F.normalize(torch.stack([row.mean(0) for row in tokens]), dim=-1), tokens


def _load_model(folder: Path) -> nn.Module:
    config = json.loads((folder / "config.json").read_bytes())
    kind, tensors = config["model_type"], load_file(folder / "model.safetensors")
    if kind in KINDS and "pooler.dense.weight" in tensors:  # as sentence-transformers saves it
        return load_bert(kind, tensors, config["num_attention_heads"], config["layer_norm_eps"])
    from transformers import AutoModel

    return from_pretrained(AutoModel, folder).requires_grad_(False)
