"""--like, --unlike, --sound, --ask and --explain; amr teach, amr describe and rows with `like`."""

import csv
import json
import re
import shlex

import numpy as np
import pytest
from tones import curve_ensemble, write_tones

HIGH, LOW = [(3, 5), (14, 16)], [(8, 10)]


@pytest.fixture
def run(amr, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    curve_ensemble().save(tmp_path / "ensemble" / "ensemble.json")
    write_tones(tmp_path / "all.wav", 20, [("high", 3, 5), ("low", 8, 10), ("high", 14, 16)])
    write_tones(tmp_path / "audio" / "a@b.wav", 12, [("high", 2, 4), ("low", 7, 9)], seed=1)
    write_tones(tmp_path / "audio" / "night.wav", 12, [("middle", 5, 7)], seed=2)
    (tmp_path / "sounds.txt").write_text("=a low tone\na high tone\n")
    return lambda line: amr(*shlex.split(line), "--encoder", "tones", "--ensemble", "ensemble")


def assert_found(outcome, windows):
    status, out, err = outcome
    assert status == 0, err
    found = sorted((moment["start"], moment["end"]) for moment in json.loads(out)["moments"])
    np.testing.assert_allclose(found, windows, atol=0.3)


@pytest.mark.parametrize(
    "options, windows",
    [
        ("--like audio/a@b.wav@2-4", HIGH),
        ("--like audio/a@b.wav@0:07-0:09@100-600 --unlike audio/a@b.wav@2-4", LOW),
        ("'a low or a high tone' --unlike audio/a@b.wav@7-9", HIGH),
        ("-q 'a low tone' --like audio/a@b.wav@7-9", LOW),
    ],
)
def test_search_by_example(run, options, windows):
    assert_found(run(f"search {options} all.wav --format json"), windows)


@pytest.mark.parametrize(
    "line, message",
    [
        ("search --like missing.wav all.wav", "There is no file missing.wav"),
        ("search --like all.wav@5-3 all.wav", "cannot last from 5 to 3"),
        ("search --like all.wav@50-53 all.wav", "lasts 20.0 s"),
        ("search --like sounds.txt all.wav", "sounds.txt"),
        ("search --sound all.wav all.wav", "not a taught sound"),
        ("search --like audio/night.wav all.wav --out audio/night.wav", "is an input"),
        ("describe all.wav --out sounds.txt", "holds other work"),
        ("describe ensemble", "no recordings"),
    ],
)
def test_bad_input_gets_a_sentence(run, line, message):
    status, _, err = run(line)
    assert status == 1 and message in err


def test_the_moments_to_judge_can_be_pasted_back(run):
    _, _, err = run("search 'a low or a high tone' all.wav --ask 3")
    offered = re.findall(r"^ +(all\.wav@(\d+)\S*)", err, re.MULTILINE)
    verdicts = [f"--{'unlike' if start in '78' else 'like'} {text}" for text, start in offered]
    assert len(verdicts) == 3
    assert_found(
        run(f"search -q 'a low or a high tone' {' '.join(verdicts)} all.wav --format json"), HIGH
    )


def test_teach_then_search(run, tmp_path):
    (tmp_path / "audio" / "a@b.txt").write_text("2\t4\tBeep\n\\\t2000\t4000\n7\t9\thum\n")
    (tmp_path / "audio" / "night.txt").write_text("")
    teach = "teach audio --audio audio --out"
    assert '"Beep", "hum"' in run(f"{teach} beep.sound")[2]
    assert "holds other work" in run(f"{teach} sounds.txt --label beep")[2]
    for _ in range(2):  # the second replaces the first
        status, _, err = run(f"{teach} beep.sound --label beep")
        assert status == 0 and "Labels used: 1 of 1." in err and "marked as empty: 1." in err
    outcome = run("search --sound beep.sound all.wav --format json")
    assert_found(outcome, HIGH)
    assert json.loads(outcome[1])["query"] == "Beep"
    assert "Two queries are named" in run("search -q Beep --sound beep.sound all.wav")[2]


def test_teach_keeps_false_matches_of_empty_files_as_unlike(run, tmp_path):
    write_tones(tmp_path / "audio" / "night.wav", 12, [("high", 5, 7), ("middle", 5, 7)], seed=2)
    (tmp_path / "labels.csv").write_text(
        "file,start,end,label\na@b.wav,2,4,beep\nnight.wav,,,beep\n"
    )
    _, _, err = run("teach labels.csv --audio audio --out beep.sound")
    assert re.search("what it is not: [1-9]", err) and "left in the empty files: 0." in err
    assert_found(run("search --sound beep.sound all.wav --format json"), HIGH)


def test_predict_takes_rows_with_examples(run, tmp_path):
    row = {"qid": 1, "vid": "all", "like": [{"vid": "a@b", "start": 7, "end": 9}]}
    (tmp_path / "rows.jsonl").write_text(json.dumps(row))
    assert run("predict rows.jsonl --audio . --out found.jsonl")[0] == 0
    found = json.loads((tmp_path / "found.jsonl").read_text())["pred_relevant_windows"]
    np.testing.assert_allclose(found[0][:2], LOW[0], atol=0.3)


def test_describe_and_explain(run):
    describe = "describe all.wav audio --vocabulary sounds.txt"
    table = run(describe)[1]
    assert re.search(
        r"a high tone +13\.6% +6\.0 +3  00:00:03\.000 to 00:00:05\.000  all\.wav", table
    )
    assert "Searched 3 files" in table
    rows = list(csv.DictReader(run(f"{describe} --format csv")[1].splitlines()))
    assert [row["sound"] for row in rows] == ["a high tone"] * 3 + ["'=a low tone"] * 2
    sounds = json.loads(run(f"{describe} --format json")[1])["sounds"]
    assert [len(sound["moments"]) for sound in sounds] == [3, 2]

    _, out, _ = run("search --like all.wav@3-5 all.wav --vocabulary sounds.txt --format json")
    assert {moment["sounds_like"] for moment in json.loads(out)["moments"]} == {"a high tone"}
