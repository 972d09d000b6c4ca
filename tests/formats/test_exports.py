import csv
import html
import io
import json
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import crowsetta
import numpy as np
import pytest
import webvtt
from hypothesis import given, settings
from hypothesis import strategies as st
from praatio import textgrid

from amr_core.core.errors import AmrError
from amr_core.core.recording import Recording
from amr_core.core.results import Moment, Result
from amr_core.formats.exports import FORMATS
from amr_core.formats.labels import read_labels
from amr_core.formats.survey import Skipped, Survey

AWKWARD = '=1+1\t"a"\n\n--> <b>&\x1b[31m\u202e鳥\udce9'
CLEANED = '=1+1 "a"  --> <b>& [31m 鳥'
SPANS = [(606.7000000000694, 610, 0.9), (59.9996, 3605, 0.8), (0, 1.5, 0.7), (7, 8, 0.1)]
IN_TIME_ORDER = [(0, 1.5, 0.7), (60, 3605, 0.8), (606.7, 610, 0.9)]


def result(spans=SPANS, query="dog", file="a.wav", duration=4000.0):
    none = np.empty(0)
    recording = Recording(Path("/uploads") / file, "x", duration, 44100, 1, none, none, none)
    moments = tuple(Moment(file, *span) for span in spans)
    return Result(query, "builtin", recording, moments, 0.5, (), none)


@pytest.fixture(scope="module")
def export(tmp_path_factory):
    folder = tmp_path_factory.mktemp("exports")

    def export(name, *results):
        path = folder / f"a{FORMATS[name].suffix}"
        path.write_text(FORMATS[name](results), encoding="utf-8")
        return path

    return export


def test_json_ranks_across_files():
    other = result([(1, 2, np.float32(0.85))], file="b.wav")
    answer = json.loads(FORMATS["json"]([result(), other]))
    assert answer["searched"] == {"files": 2, "hours": 2.222222, "track": None, "channel": None}
    assert (answer["query"], answer["encoder"]) == ("dog", "builtin")
    assert [tuple(moment.values())[:4] for moment in answer["moments"]] == [
        ("a.wav", 606.7, 610, 0.9),
        ("b.wav", 1, 2, 0.85),
        ("a.wav", 60, 3605, 0.8),
        ("a.wav", 0, 1.5, 0.7),
    ]


def test_json_lists_several_queries_and_keeps_their_text():
    answers = json.loads(FORMATS["json"]([result(), result([], AWKWARD)]))
    assert [(one["query"], len(one["moments"])) for one in answers] == [("dog", 3), (AWKWARD, 0)]


def test_no_match_is_an_answer(export):
    results = [replace(result(), threshold=1)]
    text = {name: write(results) for name, write in FORMATS.items()}
    assert json.loads(text["json"]).items() >= {"query": "dog", "moments": []}.items()
    assert "Nothing matches." in text["table"]
    assert text["audacity"] == "" and not webvtt.from_string(text["vtt"]).captions
    assert [text[name].count("\n") for name in ("csv", "raven", "reaper")] == [1, 1, 1]
    assert "|M:" not in text["edl"] and "<marker" not in text["fcpxml"]
    [tier] = textgrid.openTextgrid(export("textgrid", *results), False).tiers
    assert not tier.entries


def test_table_shows_hours_and_minutes():
    rows = FORMATS["table"]([result()]).splitlines()
    assert rows[3].split() == ["00:01:00.000", "01:00:05.000", "0.80", "0/0", "a.wav"]


def test_csv_cells_are_not_formulas():
    rows = list(csv.DictReader(io.StringIO(FORMATS["csv"]([result(query=AWKWARD, file="@a.wav")]))))
    assert [row["start"] for row in rows] == ["606.7", "60.0", "0.0"]
    assert {(row["query"], row["file"]) for row in rows} == {(f"'{CLEANED}", "'@a.wav")}


def test_audacity_labels_open_in_crowsetta(export):
    read = crowsetta.formats.seq.AudSeq.from_file(export("audacity", result(query=AWKWARD)))
    assert list(zip(read.start_times, read.end_times, read.labels, strict=True)) == [
        (start, end, f"{CLEANED} ({score:.2f})") for start, end, score in IN_TIME_ORDER
    ]


def test_raven_times_run_on_across_files(export):
    path = export(
        "raven",
        result([(1, 2, 0.6)], '"dog', "a.wav", 10.5),
        result([], '"dog', "b.wav", 7.25),
        result([(0, 3, 0.9)], '"dog', "=c.wav", 4),
    )
    table = crowsetta.formats.bbox.Raven.from_file(path, annot_col="Query")
    assert [(box.onset, box.offset, box.high_freq, box.label) for box in table.to_bbox()] == [
        (1, 2, 22050, "'\"dog"),
        (17.75, 20.75, 22050, "'\"dog"),
    ]
    assert table.df["File Offset (s)"].tolist() == [1, 0]
    assert table.df["Begin Path"].tolist() == ["a.wav", "'=c.wav"]


def test_vtt_opens_in_webvtt(export):
    cues = webvtt.read(export("vtt", result(query=AWKWARD)))
    assert [(cue.start, cue.end) for cue in cues] == [
        ("00:00:00.000", "00:00:01.500"),
        ("00:01:00.000", "01:00:05.000"),
        ("00:10:06.700", "00:10:10.000"),
    ]
    assert html.unescape(cues[0].text) == f"{CLEANED} (0.70)"


def test_textgrid_spills_overlaps_into_further_tiers(export):
    path = export("textgrid", result(), result(SPANS[:1], "dog 2"), result(SPANS[:1], AWKWARD))
    grid = textgrid.openTextgrid(path, includeEmptyIntervals=False)
    assert grid.maxTimestamp == 4000
    assert {tier.name: [tuple(entry) for entry in tier.entries] for tier in grid.tiers} == {
        "dog": [(0, 1.5, "dog (0.70)"), (60, 3605, "dog (0.80)")],
        "dog 2": [(606.7, 610, "dog (0.90)")],
        "dog 2 2": [(606.7, 610, "dog 2 (0.90)")],
        CLEANED: [(606.7, 610, f"{CLEANED} (0.90)")],
    }


@pytest.mark.parametrize("name", ["audacity", "vtt", "textgrid", "reaper", "edl"])
def test_formats_for_one_recording_refuse_several(name):
    with pytest.raises(AmrError, match="holds one recording, not 2"):
        FORMATS[name]([result(), result(file="b.wav")])


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize("query", ["-dog", '"a" dog, <b> & 鳥; start, end', "7"])
def test_every_export_reads_back_as_labels(name, query, export):
    labels = read_labels(export(name, result(query=query), result([(1, 2, 0.6)], "cat")))
    found = {(label.query, label.vid): sorted(label.windows.tolist()) for label in labels}
    assert found.keys() == {(query, "a"), ("cat", "a")}
    frame = 1 / 24 if FORMATS[name].counts_frames else 0
    np.testing.assert_allclose(found[query, "a"], np.array(IN_TIME_ORDER)[:, :2], atol=frame)


@pytest.mark.parametrize("name", [name for name in FORMATS if FORMATS[name].several_files])
def test_several_files_read_back_with_their_own_times(name, export):
    files = "x/a 1.wav", "x/b_20190522_060000.wav"
    labels = read_labels(export(name, *(result([(1, 2, 0.6)], file=file) for file in files)))
    assert [(label.vid, label.windows.tolist()) for label in labels] == [
        ("a 1", [[1, 2]]),
        ("b_20190522_060000", [[1, 2]]),
    ]


@pytest.mark.parametrize("name", ["table", "json", "csv", "raven"])
def test_every_table_gives_the_time_of_day_and_guesses_no_zone(name):
    naive, zoned = (
        FORMATS[name]([result([(61.5, 62, 0.9)], file=file), result()]).replace("T", " ")
        for file in ("S4A03895_20190522_235930.wav", "20190522T235930Z.wav")
    )
    assert "2019-05-23 00:00:31.500" in naive and "+00:00" not in naive
    assert "2019-05-23 00:00:31.500+00:00" in zoned


def test_exports_state_what_was_searched_and_passed_over():
    survey = Survey(Survey.of([result(duration=5400)]), [Skipped("b.wav", "b.wav is empty.")])
    text = {name: write(survey.best(2).edited(merge=1)) for name, write in FORMATS.items()}
    for name in ("table", "vtt", "fcpxml"):
        assert "Searched 1 file (1.50 hours) and passed over 1." in text[name]
    assert "Passed over b.wav: b.wav is empty." in text["table"]
    assert json.loads(text["json"])["passed_over"] == [
        {"file": "b.wav", "reason": "b.wav is empty."}
    ]
    assert text["csv"].endswith(",1,1.5,1\n") and text["raven"].endswith("\t1\t1.5\t1\n")


def test_what_a_moment_sounds_like_is_shown_where_it_was_asked_for(export):
    found = result([(1, 2, 0.9)], file="a_20190522_060000.wav")
    named = replace(found, candidates=(replace(found.moments[0], sounds_like="a cow moos"),))
    for name in ("table", "json", "csv"):
        assert "a cow moos" in FORMATS[name]([named]) and "like" not in FORMATS[name]([found])
        assert read_labels(export(name, named))[0].vid == "a_20190522_060000"


def test_reaper_gets_regions():
    assert FORMATS["reaper"]([result(SPANS[:1], "dog, far")]).splitlines() == [
        "#,Name,Start,End,Length",
        'R1,"dog, far (0.90)",00:10:06.700,00:10:10.000,00:00:03.300',
    ]


@settings(derandomize=True, deadline=None, max_examples=40)
@given(
    st.lists(st.tuples(st.floats(0, 3999), st.floats(0, 50), st.floats(0.5, 1)), max_size=6),
    st.text(st.sampled_from(AWKWARD + "\r\x00\x85\u2028,;") | st.characters(), max_size=12),
)
def test_any_moments_and_any_text_keep_every_format_whole(export, drawn, text):
    found = result([(start, start + size, score) for start, size, score in drawn], text, text)
    for name, header in {"table": 4, "csv": 1, "audacity": 0, "raven": 1, "reaper": 1}.items():
        written = FORMATS[name]([found])
        assert len(written.splitlines()) == header + len(drawn)
        assert "\x1b" not in written and "/uploads" not in written
    assert {row.count("\t") for row in FORMATS["raven"]([found]).splitlines()} == {14}
    assert len(FORMATS["edl"]([found]).splitlines()) == 3 + 3 * len(drawn)
    document = FORMATS["fcpxml"]([found])
    assert len(ElementTree.fromstring(document).findall(".//marker")) == len(drawn)
    assert "/uploads" not in document

    times = sorted((m["start"], m["end"]) for m in json.loads(FORMATS["json"]([found]))["moments"])
    assert [start for start, _ in times] == sorted(round(start, 3) for start, _, _ in drawn)
    assert all(start < end for start, end in times)
    assert len(webvtt.read(export("vtt", found))) == len(drawn)
    grid = textgrid.openTextgrid(export("textgrid", found), False, reportingMode="error")
    assert sorted(entry[:2] for tier in grid.tiers for entry in tier.entries) == times
