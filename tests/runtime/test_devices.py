"""Choosing a device, and what goes wrong on one."""

import os

import pytest
import torch
from tiny_encoders import write_checkpoint
from torch import nn

from amr_core import AmrError
from amr_core.encoders import build_encoder
from amr_core.runtime import devices
from amr_core.runtime.cluster import cluster_map
from amr_core.runtime.devices import CPU, choose_device


@pytest.fixture
def machine(monkeypatch):
    """Describes the hardware; returns the name of the default device there."""
    monkeypatch.setattr(devices, "_default_device", devices._default_device.__wrapped__)
    monkeypatch.setattr(torch, "empty", lambda *_, device: None)

    def describe(cuda=False, mps=False, driver=False, built_for=None, try_mps=True):
        monkeypatch.setattr(torch.cuda, "is_available", lambda: cuda)
        monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)
        monkeypatch.setattr("shutil.which", lambda program: driver and program == "nvidia-smi")
        monkeypatch.setattr(torch.version, "cuda", built_for)
        return choose_device(try_mps=try_mps).type

    return describe


def test_a_gpu_is_the_default(machine, caplog):
    assert (machine(cuda=True, driver=True), machine(mps=True), machine()) == ("cuda", "mps", "cpu")
    assert machine(mps=True, try_mps=False) == "cpu" and caplog.text == ""


@pytest.mark.parametrize(("built_for", "cause"), [(None, "without CUDA"), ("13.0", "CUDA 13.0")])
def test_an_unused_nvidia_card_is_reported(built_for, cause, machine, caplog):
    assert machine(driver=True, built_for=built_for) == "cpu"
    assert "NVIDIA GPU is not used" in caplog.text and cause in caplog.text


def fail_with(error):
    def operation(*args, **kwargs):
        raise error

    return operation


@pytest.mark.parametrize(
    "error",
    [
        torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 20.00 MiB"),
        RuntimeError("CUDA error: out of memory"),
        RuntimeError("MPS backend out of memory (MPS allocated: 9.01 GB)"),
        RuntimeError("DefaultCPUAllocator: can't allocate memory: you tried to allocate 8 bytes"),
    ],
    ids=["cuda", "cuda context", "mps", "cpu"],
)
@pytest.mark.parametrize("step", ["to", "load_state_dict"])
def test_a_lack_of_memory_is_not_blamed_on_the_checkpoint(error, step, tmp_path, monkeypatch):
    folder = write_checkpoint("flam", tmp_path / "flam").parent
    encoder = build_encoder("flam", folder, CPU, torch.float32)
    monkeypatch.setattr(nn.Module, step, fail_with(error))
    with pytest.raises(AmrError, match="is out of memory"):
        _ = encoder.audio_tower


def test_a_full_gpu_is_not_called_missing(monkeypatch):
    monkeypatch.setattr(torch, "empty", fail_with(RuntimeError("CUDA error: out of memory")))
    with pytest.raises(AmrError, match="is out of memory"):
        choose_device("cuda")


def test_ray_keeps_its_gpu_workers_and_follows_the_device(monkeypatch):
    ray = pytest.importorskip("ray")
    init, shutdown = ray.init, ray.shutdown
    # One cluster for all three runs. Ray only counts GPUs, so it can be told of one that is absent.
    options = {"num_cpus": 1, "num_gpus": 1}
    monkeypatch.setattr(
        ray,
        "init",
        lambda *args, **kwargs: ray.is_initialized() or init(*args, **kwargs, **options),
    )
    monkeypatch.setattr(ray, "shutdown", lambda: None)

    def workers(device):
        outcomes = cluster_map(
            lambda _: (os.getpid(), len(ray.get_gpu_ids())), range(4), "local", device
        )
        return [gpus for _, gpus in {outcome for _, outcome in outcomes}]

    try:
        assert (workers("cpu"), workers(None), workers("cuda:1")) == ([0], [1], [1])
    finally:
        shutdown()
