"""Runs app.py under the real `spaces` package, on a machine without a GPU.

Only the worker's switch to a real GPU is replaced: it stays on the package's emulation of CUDA,
which computes on the CPU and refuses to mix devices.
"""

import gc
import runpy
import threading
from pathlib import Path

import torch

if not torch.version.cuda:  # the package reads these on import, and a CPU-only torch lacks them
    torch.version.cuda, torch._C._cuda_init, torch.cuda._is_in_bad_fork = "13.0", None, bool

from spaces.zero import torch as zero_torch
from spaces.zero.torch.patching import cuda_aliases

pack, run, weights = zero_torch.pack, threading.Thread.run, []


def pack_and_keep():
    weights.extend(cuda_aliases.items())
    size = pack()
    gc.disable()
    return size


def emulate_in_worker(callback):
    gc.collect()  # at the worst time: with all the parent's garbage there
    for alias, tensor in weights:
        cuda_aliases[alias] = tensor
    threading.Thread.run = lambda thread: (zero_torch.enter_mode(), run(thread))


zero_torch.pack, zero_torch.move = pack_and_keep, emulate_in_worker
zero_torch.unpatch = zero_torch.init = lambda *_: None
runpy.run_path(str(Path(__file__).parents[2] / "app.py"), run_name="__main__")
