"""Losses, augmentation, and whole recipes at a tiny size."""

import json

import numpy as np
import pytest
import torch
from tones import ToneEncoder, times, write_tones

from amr_core import AmrError, Retriever
from amr_core.core.spans import lengths
from amr_core.ensemble.manifest import Manifest
from amr_core.features.cache import FeatureCache
from amr_core.formats.labels import read_labels
from amr_core.heads.config import HeadConfig
from amr_core.heads.model import Output
from amr_core.query.grammar import parse
from amr_core.runtime.digests import file_digest
from amr_core.runtime.files import ADAPTER
from amr_core.training.corpus import encode_corpus, keep_back
from amr_core.training.data import Corpora
from amr_core.training.heads.augmentation import background_mix, coverage, foreground_mix
from amr_core.training.heads.losses import LossWeights, head_losses
from amr_core.training.heads.sampling import Sampler
from amr_core.training.loop import Schedule, fit
from amr_core.training.muon import Muon
from amr_core.training.recipe import SHIPPED, Stage, load_recipe
from amr_core.training.soundscapes.bank import Clip
from amr_core.training.soundscapes.clip_list import read_manifest
from amr_core.training.soundscapes.mixing import Mix, PlacedClip
from amr_core.training.soundscapes.questions import compounds, masks
from amr_core.training.soundscapes.vocabulary import sounds_named, vocabulary
from amr_core.training.tuning import logistic_line


def label_tracks(folder, count, first_seed=0):
    """Recordings of two tones each, with an Audacity label track beside them."""
    for seed in range(first_seed, first_seed + count):
        rng = np.random.default_rng(seed)
        pitches = rng.permutation(["low", "middle", "high"])
        starts = rng.permutation([rng.integers(0, 6), rng.integers(10, 16)])
        events = [(p, s, s + rng.integers(2, 5)) for p, s in zip(pitches, starts, strict=False)]
        write_tones(folder / f"take{seed}.wav", 20, events, seed=seed)
        rows = (f"{start}\t{end}\t{pitch} tone\n" for pitch, start, end in events)
        (folder / f"take{seed}.txt").write_text("".join(rows))
    return folder


def losses_of(spans, saliency, truth, **config):
    config = HeadConfig(slots=len(spans), **config)
    spans = torch.tensor([[spans]]).float()
    output = Output(spans, torch.zeros(spans.shape[:3]), torch.tensor([saliency]).float(), None)
    valid = torch.ones(1, len(saliency), dtype=torch.bool)
    torch.manual_seed(0)
    return head_losses(output, valid, [np.array(truth, float)], 0, config, LossWeights(iou=1))


def test_slots_are_matched_in_any_order_and_within_their_length_class():
    truth, saliency = [[1, 2], [4, 9]], [0] * 10
    perfect = losses_of([[4, 9], [1, 2]], saliency, truth)
    assert perfect["span"] == 0 and perfect["overlap"] == 0
    assert losses_of([[1, 2], [4, 9]], saliency, truth, length_bounds=(3,))["overlap"] == 0
    assert losses_of([[4, 9], [1, 2]], saliency, truth, length_bounds=(3,))["overlap"] > 2


def test_calibration_on_few_labels_does_not_lift_the_wrong_candidates():
    logits = np.r_[-2.5, -1, 0, 1, 2, np.linspace(-9, -3.1, 40)]
    slope, intercept = logistic_line(logits, np.where(logits > -3, -1, 1), np.ones(45))
    assert (slope * logits[2:5] + intercept > 0).all() and np.mean(
        slope * logits[5:] + intercept > 0
    ) < 0.05


def test_every_true_window_is_salient():
    spans = truth = [[0, 2], [4, 6]]
    both, first = ([5, 5, -5, -5, *[later] * 2, -5, -5] for later in (5, -5))
    assert (
        losses_of(spans, both, truth)["saliency"] < losses_of(spans, first, truth)["saliency"] / 3
    )


@pytest.mark.parametrize("seed", range(10))
def test_moment_mix_keeps_labels_true(seed):
    rng, spans = np.random.default_rng(seed), np.array([[10.0, 34], [50, 53]])
    audio = np.stack([coverage(spans, 60), np.arange(60)], axis=1)
    mixed, moved = foreground_mix(audio, spans, 8, rng)
    assert len(moved) == 4 and lengths(moved).sum() == 27
    np.testing.assert_array_equal(mixed[:, 0], coverage(moved, 60))
    assert sorted(mixed[:, 1]) == list(range(60))

    swapped = background_mix(audio, spans, np.full((7, 2), -1), rng)
    np.testing.assert_array_equal(swapped, np.where(audio[:, :1], audio, -1))


def test_a_negative_pair_is_really_negative(tmp_path):
    folder = label_tracks(tmp_path / "takes", 12)
    examples = encode_corpus(
        read_labels(folder), folder, ToneEncoder(), FeatureCache(tmp_path), True
    )
    sampler = Sampler(examples, HeadConfig(), Stage(data={"takes": 1}, epochs=1))
    rng, found = np.random.default_rng(0), 0
    for example in examples:
        if negative := sampler.negative(example, slice(0, 20), rng):
            audio, text = negative
            assert (audio[:, :4] @ text.T).max() < 0.5  # its tone is nowhere in the recording
            found += 1
    assert found > len(examples) / 2


def test_the_mixers_windows_follow_the_grammar():
    def event(sound, start, end):
        return PlacedClip(Clip(np.ones(1), frozenset({sound}), ()), np.array([[start, end]]))

    mix = Mix(
        np.zeros(16000 * 20), [event("cat", 2, 8), event("siren", 6, 9), event("cow", 10, 12)]
    )
    asked = [
        q for seed in range(30) for q in compounds(mix, np.random.default_rng(seed)) if len(q[1])
    ]
    found = {(parse(text).roles[-1], *windows.ravel()) for text, windows in asked}
    assert found == {(1, 6, 8), (-1, 2, 6), (-1, 8, 9), (2, 6, 12), (2, 2, 12)}

    mix.events += [event("man", 13, 14), event("speech", 15, 16)]  # the second may be a man too
    assert "speech" in masks(mix, False) and "man" not in masks(mix, False)


def test_the_vocabulary_is_consistent():
    assert {
        name for s in vocabulary().values() for name in s.broader + s.near + s.resembles
    } <= set(vocabulary())
    assert sounds_named(["Gunshot, gunfire", "Machine gun"]) == {"machine_gun"}
    assert sounds_named(["train"]) == {"train"}


@pytest.mark.parametrize("optimiser", ["adamw", "muon"])
def test_a_killed_run_resumes_to_the_same_weights(optimiser, tmp_path):
    def trained(folder, die_at=None):
        torch.manual_seed(0)
        model = torch.nn.Sequential(torch.nn.Linear(16, 16), torch.nn.Dropout())
        steps = iter(range(99))

        def losses(indices, rng):
            if next(steps) == die_at:
                raise KeyboardInterrupt
            return {"square": model(torch.randn(16) + rng.random() + indices[0]).square().sum()}

        schedule = Schedule(epochs=3, batch=2, rate=0.01, optimiser=optimiser, cosine=True)
        fit(model, losses, 8, schedule, 7, folder)
        return model.state_dict(), next(steps)

    with pytest.raises(KeyboardInterrupt):
        trained(tmp_path / "broken", die_at=6)
    resumed, steps = trained(tmp_path / "broken")
    assert steps == 8
    torch.testing.assert_close(resumed, trained(tmp_path / "whole")[0], atol=0, rtol=0)
    assert len((tmp_path / "broken/log.jsonl").read_text().splitlines()) == 3


def test_muon_takes_the_steps_of_torchs():
    torch.manual_seed(0)
    start = [torch.randn(shape) for shape in ((16, 40), (16, 40), (48, 16))]
    ours, theirs = ([matrix.clone().requires_grad_() for matrix in start] for _ in range(2))
    reference = torch.optim.Muon(theirs, 0.01, 0.2, 0.9, adjust_lr_fn="match_rms_adamw")
    optimisers = Muon(ours, 0.01, 0.2), reference
    for _ in range(4):
        for one, other in zip(ours, theirs, strict=True):
            one.grad = other.grad = torch.randn_like(one)
        for optimiser in optimisers:
            optimiser.step()
    for before, one, other in zip(start, ours, theirs, strict=True):
        assert (one - other).norm() < 0.05 * (other - before).norm()


def test_a_manifest_from_a_spreadsheet_reads_like_json_lines(tmp_path):
    row = {"path": "a.wav", "kind": "background", "labels": ["rain", "wind"], "split": "val"}
    (tmp_path / "a.jsonl").write_text(json.dumps(row))
    text = "Path;Kind;Labels;Split;Title\r\na.wav;Background;rain|wind;VAL;\r\n"
    (tmp_path / "a.csv").write_text(text, encoding="utf-8-sig")
    assert read_manifest(tmp_path / "a.csv") == read_manifest(tmp_path / "a.jsonl")
    (tmp_path / "a.csv").write_text("path,label\na.wav,rain | wind|\n")
    assert read_manifest(tmp_path / "a.csv")[0].labels == ["rain", "wind"]
    (tmp_path / "a.csv").write_text("path,tags\na.wav,rain\n")
    with pytest.raises(AmrError, match="describes no clip"):
        read_manifest(tmp_path / "a.csv")
    (tmp_path / "a.jsonl").write_text(json.dumps(row | {"kind": "other"}))
    with pytest.raises(AmrError, match="line 1: kind"):
        read_manifest(tmp_path / "a.jsonl")


@pytest.mark.parametrize("path", sorted(SHIPPED.glob("*.toml")), ids=lambda path: path.stem)
def test_shipped_recipes_name_the_data_that_they_lack(path, amr, tmp_path):
    status, _, error = amr("train", path.stem, "--data", tmp_path, "--out", tmp_path / "out")
    assert status == 1 and str(tmp_path) in error and len(error.splitlines()) == 1


def test_the_papers_recipe_has_its_heads_and_members():
    families = load_recipe("paper").families.values()
    assert sum(len(family.seeds) for family in families) == 16
    assert sum(len(family.seeds) * len(family.members) for family in families) == 62


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[stages", "not valid TOML"),
        ("", "nothing to train"),
        ('extends = "paper"\nhead = { widht = 3 }', "head.widht"),
        ('extends = "paper"\ntest = ["nope"]', "no data named nope"),
        ('extends = "mine.toml"', "extends itself"),
    ],
)
def test_a_faulty_recipe_is_explained(text, message, tmp_path):
    (tmp_path / "mine.toml").write_text(text)
    with pytest.raises(AmrError, match=message):
        load_recipe(str(tmp_path / "mine.toml"))


def test_a_raw_feature_head_learns_and_refuses_another_encoder(amr, tmp_path):
    label_tracks(tmp_path / "train", 60)
    label_tracks(tmp_path / "test", 10, first_seed=100)
    (tmp_path / "raw.toml").write_text("""
        test = ["test"]
        data.train = { labels = "train", audio = "train" }
        data.test = { labels = "test", audio = "test" }
        head = { width = 32, feed_forward = 64, input_dropout = 0, dropout = 0 }
        families.raw = { stage = "only", members = [{}, { cutter = "saliency" }] }
        [stages.only]
        data = { train = 1 }
        epochs = 30
        batch = 16
        rate = 3e-3
        optimiser = "muon"
        cosine = true
    """)
    out = tmp_path / "out"
    assert (
        amr("train", tmp_path / "raw.toml", "--data", tmp_path, "--out", out, "--encoder", "tones")[
            0
        ]
        == 0
    )
    assert json.loads((out / "scores.json").read_text())["test"]["R1@0.5"] >= 90

    other = ToneEncoder()
    other.identity = "tones-2"
    with pytest.raises(AmrError, match="trained on the features of tones-1"):
        Retriever(other, ensemble=out)


def test_fine_tuning_from_audacity_labels_learns_a_new_word(amr, tmp_path):
    for track in label_tracks(tmp_path / "takes", 15).glob("*.txt"):
        # The encoder takes "middle" for another pitch, so only training can make this right.
        text = track.read_text().replace("low", "*").replace("middle", "low").replace("*", "middle")
        track.write_text(text)
    for seed in range(5):
        write_tones(tmp_path / f"takes/night{seed}.wav", 20, seed=50 + seed)
        (tmp_path / f"takes/night{seed}.txt").touch()
    out = tmp_path / "out"
    options = "--data", tmp_path / "takes", "--out", out, "--encoder", "tones"
    status, _, notices = amr("train", "finetune", *options)
    assert status == 0 and "30 labels in 15 recordings, and 5 recordings without any" in notices
    assert "false matches an hour" in notices
    retriever = Retriever(ensemble=out)
    night = retriever.encode(write_tones(tmp_path / "night.wav", 20, seed=99))
    assert retriever.search(night, "middle tone").moments == ()
    path = write_tones(tmp_path / "new.wav", 20, [("low", 3, 6), ("middle", 12, 15)])
    found = retriever.search(retriever.encode(path), "middle tone").moments
    np.testing.assert_allclose(times(found[:1]), [[3, 6]], atol=0.3)


ONE_EPOCH = """
    data.takes = { labels = ".", audio = "." }
    head = { width = 16, feed_forward = 16 }
    families.raw = { stage = "only" }
    stages.only = { data = { takes = 1 }, epochs = 1 }
"""


def test_training_follows_the_audio_and_never_loses_a_result(amr, tmp_path):
    takes, out = label_tracks(tmp_path / "takes", 3), tmp_path / "out"
    for name in ("mine", "other"):
        (tmp_path / f"{name}.toml").write_text(ONE_EPOCH)

    def train(name):
        options = "--data", takes, "--out", out, "--encoder", "tones"
        return amr("train", tmp_path / f"{name}.toml", *options)

    assert train("mine")[0] == 0
    first = (head := out / "raw-2023.safetensors").read_bytes()
    status, _, error = train("other")
    assert status == 1 and "another run" in error
    assert train("mine")[0] == 0 and head.read_bytes() == first and not (out / "earlier").exists()

    write_tones(takes / "take0.wav", 20, [("high", 0, 20)])
    assert train("mine")[0] == 0 and head.read_bytes() != first
    assert (out / "earlier/1" / head.name).read_bytes() == first
    assert Manifest.load(out / "earlier/1").heads == [head.name]


def test_empty_tracks_are_negatives_and_calibration_data_is_kept_back(tmp_path):
    takes = label_tracks(tmp_path / "takes", 8)
    for seed in range(4):
        write_tones(takes / f"night{seed}.wav", 20, seed=50 + seed)
        (takes / f"night{seed}.txt").touch()
    corpora = Corpora(load_recipe("finetune"), takes, tmp_path / "work", ToneEncoder)
    training, tuning = corpora.for_training(["mine"]), corpora.for_tuning(["mine"])
    assert sorted(vid[:-1] for vid in {e.label.vid for e in tuning}) == ["night", "take", "take"]
    assert not {e.label.vid for e in tuning} & {e.label.vid for e in training}

    sampler = Sampler(training, HeadConfig(), Stage(data={"mine": 1}, epochs=1))
    nights = [example for example in sampler.examples if "night" in example.label.vid]
    assert len(nights) == 3 * 3  # each query in each recording
    assert len(sampler.window(nights[0], np.random.default_rng(0))[1]) == 0


def test_of_one_long_recording_the_last_labels_are_kept_back(tmp_path):
    events = [("low", start, start + 2) for start in range(3, 80, 10)]
    write_tones(tmp_path / "a.wav", 85, events)
    (tmp_path / "a.txt").write_text("".join(f"{a}\t{b}\tlow tone\n" for _, a, b in events))
    labels, cache = read_labels(tmp_path), FeatureCache(tmp_path / "cache")
    (training,), (kept,) = keep_back(encode_corpus(labels, tmp_path, ToneEncoder(), cache, False))
    assert (len(training.windows), training.recording.duration) == (6, 59)
    np.testing.assert_allclose(kept.windows, [[4, 6], [14, 16]])
    relevance = kept.reading.evidence.relevance
    assert relevance[42:58].min() > 0.5 > relevance[70:130].max()


def test_fine_tuning_on_too_few_labels_gives_no_figures(amr, tmp_path):
    (recipe := tmp_path / "quick.toml").write_text('extends = "finetune"\nstages.learn.epochs = 1')
    options = "--data", label_tracks(tmp_path / "takes", 1), "--out", tmp_path / "out"
    status, _, notices = amr("train", recipe, *options, "--encoder", "tones")
    assert status == 0 and "not calibrated" in notices and "false matches" not in notices


def test_the_tiny_recipe_runs_every_step(amr, tmp_path):
    rows = []
    for number in range(36):
        pitch, label = [("low", "dog"), ("middle", "siren"), ("high", "cat")][number % 3]
        write_tones(tmp_path / f"{number}.wav", 3, [(pitch, 0, 2 + number / 40)], seed=number)
        rows.append(
            {"path": f"{number}.wav", "labels": [label], "split": "val" if number > 8 else "train"}
        )
    (tmp_path / "clips.jsonl").write_text("\n".join(map(json.dumps, rows)))
    command = "train", "tiny", "--data", tmp_path, "--out", tmp_path / "out"
    status, _, notices = amr(*command)
    assert status == 0, notices

    manifest = Manifest.load(tmp_path / "out")
    assert manifest.encoder is None and manifest.rescorer and len(manifest.heads) <= 1
    stages = {path.parent.name.split("-")[0] for path in tmp_path.glob("out/work/*/log.jsonl")}
    assert stages == {
        "adapter",
        "backbone",
        "rescorer",
        "moments",
        "concatenation",
        "fine",
        "student",
    }
    retriever = Retriever(ensemble=tmp_path / "out")  # it carries the adapter that it trained
    assert retriever.encoder.identity == f"builtin-{file_digest(tmp_path / 'out' / ADAPTER)[:16]}"
    path = write_tones(tmp_path / "new.wav", 20, [("low", 3, 6), ("middle", 12, 15)])
    relevance = retriever.search(retriever.encode(path), "a siren wails").relevance
    assert relevance[120:150].mean() > 2 * relevance[30:60].mean()

    weights = (tmp_path / "out/rescorer.safetensors").read_bytes()
    assert "Training" not in amr(*command)[2]  # every step is kept
    assert (tmp_path / "out/rescorer.safetensors").read_bytes() == weights
