"""From texts to a text model's token states."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from tokenizers import Tokenizer
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence


def load_tokenizer(path: Path, max_tokens: int) -> Tokenizer:
    tokenizer = Tokenizer.from_file(str(path))
    tokenizer.no_padding()
    tokenizer.enable_truncation(max_tokens)
    return tokenizer


def run_text_model(
    model: nn.Module, token_ids: Sequence[list[int]], device: torch.device
) -> tuple[Any, list[Tensor]]:
    """The model's output for the batch, and each text's token states in float32 on the CPU."""
    rows = [torch.tensor(ids, device=device) for ids in token_ids]
    output = model(
        input_ids=pad_sequence(rows, batch_first=True),
        attention_mask=pad_sequence([torch.ones_like(row) for row in rows], batch_first=True),
    )
    states = output.last_hidden_state.float().cpu()
    return output, [state[: len(row)] for state, row in zip(states, rows, strict=True)]
