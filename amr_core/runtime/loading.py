"""Building networks without disturbing other threads.

While transformers builds a model, it patches torch and sets the default dtype, for the whole
process. So only one thread builds at a time, and always in float32.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from functools import cached_property
from pathlib import Path
from threading import RLock
from typing import Any, TypeVar

import torch
from torch.overrides import TorchFunctionMode

from amr_core.runtime.devices import explain_memory_errors

Value = TypeVar("Value")
_LOCK = RLock()
_RANDOM_FILLS = {"uniform_", "normal_", "kaiming_uniform_"}


@contextmanager
def loading() -> Iterator[None]:
    """Hold the lock. Networks outlive the inference mode that their first caller may be in."""
    with _LOCK, explain_memory_errors(), torch.inference_mode(False), torch.no_grad():
        yield


@contextmanager
def exclusive(device: torch.device) -> Iterator[None]:
    """Two threads that use Apple's GPU at once crash the process, so there they take turns."""
    with _LOCK if device.type == "mps" else nullcontext():
        yield


class loaded_once(cached_property[Value]):
    """A cached property for a network: threads that ask at the same time share one copy."""

    def __get__(self, instance: Any, owner: type | None = None) -> Value:  # type: ignore[override]
        with loading():
            return super().__get__(instance, owner)


class SkipRandomInit(TorchFunctionMode):
    """Leave new layers unfilled, in this thread only, since stored weights will replace them."""

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: object,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        kwargs = kwargs or {}
        if getattr(func, "__name__", None) in _RANDOM_FILLS:
            return args[0] if args else kwargs["tensor"]
        return func(*args, **kwargs)


def from_pretrained(kind: Any, source: Path | str | None, **options: object) -> Any:
    """A transformers model in float32, without the progress bar that each load would draw."""
    from transformers.utils.logging import set_tqdm_hook

    with loading():
        previous = set_tqdm_hook(lambda bar, args, kwargs: bar(*args, **kwargs | {"disable": True}))
        try:
            return kind.from_pretrained(source, dtype=torch.float32, **options)
        finally:
            set_tqdm_hook(previous)
