"""`amr check`, on the shipped weights."""

import pytest
import torch

from amr_core.cli import check
from amr_core.encoders.builtin.encoder import Builtin


@pytest.fixture(autouse=True)
def _empty_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("AMR_CACHE_DIR", str(tmp_path))


@pytest.fixture
def _only_the_dog(monkeypatch):
    monkeypatch.setattr(check, "SOUNDS", {"yard.ogg": ["a dog barks"]})


def test_it_passes_and_says_what_ran(amr):
    status, out, error = amr("check", "--encoder", "builtin")
    assert (status, error) == (0, "")
    assert f"torch {torch.__version__.partition('+')[0]}" in out and "builtin" in out
    assert out.count("Found") == 3 and out.endswith("The check passed.\n")


@pytest.mark.usefixtures("_only_the_dog")
def test_a_wrong_answer_fails_it(amr, monkeypatch):
    embed_text = Builtin.embed_text
    monkeypatch.setenv("AMR_FLOAT32", "1")
    monkeypatch.setattr(Builtin, "embed_text", lambda self, _: embed_text(self, ["a man speaks"]))
    status, _, error = amr("check", "--encoder", "builtin", "--device", "cpu")
    assert status == 1 and "is wrong: the sound is at 12.0 to 15.1 s" in error


@pytest.mark.usefixtures("_only_the_dog")
def test_a_fast_path_that_differs_fails_it(amr, monkeypatch):
    """Here it differs after the point that the first-use comparison looks at."""

    def relevance(self, frames, texts):
        return (texts.logits(frames) + 5 * (self.dtype == torch.bfloat16)).sigmoid()

    monkeypatch.setattr("amr_core.encoders.sample.fast_dtype", lambda device: torch.bfloat16)
    monkeypatch.setattr(Builtin, "relevance", relevance)
    status, out, error = amr("check", "--encoder", "builtin", "--device", "cpu")
    assert "float32 on the CPU encodes at" in out
    assert status == 1 and "The fast path differs" in error and "AMR_FLOAT32=1" in error
