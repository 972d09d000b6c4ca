"""int8 stays near float32, and runs only where the first-use comparison has shown that."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from tiny_encoders import write_checkpoint
from torch import nn

from amr_core.encoders import build_encoder, load_encoder
from amr_core.encoders.published.flam import Flam
from amr_core.encoders.sample import sample_windows
from amr_core.runtime import int8
from amr_core.runtime.devices import CPU
from amr_core.runtime.int8 import Int8Linear

pytestmark = pytest.mark.skipif(
    not torch.backends.cpu.get_cpu_capability().startswith("AVX"), reason="int8 is for x86"
)


def error(layer, x):
    """Relative to what tells the tokens apart."""
    with torch.no_grad():
        expected = layer(x)
        return float(
            (Int8Linear(layer)(x) - expected).norm() / (expected - expected.mean(1)).norm()
        )


def test_large_shared_channels_and_large_tokens_do_not_spoil_the_rest():
    torch.manual_seed(0)
    layer, x = nn.Linear(128, 64), torch.randn(1, 200, 128)
    x[..., :2] += 60
    assert error(layer, x) < 0.04
    x[0, 1] *= 1000
    assert (Int8Linear(layer)(x) - layer(x))[0, 2:].abs().max() < 0.15


def test_the_largest_products_do_not_saturate():
    layer, x = nn.Linear(64, 64), torch.tensor([1.0, -1]).repeat(64, 8).T[None]
    nn.init.constant_(layer.weight, 1)
    assert error(layer, x) < 0.01


def test_nor_do_they_on_a_cpu_without_vnni():
    code = (
        "from test_int8 import *; assert int8.saturates();"
        "test_the_largest_products_do_not_saturate()"
    )
    path = os.pathsep.join([str(Path(__file__).parent), *sys.path])
    environment = os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2", "PYTHONPATH": path}
    subprocess.run([sys.executable, "-c", code], env=environment, check=True)


def test_a_window_is_rounded_alike_whatever_is_beside_it():
    layer, x = Int8Linear(nn.Linear(64, 32)), torch.randn(3, 100, 64)
    x *= torch.tensor([0, 1, 1000])[:, None, None]
    together = layer(x)
    assert together.isfinite().all() and torch.equal(together[1:2], layer(x[1:2]))


@pytest.fixture
def _no_bfloat16(monkeypatch, tmp_path):
    monkeypatch.setenv("AMR_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr("amr_core.encoders.sample.fast_dtype", lambda device: torch.float32)


@pytest.fixture
def load_flam(_no_bfloat16, tmp_path):
    folder = write_checkpoint("flam", tmp_path / "flam").parent
    return lambda: load_encoder("flam", folder, "cpu")


@torch.inference_mode()
def test_the_built_in_encoder_takes_it_and_keeps_its_frames(_no_bfloat16):
    fast = load_encoder("builtin", device="cpu")
    window = sample_windows(fast.framing).flip(1)
    expected = build_encoder("builtin", None, CPU, torch.float32).embed_audio(window)
    assert (
        fast.int8 and 0.001 < (fast.embed_audio(window) - expected).norm() / expected.norm() < 0.1
    )


def test_flam_takes_it_unless_float32_is_asked_for(load_flam, monkeypatch):
    flam = load_flam()
    assert flam.int8 and any(isinstance(m, Int8Linear) for m in flam.audio_tower[0].modules())
    monkeypatch.setenv("AMR_FLOAT32", "1")
    assert not load_flam().int8


@pytest.mark.parametrize("fault", ["frames", "relevance", "missing operator"])
def test_a_failed_comparison_keeps_to_float32(fault, load_flam, monkeypatch, caplog):
    with monkeypatch.context() as patch:
        if fault == "frames":
            forward = Int8Linear.forward
            patch.setattr(Int8Linear, "forward", lambda self, x: forward(self, x) * 0.7)
            patch.setattr(Flam, "relevance", lambda *_: torch.zeros(1))
        elif fault == "relevance":  # as sharp a model would be, on frames that are close enough
            patch.setattr(Flam, "relevance", lambda _, frames, texts: (1e4 * frames).sigmoid())
        else:
            patch.setattr(int8._Product, "__call__", lambda *_: torch.ops.onednn.removed)
        assert not load_flam().int8
    assert not load_flam().int8  # the verdict is kept
    assert caplog.text.count("Not running flam on cpu in int8") == 1
