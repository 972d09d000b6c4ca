"""Most users' hardware is one that we cannot test, so a network's first use there is checked."""

import logging
import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, partial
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

    def compare(model: Model) -> bool:
        return agree(exclusive(device)(sample)(model), expected())

    for precision in dict.fromkeys([dtype, torch.float32]):
        if (device.type, precision) == ("cpu", torch.float32):
            break
        with exclusive(device):
            model = build(device, precision)
        if passes(model, device, precision, partial(compare, model)):
            return model
    return build(CPU, torch.float32)


def passes(
    model: Identified, device: torch.device, dtype: torch.dtype, compare: Callable[[], bool]
) -> bool:
    """Whether a path agrees with float32 on the CPU. The verdict is kept, and a bad one logged."""
    record = _record(model.identity, device, dtype)
    try:
        fault = record.read_text(encoding="utf-8")
        if dtype == torch.int8:  # some weights just do not suit it, so one notice is enough
            return not fault
    except (OSError, ValueError):
        fault = _fault(compare)
        with suppress(OSError):
            write_text(record, fault)
    if fault:
        log.warning(
            "Not running %s on %s in %s, where %s. `amr check` tries it again.",
            *(model.name, device, dtype_name(dtype), fault),
        )
    return not fault


def agree(
    outputs: Sequence[Tensor], expected: Sequence[Tensor], tolerance: float = TOLERANCE
) -> bool:
    """Whether every pair is within the tolerance. NaN never is."""
    pairs = zip(outputs, expected, strict=True)
    return all((output - value).norm() <= tolerance * value.norm() for output, value in pairs)


def forget_verifications() -> None:
    shutil.rmtree(_folder(), ignore_errors=True)


def _fault(compare: Callable[[], bool]) -> str:
    """What is wrong, or "". A full GPU is no fault of the path, so it is raised."""
    try:
        with explain_memory_errors():
            agrees = compare()
    except (AttributeError, RuntimeError, TypeError) as error:  # such as a missing operation
        return "it fails: " + str(error).partition("\n")[0].rstrip(".")
    return "" if agrees else "it disagrees with float32 on the CPU"


def _record(identity: str, device: torch.device, dtype: torch.dtype) -> Path:
    """Other weights, hardware or libraries are checked anew."""
    libraries = torch.__version__, version("transformers")
    hardware = device.type, device_name(device), torch.backends.cpu.get_cpu_capability()
    key = text_digest(VERSION, identity, hardware, dtype, libraries)
    return _folder() / key[:40]


def _folder() -> Path:
    return settings().cache_dir / "verified"
