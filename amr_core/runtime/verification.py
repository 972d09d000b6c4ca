"""Most users' hardware is one that we cannot test, so a network's first use there is checked."""

import logging
import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Protocol, TypeVar

import torch
from torch import Tensor

from amr_core.runtime.devices import CPU, device_name, dtype_name, explain_memory_errors
from amr_core.runtime.digests import text_digest
from amr_core.runtime.files import write_text
from amr_core.runtime.loading import exclusive
from amr_core.runtime.settings import settings

log = logging.getLogger(__name__)

VERSION = 1
TOLERANCE = 0.25  # relative error; above bfloat16's rounding, and far below a wrong output's


class Identified(Protocol):
    name: str
    identity: str


Model = TypeVar("Model", bound=Identified)


def verified(
    build: Callable[[torch.device, torch.dtype], Model],
    sample: Callable[[Model], Sequence[Tensor]],
    device: torch.device,
    dtype: torch.dtype,
) -> Model:
    """The model on the first path whose sample outputs agree with float32 on the CPU.

    The paths are the one asked for, float32 on the same device, and float32 on the CPU.
    """
    expected = cache(lambda: sample(build(CPU, torch.float32)))
    for precision in dict.fromkeys([dtype, torch.float32]):
        if (device.type, precision) == ("cpu", torch.float32):
            break
        with exclusive(device):
            model = build(device, precision)
        record = _record(model.identity, device, precision)
        try:
            fault = record.read_text(encoding="utf-8")
        except (OSError, ValueError):
            fault = _fault(model, exclusive(device)(sample), expected())
            with suppress(OSError):
                write_text(record, fault)
        if not fault:
            return model
        log.warning(
            "Not running %s on %s in %s, where %s. `amr check` tries it again.",
            *(model.name, device, dtype_name(precision), fault),
        )
    return build(CPU, torch.float32)


def agree(outputs: Sequence[Tensor], expected: Sequence[Tensor]) -> bool:
    """Whether every pair is within the tolerance. NaN never is."""
    pairs = zip(outputs, expected, strict=True)
    return all((output - value).norm() <= TOLERANCE * value.norm() for output, value in pairs)


def forget_verifications() -> None:
    shutil.rmtree(_folder(), ignore_errors=True)


def _fault(
    model: Model, sample: Callable[[Model], Sequence[Tensor]], expected: Sequence[Tensor]
) -> str:
    """What is wrong, or "". A full GPU is no fault of the path, so it is raised."""
    try:
        with explain_memory_errors():
            outputs = sample(model)
    except (RuntimeError, TypeError) as error:  # such as an operation that the device lacks
        return "it fails: " + str(error).partition("\n")[0].rstrip(".")
    return "" if agree(outputs, expected) else "it disagrees with float32 on the CPU"


def _record(identity: str, device: torch.device, dtype: torch.dtype) -> Path:
    """Other weights, hardware or libraries are checked anew."""
    libraries = torch.__version__, version("transformers")
    key = text_digest(VERSION, identity, device.type, device_name(device), dtype, libraries)
    return _folder() / key[:40]


def _folder() -> Path:
    return settings().cache_dir / "verified"
