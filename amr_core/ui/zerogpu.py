"""Encoding on ZeroGPU, which attaches a GPU to a forked worker for one call at a time.

Only the audio network runs there. Decoding, the cache and every search stay in this process,
where they cost a visitor none of the daily quota. Import this module before any use of CUDA,
since on ZeroGPU the `spaces` package replaces CUDA by an emulation until a worker starts.
"""

import gc
import logging
import os
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from tempfile import NamedTemporaryFile

import numpy as np
import torch

from amr_core.core.recording import Recording
from amr_core.core.spans import Array
from amr_core.encoders import build_encoder
from amr_core.encoders.base import Encoder, load_audio_tower
from amr_core.encoders.sample import audio_outputs, sample_windows
from amr_core.features.encoding import encode_samples
from amr_core.retriever import Retriever
from amr_core.runtime.devices import fast_dtype
from amr_core.runtime.verification import agree

try:
    import spaces.config
except ImportError:  # the Hub installs it on every Space
    ZERO_GPU = False
else:
    ZERO_GPU = spaces.config.Config.zero_gpu

log = logging.getLogger(__name__)

_START_SECONDS = 10
_TIMES_REAL_TIME = 300  # a cautious guess: a call that overruns what it asked for is stopped
_BLOCK_BYTES = 2**22


def encode_on_gpu(retriever: Retriever) -> None:
    """Have a retriever on the CPU encode on ZeroGPU. Call it before the launch."""
    encoder, cuda = retriever.encoder, torch.device("cuda")
    gpu_encoder = build_encoder(encoder.name, retriever.checkpoint, cuda, fast_dtype(cuda))
    load_audio_tower(gpu_encoder)  # now, or each worker would load it again
    windows = sample_windows(encoder.framing)
    expected = audio_outputs(encoder, windows)
    # A worker must not collect what it inherits: freeing a resampler waits for its threads,
    # which a fork does not copy.
    os.register_at_fork(after_in_child=gc.freeze)

    @spaces.GPU(duration=lambda _, seconds: _START_SECONDS + round(seconds / _TIMES_REAL_TIME))
    def in_worker(samples: Path, seconds: float) -> Recording | None:
        # Only a worker has the real GPU, so the first-use comparison is made here, on each call.
        if agree(audio_outputs(gpu_encoder, windows), expected):
            return encode_samples(_read_blocks(samples), gpu_encoder)
        return None

    gpu_agrees = True

    def encode(
        blocks: Iterable[Array], encoder: Encoder, progress: Callable[[float], None] | None
    ) -> Recording:
        nonlocal gpu_agrees
        # Arguments are pickled, and hours of samples are too many for that.
        with NamedTemporaryFile() as file:
            samples, seconds = Path(file.name), 0.0
            for block in blocks:
                file.write(block.tobytes())
                seconds += len(block) / encoder.framing.sample_rate
                if progress:
                    progress(seconds)
            file.flush()
            if gpu_agrees:
                if recording := in_worker(samples, seconds):
                    return recording
                gpu_agrees = False
                log.warning("%s on ZeroGPU disagrees with the CPU, which takes over.", encoder.name)
            return encode_samples(_read_blocks(samples), encoder, progress)

    retriever.cache.encode = encode


def _read_blocks(samples: Path) -> Iterable[Array]:
    with samples.open("rb") as file:
        for block in iter(partial(file.read, _BLOCK_BYTES), b""):
            yield np.frombuffer(block, np.float32)
