"""Encoding on ZeroGPU, which lends a GPU to a forked worker for one call at a time.

Only the audio network runs there. Decoding, the cache and every search stay in this process,
where they cost a visitor none of the daily quota.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import NamedTemporaryFile

import numpy as np
import spaces

from amr_core.audio.decoding import AudioReader
from amr_core.core.errors import AmrError
from amr_core.core.recording import Recording
from amr_core.encoders import load_encoder
from amr_core.encoders.base import Encoder, load_audio_tower
from amr_core.features.encoding import Progress, encode_samples
from amr_core.retriever import Retriever

_START_SECONDS = 10
_TIMES_REAL_TIME = 300  # a cautious guess: a call that overruns what it asked for is stopped
_BLOCK_BYTES = 2**22


def encoding_on_gpu(
    retrievers: Sequence[Retriever],
) -> Callable[[Retriever, Path, Progress], Recording]:
    """A stand-in for `Retriever.encode`. Call it before the launch, which packs the weights."""
    twins = {retriever.encoder.name: _twin(retriever) for retriever in retrievers}

    def gpu_seconds(name: str, samples: str, seconds: float) -> int:
        return _START_SECONDS + round(seconds / _TIMES_REAL_TIME)

    @spaces.GPU(duration=gpu_seconds)
    def embed(name: str, samples: str, seconds: float) -> Recording:
        with Path(samples).open("rb") as file:
            blocks = iter(partial(file.read, _BLOCK_BYTES), b"")
            return encode_samples((np.frombuffer(b, np.float32) for b in blocks), twins[name])

    def encode(path: Path, encoder: Encoder, progress: Progress | None) -> Recording:
        reader, seconds = AudioReader(path, encoder.framing.sample_rate), 0.0
        # Arguments are pickled, and hours of samples are too many for that.
        with NamedTemporaryFile() as samples:
            for block in reader:
                samples.write(block.tobytes())
                seconds += len(block) / reader.sample_rate
                if progress:
                    progress(seconds, reader.stated_duration)
            samples.flush()
            made = embed(encoder.name, samples.name, seconds)
        return replace(made, path=path, sample_rate=reader.source_rate, damaged=reader.damaged)

    return lambda own, path, progress: own.cache.encoded(path, own.encoder, progress, encode)


def _twin(retriever: Retriever) -> Encoder:
    """The same encoder on the GPU, loaded now: a worker would load it again at each call."""
    if retriever.encoder.device.type != "cpu":
        raise AmrError("On ZeroGPU, give each retriever the device cpu.")
    twin = load_encoder(retriever.encoder.name, retriever.checkpoint, "cuda")
    load_audio_tower(twin)
    return twin
