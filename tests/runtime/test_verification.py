"""The first use of a path is compared with float32 on the CPU."""

import pytest
import torch
from tones import ToneEncoder

from amr_core import AmrError
from amr_core.encoders import ENCODERS, load_encoder
from amr_core.heads.config import HeadConfig
from amr_core.heads.model import QDDETR
from amr_core.heads.running import group_heads
from amr_core.runtime import fast_layers
from amr_core.runtime.devices import CPU
from amr_core.runtime.verification import forget_verifications

FAST, PLAIN, SAFE = ("meta", torch.bfloat16), ("meta", torch.float32), ("cpu", torch.float32)


class FaultyEncoder(ToneEncoder):
    """Always computes on the CPU. `faults` maps a path to what it does to the frames there."""

    def __init__(self, checkpoint, device, dtype):
        super().__init__()
        self.path, self.identity = (device.type, dtype), str(checkpoint)

    def embed_audio(self, windows):
        self.runs.append(self.path)
        return self.faults.get(self.path, lambda frames: frames)(super().embed_audio(windows))


@pytest.fixture
def path_taken(monkeypatch, tmp_path):
    """Loads the encoder on a stand-in for a GPU."""
    monkeypatch.setenv("AMR_CACHE_DIR", str(tmp_path))
    monkeypatch.setitem(ENCODERS, "faulty", f"{__name__}:FaultyEncoder")
    monkeypatch.setattr("amr_core.encoders.sample.fast_dtype", lambda device: torch.bfloat16)

    def load(faults, checkpoint=None):
        FaultyEncoder.faults, FaultyEncoder.runs = faults, []
        return load_encoder("faulty", checkpoint, "meta").path

    return load


def unsupported(frames):
    raise NotImplementedError("The operator 'aten::x' is not implemented for MPS.\nSee the docs.")


def full(frames):
    raise torch.OutOfMemoryError


def test_rounding_keeps_the_fast_path(path_taken, caplog):
    assert path_taken({FAST: lambda frames: frames.bfloat16().float()}) == FAST
    assert caplog.text == ""


@pytest.mark.parametrize(
    "fault",
    [
        lambda frames: frames * torch.nan,
        lambda frames: frames.flip(1),
        lambda frames: frames.mean(1, keepdim=True).expand_as(frames),
        lambda frames: frames + 0.5,
        unsupported,
    ],
    ids=["nan", "reordered", "constant", "offset", "unsupported"],
)
def test_a_wrong_path_gives_way_to_the_next_safer_one(fault, path_taken, caplog):
    assert path_taken({FAST: fault}) == PLAIN
    assert "Not running tones on meta in bfloat16" in caplog.text
    forget_verifications()
    assert path_taken({FAST: fault, PLAIN: fault}) == SAFE


def test_the_verdict_is_remembered_for_these_weights_and_libraries(
    path_taken, tmp_path, monkeypatch
):
    assert path_taken({FAST: unsupported}) == PLAIN
    assert path_taken({}) == PLAIN and FaultyEncoder.runs == []
    assert path_taken({}, checkpoint=tmp_path) == FAST
    monkeypatch.setattr(torch, "__version__", "99")
    assert path_taken({}) == FAST


def test_a_full_gpu_is_reported_and_not_held_against_it(path_taken):
    with pytest.raises(AmrError, match="GPU is out of memory"):
        path_taken({FAST: full})
    assert path_taken({}) == FAST


def test_a_cache_that_cannot_be_written_costs_only_time(path_taken, tmp_path):
    (tmp_path / "verified").touch()
    assert path_taken({}) == FAST


def test_heads_leave_a_precision_that_spoils_them(monkeypatch):
    def attention(q, *others):
        return fast_layers.attention(q, *others) * (1 if q.dtype == torch.float32 else -5)

    torch.manual_seed(0)
    config = HeadConfig(audio_width=6, text_width=5, width=16, feed_forward=32, window=40)
    assert group_heads({"": QDDETR(config)}, CPU, torch.bfloat16)[0].dtype == torch.bfloat16
    monkeypatch.setattr("amr_core.heads.layers.attention", attention)
    assert group_heads({"": QDDETR(config)}, CPU, torch.bfloat16)[0].dtype == torch.float32
