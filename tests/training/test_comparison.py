"""The second paper: joined encoders, published features, and recipes M1 to M8."""

import json

import numpy as np
import pytest
import torch
from tiny_encoders import write_checkpoint
from tones import ToneEncoder, tones, write_tones

from amr_core import AmrError, Retriever
from amr_core.encoders import load_encoder
from amr_core.encoders.joined import Joined
from amr_core.features.encoding import encode_samples
from amr_core.heads.model import QDDETR
from amr_core.training.recipe import load_recipe

PAPER_MILLIONS = [7.18, 7.18, 7.05, 7.18, 7.45, 7.58, 7.45, 7.84]
WIDTHS = {"ms-clap": 768, "m2d-clap": 768, "laion-clap": 512, "beats": 768}
TINY = """
head = { width = 16, feed_forward = 16, attention_heads = 2 }
stages.moments.epochs = 1
stages.castella.epochs = 1
"""
SPLITS = [
    "clotho-moment/train",
    "clotho-moment/val",
    "castella/train",
    "castella/val",
    "castella/test",
]


@pytest.mark.parametrize(("number", "millions"), list(enumerate(PAPER_MILLIONS, 1)))
def test_head_sizes_are_the_papers(number, millions):
    recipe = load_recipe(f"m{number}")
    width = sum(WIDTHS[part] for part in recipe.encoder.split("+"))
    with torch.device("meta"):
        head = QDDETR(
            recipe.head.model_copy(update={"audio_width": width + 2, "text_width": width})
        )
    assert sum(p.numel() for p in head.parameters()) == pytest.approx(millions * 1e6, rel=0.02)


def test_parts_of_different_rates_share_one_grid(tmp_path):
    write_checkpoint("flam", tmp_path / "flam")
    parts = [load_encoder("flam", tmp_path / "flam"), ToneEncoder()]
    joined = Joined("both", parts, parts)
    frames = encode_samples([tones(24.5, [("high", 21, 23)], 48000)], joined).frames
    assert len(frames) == 25
    np.testing.assert_array_equal(np.flatnonzero(frames[:, -2] > 0.9), [21, 22])
    np.testing.assert_allclose(np.square(frames[:24].astype(float)).sum(1), 2, atol=0.01)
    (tokens,) = joined.embed_text(["a dog barks"]).tokens
    assert len(tokens) == len(parts[0].embed_text(["a dog barks"]).tokens[0])
    with pytest.raises(AmrError, match="heads trained on it"):
        Retriever(joined)


def write_labels(root):
    for split in SPLITS:
        row = {"qid": split.replace("/", "-"), "query": "a dog barks", "vid": "a", "duration": 3}
        (root / split).parent.mkdir(exist_ok=True)
        (root / f"{split}.jsonl").write_text(json.dumps(row | {"relevant_windows": [[1, 2]]}))


def test_all_eight_recipes_are_trained_and_compared(amr, tmp_path):
    write_labels(tmp_path)
    for corpus in ("clotho-moment", "castella"):
        write_tones(tmp_path / corpus / "audio/a.wav", 3, [("low", 1, 2)])
    (tmp_path / "checkpoints").mkdir()
    for name in WIDTHS:
        write_checkpoint(name, tmp_path / "checkpoints" / name)
    recipes = [tmp_path / f"small-m{number}.toml" for number in range(1, 9)]
    for number, path in enumerate(recipes, 1):
        name = load_recipe(f"m{number}").encoder
        checkpoint = "checkpoints" if "+" in name else f"checkpoints/{name}"
        path.write_text(f'extends = "m{number}"\ncheckpoint = "{checkpoint}"{TINY}')

    status, table, notices = amr("train", *recipes, "--data", tmp_path, "--out", tmp_path / "out")
    assert status == 0, notices
    assert table == (tmp_path / "out/comparison.md").read_text()
    assert "| small-m8 | m2d-clap+laion-clap+beats |" in table and len(table.splitlines()) == 10
    assert "small-m8" in (tmp_path / "out/comparison.html").read_text()
    retriever = Retriever(checkpoint=tmp_path / "checkpoints", ensemble=tmp_path / "out/small-m6")
    result = retriever.search(retriever.encode(tmp_path / "castella/audio/a.wav"), "a dog barks")
    stored = json.loads((tmp_path / "out/small-m6/castella-test.predictions.jsonl").read_text())
    best = result.candidates[0]
    assert [best.start, best.end, best.score] == pytest.approx(
        stored["pred_relevant_windows"][0], abs=1e-3
    )


@pytest.fixture
def train_on_archives(amr, tmp_path):
    write_labels(tmp_path)
    rng = np.random.default_rng(0)
    for name, rows, width in (("one", 3, 6), ("two", 4, 10)):  # the extractors differ by a row
        (tmp_path / name).mkdir()
        np.savez(tmp_path / name / "a.npz", features=rng.normal(size=(rows, width)))
        for split in ("train", "test"):
            np.savez(
                tmp_path / name / f"qidcastella-{split}.npz",
                last_hidden_state=rng.normal(size=(rows, width)),
            )
    folders = 'audio_features = ["one", "two"], text_features = ["one", "two"]'
    (tmp_path / "npz.toml").write_text(f"""
        test = ["test"]
        data.train = {{ labels = "castella/train.jsonl", {folders} }}
        data.test = {{ labels = "castella/test.jsonl", {folders} }}
        head = {{ width = 16, attention_heads = 2, input_dropout = 0, dropout = 0 }}
        stages.only = {{ data = {{ train = 8 }}, epochs = 40, rate = 3e-3, cosine = true }}
        families.head = {{ stage = "only", seeds = [2023, 7] }}
    """)

    def train(out, *options):
        recipe = tmp_path / "npz.toml"
        status, _, notices = amr("train", recipe, "--data", tmp_path, "--out", out, *options)
        assert status == 0, notices
        return notices

    return train


def test_seeds_train_on_ray_as_they_do_here(train_on_archives, tmp_path):
    pytest.importorskip("ray")
    assert "Training" not in train_on_archives(tmp_path / "ray", "--ray", "local")
    assert "Training" in train_on_archives(tmp_path / "here")
    for seed in (2023, 7):
        logs = [next(tmp_path.glob(f"{at}/work/only-{seed}-*/log.jsonl")) for at in ("ray", "here")]
        ray, here = (json.loads(log.read_text().splitlines()[0]) for log in logs)
        assert ray["overlap"] == pytest.approx(here["overlap"], rel=0.02)


def test_published_features_need_no_audio(train_on_archives, tmp_path):
    train_on_archives(tmp_path / "out")
    config = QDDETR.load(tmp_path / "out/head-2023.safetensors").config
    assert (config.audio_width, config.text_width) == (18, 16)
    assert json.loads((tmp_path / "out/scores.json").read_text())["test"]["R1@0.5"] == 100
    with pytest.raises(AmrError, match="feature archives"):
        Retriever(ensemble=tmp_path / "out")
