"""Which device runs the networks, and in what precision."""

import torch

from amr_core.core.errors import AmrError
from amr_core.runtime.settings import settings


def choose_device(name: str | None = None) -> torch.device:
    """The named device, or the GPU when there is one."""
    try:
        device = torch.device(name or ("cuda" if torch.cuda.is_available() else "cpu"))
        torch.empty(0, device=device)
    except (RuntimeError, AssertionError, ImportError) as error:
        raise AmrError(f"The device '{name}' is not available here; try cpu or cuda.") from error
    return device


def fast_dtype(device: torch.device) -> torch.dtype:
    """bfloat16 where the hardware has instructions for it, unless AMR_FLOAT32 is set."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native and not settings().float32 else torch.float32


def autocast(device: torch.device) -> torch.autocast:
    """For training: float32 weights, with products in the fast precision."""
    return torch.autocast(device.type, torch.bfloat16, fast_dtype(device) == torch.bfloat16)
