"""Placement on a GPU. Fake CUDA tensors hold no data, but refuse to mix with the CPU's."""

from contextlib import contextmanager

import numpy as np
import pytest
import torch
from tiny_encoders import WRITERS, write_checkpoint
from torch._subclasses import FakeTensor, FakeTensorMode
from torch.overrides import TorchFunctionMode

from amr_core.encoders import build_encoder
from amr_core.heads.config import HeadConfig
from amr_core.heads.inputs import collate, on_device
from amr_core.heads.model import QDDETR
from amr_core.heads.running import HeadGroup
from amr_core.runtime import fast_layers
from amr_core.runtime.devices import CPU

# A CPU-only torch cannot fake CUDA. Its meta device is as strict.
GPU = torch.device("cuda:0" if torch.version.cuda else "meta")


@pytest.fixture
def fake_cuda(monkeypatch):
    """Networks are built from real tensors, which turn fake when they are moved to CUDA."""
    mode, move = FakeTensorMode(allow_non_fake_inputs=True), torch.Tensor.to

    def to(tensor, *args, **kwargs):
        if isinstance(tensor, FakeTensor) or GPU not in args:
            return move(tensor, *args, **kwargs)
        with mode:
            return move(mode.from_tensor(tensor.detach()), *args, **kwargs)

    def apply(network, convert):  # torch converts in place, which cannot change a type
        for module in network.modules():
            for tensors in (module._parameters, module._buffers):
                tensors.update({k: convert(v) for k, v in tensors.items() if v is not None})
        return network

    monkeypatch.setattr(torch.Tensor, "to", to)
    monkeypatch.setattr(torch.nn.Module, "_apply", apply)
    return mode


@pytest.mark.parametrize("name", ["builtin", *WRITERS])
def test_an_audio_tower_is_wholly_on_the_gpu(name, fake_cuda, tmp_path):
    folder = write_checkpoint(name, tmp_path / name).parent if name in WRITERS else None
    encoder = build_encoder(name, folder, GPU, torch.bfloat16)
    assert encoder.audio_tower
    with fake_cuda, torch.no_grad():
        frames = encoder.embed_audio(torch.empty(2, encoder.framing.window, device=GPU))
    assert (frames.device, frames.dtype) == (GPU, torch.float32)
    assert frames.shape[:2] == (2, encoder.framing.frames)


@contextmanager
def recorded():
    """Yields the name and the output's shape of each torch function that makes a tensor."""
    calls = []

    class Recorder(TorchFunctionMode):
        def __torch_function__(self, func, types, args=(), kwargs=None):
            output = func(*args, **kwargs or {})
            if isinstance(output, torch.Tensor):
                calls.append((func.__name__, output.shape))
            return output

    with Recorder(), torch.no_grad():
        yield calls


@pytest.mark.parametrize("proposals", [False, True])
@pytest.mark.parametrize("padded", [False, True])
def test_heads_run_the_same_operations_on_a_gpu_as_on_a_cpu(
    proposals, padded, fake_cuda, monkeypatch
):
    monkeypatch.setattr(fast_layers, "_can_pack", lambda dtype: False)
    monkeypatch.setattr(FakeTensor, "__bool__", lambda all_valid: not padded, raising=False)
    sizes = {"audio_width": 6, "text_width": 5, "width": 16, "attention_heads": 2}
    config = HeadConfig(**sizes, local_layers=1, proposals=proposals, length_bounds=(2,))
    heads = {name: QDDETR(config) for name in "ab"}
    text = np.ones((3, 5), np.float32)
    windows = [(np.ones((steps, 6), np.float32), text) for steps in (40, 40 - padded)]

    on_cpu, on_gpu = (HeadGroup(heads, device, torch.float32) for device in (CPU, GPU))
    cpu_batch = collate(windows, config)
    gpu_batch = on_device(cpu_batch, GPU)
    with recorded() as expected:
        on_cpu.heads[1](cpu_batch)
    with fake_cuda, recorded() as calls:
        output = on_gpu.heads[1](gpu_batch)
    assert calls == expected and {part.device for part in output} == {GPU}
