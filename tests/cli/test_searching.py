"""The commands search, count and predict, on tones."""

import csv
import io
import json
import shlex
from pathlib import Path

import numpy as np
import pytest
import soundfile
from tones import curve_ensemble, tones, write_tones

from amr_core import read_labels
from amr_core.formats.labels import empty_tracks

DAWN, NIGHT = "day/site/S4_20190522_060000.wav", "day/S4_20190522_010000.wav"


@pytest.fixture
def run(amr, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("AMR_CACHE_DIR", str(tmp_path / ".cache"))
    write_tones(Path(DAWN), 12, [("low", 1, 3), ("low", 5, 6), ("high", 8, 10)])
    write_tones(Path(NIGHT), 6)
    Path("day/broken.wav").write_text("not sound " * 99)
    curve_ensemble().save(Path("curves"))
    return lambda command: amr(*shlex.split(command), "--encoder", "tones", "--ensemble", "curves")


def windows(answer):
    return sorted((round(each["start"]), round(each["end"])) for each in answer["moments"])


def test_several_queries_get_an_answer_each_that_says_what_was_searched(run):
    status, out, notices = run("search -q low -q high day --format json")
    low, high = json.loads(out)
    assert (status, windows(low), windows(high)) == (0, [(1, 3), (5, 6)], [(8, 10)])
    assert (high["searched"]["files"], high["searched"]["hours"]) == (2, 0.005)
    assert [each["file"] for each in high["passed_over"]] == ["day/broken.wav"]
    assert high["moments"][0]["clock_time"].startswith("2019-05-22T06:00:0")
    assert "Searched 2 files (18.0 s) and passed over 1." in notices


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--merge 3", [(1, 6)]),
        ("--min-length 1.5 --handles 2", [(0, 5)]),
        ("--merge 3 --top 1 --invert", [(0, 1), (6, 12)]),
    ],
)
def test_the_command_reshapes_moments(run, options, expected):
    assert windows(json.loads(run(f"search low {DAWN} --format json {options}")[1])) == expected


def test_a_guess_is_mentioned_but_neither_exported_nor_counted(run):
    status, out, notices = run(f"search high {DAWN} --threshold 1 --format audacity --clips clips")
    assert (status, out) == (0, "") and not list(Path().glob("clips/*.wav"))
    assert 'best guess for "high"' in notices and "00:00:10.0" in notices
    [row] = json.loads(run(f"count high {DAWN} --threshold 1 --format json")[1])["counts"]
    assert row["moments"] == row["seconds_detected"] == 0


def test_a_weak_guess_is_not_mentioned_beside_matches(run, monkeypatch):
    monkeypatch.setattr("amr_core.cli.request._LEAST_GUESS", 0)
    weak = json.loads(run(f"search high {DAWN} --threshold 0 --format json")[1])["moments"][1]
    assert weak["score"] < 0.25
    assert "best guess" not in run(f"search high {DAWN}")[2]
    assert "best guess" in run(f"search high {DAWN} --threshold {1.5 * weak['score']}")[2]


@pytest.mark.parametrize("name", ["audacity", "vtt", "textgrid", "reaper", "edl"])
def test_a_folder_gets_a_label_track_for_each_recording(run, name):
    status, out, _ = run(f"search high day --format {name}")
    folder = f"high-{name}"
    assert status == 0 and folder in out
    [label] = read_labels(folder)
    assert (label.vid, label.windows.round().tolist()) == (Path(DAWN).stem, [[8, 10]])
    assert label.place.path.parent == Path(folder, "site")
    assert empty_tracks(Path(folder)) == [Path(NIGHT).stem]
    assert json.loads(Path(folder, "searched.json").read_text())["searched"]["files"] == 2


def test_an_export_never_replaces_an_earlier_one(run):
    for command in ("search low day --format audacity --out day", "count low day --out a.csv"):
        assert run(command)[0] == 0
        status, _, error = run(command)
        assert status == 1 and "holds other work" in error
    assert [run("search low day --format vtt")[1].split()[-1] for _ in "12"] == [
        "low-vtt.",
        "low-vtt-2.",
    ]


def test_recordings_of_one_stem_get_a_track_each(run):
    write_tones(Path("twins/a.wav"), 2)
    write_tones(Path("twins/a.flac"), 2)
    assert run("search low twins --format audacity --out tracks")[0] == 0
    assert sorted(path.name for path in Path("tracks").glob("*.txt")) == ["a.flac.txt", "a.wav.txt"]


def test_a_channel_can_be_searched_alone(run):
    channels = [tones(6, [("low", start, start + 1)]) for start in (1, 4)]
    soundfile.write("stereo.wav", np.stack(channels, axis=1), 16000)
    assert run("index stereo.wav --channel 2")[1].startswith("1 encoded")
    answer = json.loads(run("search low stereo.wav --channel 2 --format json")[1])
    assert (windows(answer), answer["searched"]["channel"]) == ([(4, 5)], 2)
    assert (
        run("search low stereo.wav --channel 2 --format raven")[1].splitlines()[1].split("\t")[2]
        == "2"
    )


def test_count_gives_each_query_and_hour_a_row_and_draws_them(run):
    for _ in range(2):
        status, out, _ = run("count -q low -q high day --by hour --format csv --plot chart.html")
    rows = list(csv.DictReader(io.StringIO(out)))
    assert status == 0 and Path("chart.html").read_text().count("grey: not recorded") == 2
    assert [(r["query"], r["hour"][-5:], r["moments"], r["seconds_recorded"]) for r in rows] == [
        ("low", "01:00", "0", "6.0"),
        ("low", "06:00", "2", "12.0"),
        ("high", "01:00", "0", "6.0"),
        ("high", "06:00", "1", "12.0"),
    ]
    assert float(rows[1]["seconds_detected"]) == pytest.approx(3, abs=0.2)
    assert "Passed over day/broken.wav" in run("count low day --by day")[1]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("search low", "Name a query and then the files"),
        ("search -q low -q high day --wording deep", "belong to one query"),
        (f"search low {DAWN} --out x --plot x", "named for two outputs"),
        ("count low day --merge inf", "0 or more seconds"),
    ],
)
def test_a_mistake_gets_one_sentence(run, command, message):
    status, out, error = run(command)
    assert (status, out) == (1, "") and message in error and len(error.splitlines()) == 1


def write_queries(*rows):
    rows = [{"qid": qid, "query": query, "vid": vid} for qid, (query, vid) in enumerate(rows, 1)]
    Path("q.jsonl").write_text("\n".join(map(json.dumps, rows)))


@pytest.mark.parametrize(
    ("last", "options", "message"),
    [
        (("low " * 200, "broken"), "--out p", "q.jsonl, line 2 (qid 2): "),
        (("low", "lost"), "--out p", "line 2 (qid 2): day holds no recording named lost"),
        (("low", "broken"), "--out curve-0.1.jsonl --members .", "named for two outputs"),
        (("low", "broken"), "--out p --members q.jsonl", "is a file"),
    ],
)
def test_predict_checks_all_rows_and_outputs_first(run, monkeypatch, last, options, message):
    monkeypatch.setattr("amr_core.retriever.Retriever.encode", None)
    write_queries(("low", Path(DAWN).stem), last)
    status, _, error = run(f"predict q.jsonl --audio day {options}")
    assert status == 1 and message in error


def test_a_rule_answers_for_every_member(run):
    write_queries(("low", Path(DAWN).stem), ("no low tone", Path(DAWN).stem))
    assert run("predict q.jsonl --audio day --out p.jsonl --members members")[0] == 0
    last = [path.read_text().splitlines()[1] for path in Path("members").iterdir()]
    assert last == Path("p.jsonl").read_text().splitlines()[1:] * 3


def test_predict_keeps_its_answers_when_a_recording_fails(run):
    write_queries(("low", Path(DAWN).stem), ("low", "broken"), ("high", Path(NIGHT).stem))
    status, _, error = run("predict q.jsonl --audio day --out p.jsonl")
    assert (
        status == 1 and "1 of the 3 queries have no answer, the first at q.jsonl, line 2" in error
    )
    assert [json.loads(line)["qid"] for line in Path("p.jsonl").read_text().splitlines()] == [1, 3]


def test_predict_answers_rows_of_examples_and_passes_over_one_that_it_cannot_cut(run, amr):
    row = {"vid": Path(DAWN).stem, "relevant_windows": [[1, 3], [5, 6]]}
    rows = [
        row | {"qid": start, "like": [{"vid": row["vid"], "start": start, "end": start + 2}]}
        for start in (90, 1)
    ]
    Path("q.jsonl").write_text("\n".join(map(json.dumps, rows)))
    status, _, error = run("predict q.jsonl --audio day --out p.jsonl")
    assert status == 1 and "line 1 (qid 90)" in error
    Path("q.jsonl").write_text(json.dumps(rows[1]))
    assert json.loads(amr("evaluate", "p.jsonl", "q.jsonl", "--format", "json")[1])["R1@0.5"] == 100


def test_how_a_query_was_read_is_said_once(run):
    _, out, notices = run("search -q 'low tone, high tone' -q низкий day --format json")
    either, foreign = json.loads(out)
    assert either["interpretation"] == '"low tone" or "high tone"'
    assert notices.count(either["interpretation"]) == 1
    assert not either["notices"] and notices.count(foreign["notices"][0]) == 1
