"""The shipped weights on real sounds, through the API and the command."""

import json
import subprocess
import sys

import numpy as np
import pytest
import soundfile
from tones import write_tones

from amr_core import AmrError, Retriever
from amr_core.audio.decoding import read_audio
from amr_core.core.errors import DownloadError
from amr_core.core.recording import joined
from amr_core.core.spans import iou
from amr_core.encoders import load_encoder
from amr_core.ensemble.manifest import Manifest
from amr_core.formats.predictions import ranked_spans
from amr_core.runtime.files import ASSETS, WEIGHTS

EXAMPLES = json.loads((ASSETS / "examples.json").read_bytes())
KNOWN = [(ASSETS / e["file"], q["query"], q["windows"]) for e in EXAMPLES for q in e["queries"]]
FILE, QUERY, WINDOWS = next(known for known in KNOWN if "dog" in known[1])


def fits(start, end, windows):
    return iou(np.array([[start, end]]), np.array(windows, float)).max() >= 0.5


def saved(path, samples):
    soundfile.write(path, samples, 16000)
    return path


FAULTS = {"sheep bleat": "The built-in encoder finds the sheep, but scores the cow higher."}


def example(file, query, windows):
    marks = [pytest.mark.xfail(reason=FAULTS[query])] if query in FAULTS else []
    return pytest.param(file, query, windows, id=query, marks=marks)


@pytest.mark.parametrize(("file", "query", "windows"), [example(*known) for known in KNOWN])
def test_each_example_is_found_at_its_time(file, query, windows, retriever):
    result = retriever.search(retriever.encode(file), query)
    best = result.moments[0]
    assert fits(best.start, best.end, windows)
    assert {vote.member for vote in best.votes} <= {member.name for member in result.members}


@pytest.mark.parametrize("query", ["a chainsaw revs", "a toilet flushes", "someone snores"])
def test_an_absent_sound_matches_nothing(query, retriever):
    assert retriever.search(retriever.encode(FILE), query).moments == ()


@pytest.mark.parametrize("seconds", [0.01, 0.5, 70])
def test_silence_matches_nothing(seconds, retriever, tmp_path):
    recording = retriever.encode(saved(tmp_path / "a.wav", np.zeros(round(16000 * seconds))))
    for query in ("a dog barks", "wind without rain"):
        result = retriever.search(recording, query, threshold=1e-9)
        assert result.moments == () and len(ranked_spans(result))
    (silence,) = retriever.search(recording, "silence").moments
    assert (silence.start, silence.end) == (0, seconds)


def test_half_a_second_is_searched(retriever, tmp_path):
    first = round(16000 * WINDOWS[0][0])
    clip = read_audio(FILE, 16000)[first : first + 8000]
    recording = retriever.encode(saved(tmp_path / "a.wav", clip))
    bark, bell = (retriever.search(recording, q).candidates[0] for q in (QUERY, "a church bell"))
    assert bark.score > 2 * bell.score and bark.end <= 0.5


def test_every_occurrence_comes_back_once_at_any_gain_and_offset(retriever, tmp_path):
    start, end = WINDOWS[0]
    lead = min(start, 3)
    piece = read_audio(FILE, 16000)[round(16000 * (start - lead)) : round(16000 * (end + 3.37))]
    recording = retriever.encode(saved(tmp_path / "a.wav", np.tile(piece, 14) * 10 ** (-30 / 20)))
    windows = np.arange(14)[:, None] * len(piece) / 16000 + [lead, lead + end - start]
    moments = sorted(retriever.search(recording, QUERY).moments, key=lambda moment: moment.start)
    assert len(moments) == 14
    assert all(fits(m.start, m.end, [w]) for m, w in zip(moments, windows, strict=True))


def test_a_moment_scores_in_an_hour_as_in_a_minute(retriever):
    minute, farm = (retriever.encode(ASSETS / name) for name in (FILE.name, "farm.ogg"))
    filler = [farm.excerpt(0, 60)] * 30
    hour = joined([*filler, minute.excerpt(0, 50), *filler])
    alone, among = (retriever.search(r, "a man speaks").moments for r in (minute, hour))
    assert fits(among[0].start - 1800, among[0].end - 1800, [[alone[0].start, alone[0].end]])
    assert among[0].score == pytest.approx(alone[0].score, abs=0.1)
    wrong = retriever.search(filler[0], "a man speaks").candidates[0].score
    assert all(moment.score < wrong + 0.1 for moment in among[1:])
    assert retriever.search(hour, "a toilet flushes").moments == ()


def test_members_can_be_switched_off_without_searching_again(retriever):
    result = retriever.search(retriever.encode(FILE), QUERY)
    assert retriever.recombine(result).candidates == result.candidates
    heads = [member.name for member in result.members if member.kind != "curve"]
    best = retriever.recombine(result, without=heads).candidates[0]
    assert fits(best.start, best.end, WINDOWS) and not {v.member for v in best.votes} & set(heads)
    assert retriever.recombine(result, [m.name for m in result.members]).candidates == ()


def test_what_ships():
    families = {
        member.family for member in Manifest.load(WEIGHTS / "unpruned.json").members if member.head
    }
    assert families >= {"base", "concatenation", "momentmix", "length-aware"}
    assert sum(path.stat().st_size for path in WEIGHTS.rglob("*")) < 40e6


def test_only_the_default_encoder_is_ever_swapped(monkeypatch, caplog):
    def refuse(*_):
        raise DownloadError("No FLAM here.")

    monkeypatch.setattr("amr_core.encoders.published.common.fetch", refuse)
    assert load_encoder().name == "builtin" and "Using the built-in encoder" in caplog.text
    with pytest.raises(DownloadError):
        load_encoder("flam")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 99, "new": 1}, "newer release"),
        ({"rescorer": "../x"}, "rescorer"),
        ({"members": []}, "members"),
    ],
)
def test_a_faulty_ensemble_is_refused(change, message, tmp_path):
    (tmp_path / "ensemble.json").write_text(json.dumps(Manifest.load().model_dump() | change))
    with pytest.raises(AmrError, match=message):
        Retriever("builtin", ensemble=tmp_path)


def test_the_command_searches_a_cached_file_offline(retriever, monkeypatch):
    expected = retriever.search(retriever.encode(FILE), QUERY).moments[0]
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    arguments = ["search", QUERY, FILE, "--format", "json", "--encoder", "builtin"]
    done = subprocess.run(
        [sys.executable, "-v", "-m", "amr_core", *arguments], capture_output=True, text=True
    )
    answer = json.loads(done.stdout)
    assert (answer["query"], answer["encoder"]) == (QUERY, "builtin")
    assert answer["moments"][0]["start"] == pytest.approx(expected.start, abs=1e-3)
    imported = {
        line.split("'")[1] for line in done.stderr.splitlines() if line.startswith("import '")
    }
    assert "amr_core.retriever" in imported
    assert not {"gradio", "amr_core.training"} & imported


def test_a_cached_file_leaves_the_audio_encoder_unloaded(retriever):
    retriever.encode(FILE)
    fresh = Retriever("builtin")
    assert fresh.search(fresh.encode(FILE), QUERY).moments
    assert "audio_tower" not in vars(fresh.encoder)


def test_no_match_is_an_empty_list_and_success(amr):
    status, out, _ = amr(
        "search", "a chainsaw revs", FILE, "--format", "json", "--encoder", "builtin"
    )
    assert status == 0 and json.loads(out)["moments"] == []


def test_the_command_writes_a_plot_and_clips(amr, tmp_path):
    plot, clips = tmp_path / "plot.html", tmp_path / "clips"
    options = "--top", 1, "--format", "audacity", "--plot", plot, "--clips", clips
    out = amr("search", QUERY, FILE, *options, "--encoder", "builtin")[1]
    start, end = map(float, out.split("\t")[:2])
    assert fits(start, end, WINDOWS) and QUERY in plot.read_text()
    assert [soundfile.info(clip).duration for clip in clips.rglob("*.wav")] == pytest.approx(
        [end - start], abs=0.01
    )


def test_predict_feeds_evaluate_and_prune(amr, retriever, tmp_path):
    rows = [
        {"qid": number, "query": query, "vid": file.stem, "relevant_windows": windows}
        for number, (file, query, windows) in enumerate(KNOWN)
    ]
    labels, out, members = tmp_path / "labels.jsonl", tmp_path / "out.jsonl", tmp_path / "members"
    labels.write_text("\n".join(map(json.dumps, rows)))
    predict = "predict", labels, "--audio", ASSETS, "--encoder", "builtin", "--out"
    assert amr(*predict, out, "--members", members)[0] == 0
    firsts = [retriever.search(retriever.encode(file), q).candidates[0] for file, q, _ in KNOWN]
    found = [fits(m.start, m.end, known[2]) for m, known in zip(firsts, KNOWN, strict=True)]
    figures = json.loads(amr("evaluate", out, labels, "--format", "json")[1])
    assert figures["R1@0.5"] == pytest.approx(100 * np.mean(found))
    assert sum(found) >= len(KNOWN) - len(FAULTS)
    pruned = tmp_path / "pruned"
    assert amr("prune", members, labels, "--ensemble", WEIGHTS, "--out", pruned)[0] == 0
    kept = Retriever("builtin", ensemble=pruned).ensemble.manifest.members
    assert len(kept) < len(Manifest.load().members)

    assert amr(*predict, out, "--submission")[0] == 0
    assert len(json.loads(out.read_text().splitlines()[0])["pred_relevant_windows"][0]) == 2
    assert amr(*predict, labels)[0] == 1 and len(labels.read_text().splitlines()) == len(rows)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["a dog", "missing.wav"], "does not exist"),
        (["a dog", "empty.wav"], "is empty"),
        (["a dog", "text.wav"], "not an audio or video file"),
        (["a dog", "bare"], "no recordings"),
        (["  ", "good.wav"], "Describe a sound"),
        (["a dog", "good.wav", "--format", "midi"], "no format"),
        (["a dog", "good.wav", "--encoder", "nope"], "no encoder"),
        (["a dog", "good.wav", "--device", "abacus"], "not available"),
        (["a dog", "good.wav", "--plot", "good.wav"], "is an input"),
        (
            ["a dog", "good.wav", "--encoder", "builtin", "--checkpoint", "text.wav"],
            "cannot be read",
        ),
    ],
)
def test_bad_input_gets_one_sentence(arguments, message, amr, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_tones(tmp_path / "good.wav", 1)
    (tmp_path / "empty.wav").touch()
    (tmp_path / "bare").mkdir()
    (tmp_path / "text.wav").write_text("some notes\n" * 50)
    status, out, error = amr("search", *arguments)
    assert (status, out) == (1, "") and message in error and len(error.splitlines()) == 1
