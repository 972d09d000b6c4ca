"""Settings from the environment."""

import re
from pathlib import Path

import pytest
import torch

import amr_core
from amr_core import AmrError
from amr_core.runtime.devices import CPU, fast_dtype
from amr_core.runtime.settings import settings


@pytest.mark.parametrize(
    ("value", "dtype"),
    [(on, torch.float32) for on in ("1", "true", "Yes")]
    + [(off, torch.bfloat16) for off in ("0", "false", "off", "")],
)
def test_float32_is_on_only_when_it_says_so(value, dtype, monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": True})
    monkeypatch.setattr(torch.ops.mkldnn, "_is_mkldnn_bf16_supported", lambda: True)
    monkeypatch.setenv("AMR_FLOAT32", value)
    assert fast_dtype(CPU) == dtype


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("AMR_CACHE_GB", "10GB"),
        ("AMR_CACHE_GB", "-1"),
        ("AMR_CACHE_GB", "nan"),
        ("AMR_FLOAT32", "perhaps"),
        ("AMR_MAX_HOURS", "0"),
        ("AMR_MAX_UPLOAD_MB", "inf"),
    ],
)
def test_a_bad_value_is_one_sentence_that_names_it(name, value, amr, monkeypatch):
    monkeypatch.setenv(name, value)
    with pytest.raises(AmrError, match=f"{name} cannot be '{value}'"):
        settings()
    status, _, error = amr("check", "--encoder", "tones")
    assert status == 1 and error.startswith(name) and len(error.splitlines()) == 1


def test_a_space_has_lower_limits_unless_they_are_set(monkeypatch):
    assert settings().longest_recording == 48 * 3600
    monkeypatch.setenv("SPACE_ID", "someone/space")
    monkeypatch.setenv("AMR_MAX_UPLOAD_MB", "1.5")
    assert (settings().longest_recording, settings().largest_upload) == (3 * 3600, 3 * 2**19)


def test_the_cache_folder_may_start_with_a_tilde(monkeypatch):
    monkeypatch.setenv("AMR_CACHE_DIR", "~/features")
    assert settings().cache_dir == Path.home() / "features"


def test_no_other_module_reads_the_environment():
    reads = re.compile(r"getenv|environ\.get|in os\.environ|environ\[[^]]+\](?! = )")
    sources = Path(amr_core.__file__).parent.rglob("*.py")
    assert [path.name for path in sources if reads.search(path.read_text("utf-8"))] == []
