"""The frozen sentence model under the built-in encoder's adapter."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from amr_core.runtime.devices import fast_dtype
from amr_core.runtime.fast_layers import freeze
from amr_core.runtime.hub import MODEL_FILES, fetch
from amr_core.runtime.loading import from_pretrained


class SentenceEncoder:
    """A sentence-transformers model: the mean of its tokens, at unit length."""

    def __init__(
        self, repository: str, device: torch.device, dtype: torch.dtype | None = None
    ) -> None:
        from transformers import AutoModel, AutoTokenizer

        folder = fetch(repository, *MODEL_FILES, "tokenizer.json", "tokenizer_config.json")
        self.tokenizer = AutoTokenizer.from_pretrained(folder)
        self.model = freeze(from_pretrained(AutoModel, folder), device, dtype or fast_dtype(device))

    def __call__(self, texts: Sequence[str]) -> tuple[Tensor, list[Tensor]]:
        """Sentence vectors [texts, width], and each text's tokens, on the CPU."""
        batch = self.tokenizer(list(texts), padding=True, truncation=True, return_tensors="pt")
        hidden = self.model(**batch.to(self.model.device)).last_hidden_state.float().cpu()
        tokens = [
            row[mask] for row, mask in zip(hidden, batch.attention_mask.bool().cpu(), strict=True)
        ]
        return F.normalize(torch.stack([row.mean(0) for row in tokens]), dim=-1), tokens
