"""Reading published weights: safely, strictly, and only when they are needed."""

import pickle
import re
from argparse import Namespace
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from amr_core.core.errors import AmrError
from amr_core.runtime.fast_layers import Network
from amr_core.runtime.loading import SkipRandomInit, from_pretrained, loaded_once, loading

Tensors = dict[str, Tensor]

# Tables that a network computes for itself; files hold them or not, by library and version.
DERIVED = re.compile(r"(position_ids|token_type_ids|relative_position_index|attn_mask)$")
# Training scripts store their options beside the weights. These types run no code. Windows has no
# PosixPath, and Python 3.13 pickles it under another name.
_OPTION_TYPES: list[Any] = [
    Namespace,
    (PurePosixPath, "pathlib.PosixPath"),
    (PurePosixPath, "pathlib._local.PosixPath"),
]


class CheckpointFile:
    """One file of weights, mapped into memory so that unused tensors are never read."""

    def __init__(self, path: Path, model: str) -> None:
        if not path.is_file():
            raise AmrError(f"The {model} checkpoint {path} is not a file.")
        self.path = path
        self.model = model

    @loaded_once
    def content(self) -> dict[str, Any]:
        """Everything in the file. Of a pickle, only tensors and plain data are accepted."""
        try:
            with loading(), torch.serialization.safe_globals(_OPTION_TYPES):
                if self.path.suffix == ".safetensors":
                    return load_file(self.path)
                return torch.load(self.path, map_location="cpu", weights_only=True, mmap=True)
        except (OSError, RuntimeError, pickle.UnpicklingError, SafetensorError) as error:
            raise self._wrong("it is damaged, or holds more than tensors and plain data") from error

    @contextmanager
    def reading(self) -> Iterator[Tensors]:
        """Yield the tensors; errors in the block are blamed on this file, so use no GPU there."""
        try:
            with loading():
                yield self.content.get("model", self.content)
        except (AttributeError, LookupError, RuntimeError, TypeError, ValueError) as error:
            raise self._wrong("its tensors have other names or shapes") from error

    def beside(self, name: str) -> Path:
        """A file that has to come with the weights."""
        path = self.path.with_name(name)
        if not path.is_file():
            raise AmrError(f"{self.model} needs its {name} beside {self.path}.")
        return path

    def as_model(self, kind: Any) -> Any:
        """A frozen float32 transformers model of this class, with no tensor left at random."""
        with self.reading() as tensors:
            config = kind.config_class.from_json_file(self.beside("config.json"))
            model, report = from_pretrained(
                kind, None, config=config, state_dict=tensors, output_loading_info=True
            )
            if report["missing_keys"]:
                raise KeyError(report["missing_keys"])
        return model.requires_grad_(False)

    def _wrong(self, reason: str) -> AmrError:
        return AmrError(f"{self.path} is not a checkpoint of {self.model}: {reason}.")


def under(tensors: Tensors, prefix: str) -> Tensors:
    """The tensors whose names start with `prefix`, named without it."""
    return {k.removeprefix(prefix): v for k, v in tensors.items() if k.startswith(prefix)}


def renamed(tensors: Tensors, rules: Mapping[str, str]) -> Tensors:
    """Apply each regular expression in turn to every name."""
    for pattern, replacement in rules.items():
        tensors = {re.sub(pattern, replacement, k): v for k, v in tensors.items()}
    return tensors


def count_layers(tensors: Tensors, prefix: str) -> int:
    """How many numbered layers follow `prefix`."""
    return len({name.split(".")[0] for name in under(tensors, prefix)})


def count_heads(width: int) -> int:
    """No tensor's shape tells this, but heads are 64 wide in BERT, GPT-2, ViT and Whisper."""
    return max(1, width // 64)


def restore(build: Callable[[], Network], tensors: Tensors) -> Network:
    """Build a frozen float32 network around `tensors`, which must match it exactly."""
    with loading(), SkipRandomInit():
        module = build()
    state = {k: v for k, v in module.state_dict().items() if DERIVED.search(k)}
    state |= {k: v for k, v in tensors.items() if not DERIVED.search(k)}
    module.load_state_dict(state, assign=True)
    return module.float().eval().requires_grad_(False)


def two_layers(tensors: Tensors, activation: nn.Module) -> nn.Sequential:
    """Linear, activation, linear, from the tensors of an `nn.Sequential` of that form."""
    (hidden, inputs), outputs = tensors["0.weight"].shape, len(tensors["2.weight"])
    return restore(
        lambda: nn.Sequential(nn.Linear(inputs, hidden), activation, nn.Linear(hidden, outputs)),
        tensors,
    )
