"""What is particular to the encoders with published weights."""

import subprocess
import sys
from argparse import Namespace
from pathlib import Path, PurePosixPath

import numpy as np
import pytest
import torch
import transformers
from tiny_encoders import HTSAT, WRITERS, original_htsat, shaken, write_checkpoint
from transformers import audio_utils

from amr_core.core.errors import AmrError, DownloadError
from amr_core.encoders import load_encoder
from amr_core.encoders.base import TextFeatures
from amr_core.encoders.checkpoint import CheckpointFile
from amr_core.encoders.published.htsat import Htsat
from amr_core.encoders.spectra import kaldi_filters, kaldi_log_mel, mel_filters

TEXTS = ["a dog barks", "rain falls on the roof"]


@pytest.fixture(autouse=True)
def float32(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("AMR_FLOAT32", "1")


def tiny(name: str, folder: Path):
    return load_encoder(name, write_checkpoint(name, folder / name).parent, "cpu")


def bursts(windows: int, samples: int) -> torch.Tensor:
    torch.manual_seed(0)
    return (torch.randn(windows, 40, samples // 40) * torch.rand(windows, 40, 1) ** 4).flatten(1)


def batch(encoder) -> dict[str, torch.Tensor]:
    encoder.tokenizer.enable_padding(pad_id=1)
    rows = encoder.tokenizer.encode_batch(TEXTS)
    encoder.tokenizer.no_padding()
    return {
        "input_ids": torch.tensor([row.ids for row in rows]),
        "attention_mask": torch.tensor([row.attention_mask for row in rows]),
    }


@pytest.mark.parametrize(("fft", "bands", "low"), [(400, 80, 0), (640, 98, 0), (400, 80, 50)])
def test_mel_filters_match_transformers(fft: int, bands: int, low: int) -> None:
    expected = audio_utils.mel_filter_bank(
        fft // 2 + 1, bands, low, 8000, 16_000, "slaney", "slaney"
    )
    np.testing.assert_allclose(mel_filters(fft, bands, low), expected, atol=1e-8)


def test_htsat_matches_transformers() -> None:
    windows = bursts(2, 480_000)
    model = shaken(transformers.ClapAudioModel(transformers.ClapAudioConfig(**HTSAT)).audio_encoder)
    htsat = Htsat(original_htsat(model), 480, torch.float32)
    stock = model(htsat.log_mel(windows).mT[:, None])
    expected = stock.last_hidden_state.mean(2).mT
    torch.testing.assert_close(htsat(windows), expected, atol=1e-4, rtol=0)
    assert expected.diff(dim=1).abs().amax(-1).min() > 1e-2  # frames out of order would show


@pytest.mark.parametrize(
    "name", ["layers.1.blocks.1.attn.qkv.bias", "layers.2.blocks.0.norm2.bias"]
)
@pytest.mark.parametrize("fault", ["missing", "misshapen", "with another"])
def test_htsat_refuses_a_wrong_tensor_in_a_stage(name: str, fault: str) -> None:
    tensors = original_htsat()
    tensor = tensors.pop(name)
    if fault == "misshapen":
        tensors[name] = tensor[:1]
    elif fault == "with another":
        tensors |= {name: tensor, f"{name}2": tensor}
    with pytest.raises(ValueError):
        Htsat(tensors, 480, torch.float32)


def test_laion_clap_matches_transformers(tmp_path: Path) -> None:
    encoder, windows = tiny("laion-clap", tmp_path), bursts(2, 48_000)
    model = transformers.ClapModel.from_pretrained(tmp_path / "laion-clap")
    front = transformers.ClapFeatureExtractor.from_pretrained(tmp_path / "laion-clap")
    audio = front(list(windows.numpy()), sampling_rate=48_000, return_tensors="pt")
    expected = model(**audio, **batch(encoder))
    frames, texts = encoder.embed_audio(windows)[:, 0], encoder.embed_text(TEXTS)
    torch.testing.assert_close(frames, expected.audio_embeds, atol=1e-5, rtol=0)
    torch.testing.assert_close(texts.vectors, expected.text_embeds, atol=1e-5, rtol=0)
    torch.testing.assert_close(texts.logits(frames).T, expected.logits_per_audio, atol=1e-4, rtol=0)
    assert texts.tokens[0].shape[1] == frames.shape[1]


def test_pe_a_frame_matches_transformers(tmp_path: Path) -> None:
    encoder, windows = tiny("pe-a-frame", tmp_path), bursts(1, 480_000)
    model = transformers.PeAudioFrameLevelModel.from_pretrained(tmp_path / "pe-a-frame")
    front = transformers.PeAudioFeatureExtractor()
    audio = front(list(windows.numpy()), sampling_rate=48_000, return_tensors="pt")
    expected = model(**audio, **batch(encoder)).logits_audio_text[0]
    logits = encoder.embed_text(TEXTS).logits(encoder.embed_audio(windows)[0])
    torch.testing.assert_close(logits, expected, atol=1e-4, rtol=0)
    assert expected.std(1).min() > 1e-2


def test_kaldi_filterbank_matches_transformers() -> None:
    filters = kaldi_filters()
    windows = bursts(1, 16_000) * 2**15
    expected = audio_utils.spectrogram(
        windows[0].numpy(),
        audio_utils.window_function(400, "povey", periodic=False),
        frame_length=400,
        hop_length=160,
        fft_length=512,
        power=2,
        center=False,
        preemphasis=0.97,
        mel_filters=filters.numpy(),
        mel_floor=np.finfo(np.float32).eps,
        log_mel="log",
        remove_dc_offset=True,
    )
    np.testing.assert_allclose(kaldi_log_mel(windows, filters)[0].T, expected, atol=1e-2)


def test_a_clap_score_is_high_on_the_text_and_low_on_a_distractor(tmp_path: Path) -> None:
    encoder = tiny("laion-clap", tmp_path)
    axes, scale, bias = torch.eye(34), torch.full((32,), 20.0), torch.zeros(32)
    encoder.distractors = TextFeatures(axes[:32], scale, bias, [])
    query = TextFeatures(axes[32:33], scale[:1], bias[:1], [])
    on_text, on_distractor, on_neither = encoder.relevance(3 * axes[[32, 0, 33]], query)[0]
    assert on_text > 0.99 and on_distractor < 0.01 and on_neither == pytest.approx(0.5)


@pytest.mark.parametrize("name", ["m2d-clap", "beats"])
def test_a_model_that_is_not_on_the_hub_says_where_it_is(name: str) -> None:
    with pytest.raises(DownloadError, match=r"github\.com.* give it as the checkpoint"):
        load_encoder(name)


@pytest.mark.parametrize(
    ("name", "file"), [("laion-clap", "preprocessor_config.json"), ("pe-a-frame", "config.json")]
)
def test_a_missing_settings_file_is_named(name: str, file: str, tmp_path: Path) -> None:
    encoder = tiny(name, tmp_path)
    (tmp_path / name / file).unlink()
    with pytest.raises(AmrError, match=f"needs its {file} beside"):
        encoder.embed_audio(bursts(1, encoder.framing.window))


def test_a_folder_without_weights_names_the_file(tmp_path: Path) -> None:
    with pytest.raises(AmrError, match=r"open_flam_oct17\.pth is not a file"):
        load_encoder("flam", tmp_path)


def test_a_pickle_runs_no_code(tmp_path: Path) -> None:
    class Touch:
        def __reduce__(self):
            return Path.touch, (tmp_path / "touched",)

    torch.save({"model": Touch()}, tmp_path / "weights.pth")
    with pytest.raises(AmrError, match="more than tensors and plain data"):
        _ = CheckpointFile(tmp_path / "weights.pth", "FLAM").content
    assert not (tmp_path / "touched").exists()


@pytest.mark.skipif(sys.platform == "win32", reason="the file is made with a PosixPath")
def test_training_options_beside_the_weights_are_read_on_any_system(tmp_path: Path) -> None:
    """A path that was pickled on Linux must not need a PosixPath, which Windows cannot make."""
    torch.save({"args": Namespace(out=Path("runs/a"))}, tmp_path / "weights.pth")
    out = CheckpointFile(tmp_path / "weights.pth", "M2D-CLAP").content["args"].out
    assert type(out) is PurePosixPath and out.name == "a"


def test_constructors_neither_import_transformers_nor_read_the_weights(tmp_path: Path) -> None:
    for name in WRITERS.keys() - {"coarse"}:  # the adapter is small, and read at once
        write_checkpoint(name, tmp_path / name).write_bytes(b"unread")
    script = (
        "import pathlib, sys; from amr_core.encoders import load_encoder\n"
        "for folder in pathlib.Path().iterdir(): load_encoder(folder.name, folder)\n"
        "sys.exit('transformers' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path).returncode == 0
