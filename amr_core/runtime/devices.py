"""Which device runs the networks, and in what precision."""

import logging
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import torch

from amr_core.core.errors import AmrError
from amr_core.runtime.settings import settings

log = logging.getLogger(__name__)

CPU = torch.device("cpu")


def choose_device(name: str | None = None, try_mps: bool = False) -> torch.device:
    """The named device, or the GPU when there is one.

    Apple's GPU is a default only with `try_mps`, for callers that verify its results.
    """
    name = name or ("mps" if try_mps and torch.backends.mps.is_available() else _default_device())
    try:
        with explain_memory_errors():
            device = torch.device(name)
            torch.empty(0, device=device)
    except (RuntimeError, AssertionError, ImportError) as error:
        raise AmrError(f"The device '{name}' is not available here; try --device cpu.") from error
    return device


@cache  # so that the notice is given once
def _default_device() -> str:
    if torch.cuda.is_available():
        return "cuda"
    if shutil.which("nvidia-smi"):  # it comes with NVIDIA's driver
        cuda = torch.version.cuda
        log.warning(
            "The NVIDIA GPU is not used, because this torch %s; see docs/install.md.",
            f"cannot reach it with CUDA {cuda}" if cuda else "was built without CUDA",
        )
    return "cpu"


def device_name(device: torch.device) -> str:
    """The hardware's model, such as "NVIDIA L4"."""
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return str(torch.cpu.get_capabilities().get("cpu_name", ""))  # Apple's GPU is on the same chip


def fast_dtype(device: torch.device) -> torch.dtype:
    """bfloat16 where the hardware has instructions for it, unless AMR_FLOAT32 is on."""
    if device.type == "cuda":
        native = torch.cuda.get_device_capability(device) >= (8, 0)
    else:
        native = (
            device.type == "cpu"
            and torch.cpu.get_capabilities().get("avx512_bf16", False)
            and torch.ops.mkldnn._is_mkldnn_bf16_supported()  # not under ONEDNN_MAX_CPU_ISA=AVX2
        )
    return torch.bfloat16 if native and not settings().float32 else torch.float32


def int8_is_faster(device: torch.device, dtype: torch.dtype) -> bool:
    """On x86 CPUs, than float32. Against bfloat16, rounding the inputs costs what it saves."""
    has_avx2 = torch.backends.cpu.get_cpu_capability().startswith("AVX")
    return (device.type, dtype) == ("cpu", torch.float32) and has_avx2 and not settings().float32


def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def autocast(device: torch.device) -> torch.autocast:
    """For training: float32 weights, with products in the fast precision."""
    return torch.autocast(device.type, torch.bfloat16, fast_dtype(device) == torch.bfloat16)


@contextmanager
def explain_memory_errors() -> Iterator[None]:
    """Report a failed allocation as such. torch often raises it as a plain RuntimeError."""
    try:
        yield
    except (RuntimeError, MemoryError) as error:
        text = str(error).lower()
        if isinstance(error, MemoryError) or "allocate memory" in text or "cpuallocator" in text:
            raise AmrError("This machine is out of memory; close other programs.") from error
        if isinstance(error, torch.OutOfMemoryError) or "out of memory" in text:
            raise AmrError("The GPU is out of memory; free some, or use the device cpu.") from error
        raise
