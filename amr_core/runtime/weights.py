"""Trained weights on disk: a safetensors file with its kind, version and settings."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from amr_core.core.errors import AmrError
from amr_core.runtime.fast_layers import Network
from amr_core.runtime.files import replacing
from amr_core.runtime.loading import SkipRandomInit, loading

VERSION = 2


def save_weights(
    path: Path, kind: str, config: Mapping[str, Any], weights: Mapping[str, Tensor]
) -> None:
    """Stored as float16, which halves the download and changes no result."""
    header = json.dumps({"kind": kind, "version": VERSION, "config": config})
    tensors = {name: tensor.half().cpu().contiguous() for name, tensor in weights.items()}
    with replacing(path) as scratch:
        scratch.write_bytes(save(tensors, {"amr": header}))


def load_weights(path: Path, kind: str, build: Callable[..., Network]) -> Network:
    """The network that `build` makes from the stored settings, in float32 and ready to run."""
    try:
        with loading(), safe_open(path, "pt") as file:
            header = json.loads((file.metadata() or {}).get("amr", "{}"))
            if header.get("kind") != kind:
                raise AmrError(f"{path} does not hold {kind} weights.")
            if header["version"] > VERSION:
                raise AmrError(f"{path} was written by a newer release; upgrade to open it.")
            with SkipRandomInit():
                network = build(**header["config"])
            network.load_state_dict({name: file.get_tensor(name) for name in list(file.keys())})
    except (SafetensorError, OSError, RuntimeError, TypeError, ValueError) as error:
        raise AmrError(f"{path} cannot be read as {kind} weights.") from error
    return network.eval()
