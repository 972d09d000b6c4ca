"""What the encoders with published weights have in common."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from tokenizers import Tokenizer
from torch import Tensor, nn
from torch.nn import functional as F

from amr_core.encoders.base import Encoder, TextFeatures
from amr_core.encoders.checkpoint import CheckpointFile
from amr_core.encoders.text import load_tokenizer, run_text_model
from amr_core.runtime.devices import fast_dtype
from amr_core.runtime.digests import file_digest, memoised, text_digest
from amr_core.runtime.hub import fetch
from amr_core.runtime.loading import loaded_once
from amr_core.runtime.settings import settings

# What transformers' `save_pretrained` writes.
SAVED, TOKENIZER = "model.safetensors", "tokenizer.json"


class Published(Encoder):
    """Finds the files and tokenises. Subclasses build their networks on first use."""

    title: str  # the model's name in messages
    repository: str  # on the hub
    file: str  # the weights, in that repository or in a folder given as the checkpoint
    vocabulary: str  # the repository that has the tokenizer
    max_tokens: int

    def __init__(
        self, checkpoint: Path | None, device: torch.device, dtype: torch.dtype | None = None
    ) -> None:
        path = checkpoint or self.download()
        folder = path if path.is_dir() else None
        if folder:
            path /= SAVED if (folder / SAVED).is_file() else self.file
        self.weights = CheckpointFile(path, self.title)
        self.tokenizer_file = self.find_tokenizer(folder)
        self.device, self.dtype = device, dtype or fast_dtype(device)
        content = memoised(path, file_digest, settings().cache_dir)
        self.identity = f"{self.name}-{text_digest(content, self.name)[:16]}"

    def download(self) -> Path:
        return fetch(self.repository, self.file)

    def find_tokenizer(self, folder: Path | None) -> Path:
        """A model's folder may hold its tokenizer. One beside a lone file could be any model's."""
        if folder is None or not (folder / TOKENIZER).is_file():
            folder = fetch(self.vocabulary, TOKENIZER)
        return folder / TOKENIZER

    @loaded_once
    def tokenizer(self) -> Tokenizer:
        return load_tokenizer(self.tokenizer_file, self.max_tokens)

    def tokenize(self, text: str) -> list[int]:
        return self.tokenizer.encode(text).ids

    def run_text_model(self, model: nn.Module, texts: Sequence[str]) -> tuple[Any, list[Tensor]]:
        return run_text_model(model, [self.tokenize(text) for text in texts], self.device)


def plain_features(vectors: Tensor, scale: float, tokens: list[Tensor]) -> TextFeatures:
    """Texts that share one scale, the inverse of the model's temperature, and have no bias."""
    zeros = torch.zeros(len(vectors))
    return TextFeatures(F.normalize(vectors, dim=-1).cpu(), zeros + scale, zeros, tokens)
