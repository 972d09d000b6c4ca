import json

import numpy as np
import pytest

from amr_core.core.errors import AmrError
from amr_core.formats.captions import read_captions
from amr_core.formats.labels import ExampleSpan, read_labels, read_queries
from amr_core.formats.predictions import Prediction, read_predictions, read_spans, write_predictions
from amr_core.formats.rows import read_rows

TABLE = "file,start,end,label\na.wav,1.5,2.25,café bell\nb.wav,62.5,70,dog\na.wav,4,5,café bell\n"
EXPECTED = [("a_1", "café bell", "a", [[1.5, 2.25], [4, 5]]), ("b_1", "dog", "b", [[62.5, 70]])]
HEADER = "file,start,end,label\n"
ROW = {"qid": 7, "query": "dog", "vid": "a_0.0_60.0", "duration": 60, "relevant_windows": [[1, 2]]}


@pytest.fixture
def save(tmp_path):
    def save(content, name="labels.csv"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


def lines(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def plain(found):
    return [(label.qid, label.query, label.vid, label.windows.tolist()) for label in found]


SAVED_AS = {
    "clean": TABLE,
    "byte order mark": TABLE.encode("utf-8-sig"),
    "Excel's Unicode text": TABLE.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "old Mac": TABLE.replace("\n", "\r"),
    "decimal commas": TABLE.replace(",", ";").replace(".5", ",5").replace(".25", ",25"),
    "separator hint": "sep=;\n" + TABLE.replace(",", ";"),
    "blank rows and columns": "\n" + TABLE.replace("\n", ",\n,,,\n \n"),
    "spaces": TABLE.replace(",", " , ").replace("é b", "é\u00a0b", 1),
    "split accent": TABLE.replace("é", "e\u0301", 1),
    "synonyms": TABLE.replace(HEADER, "File Name,Begin Time (s),Offset,Event_Label\n"),
    "clock times": TABLE.replace("62.5,70", "1:02.5,0:01:10"),
    "a title": 'Birds; "spring, 2024,,,\n,,,\n' + TABLE,
    "export details": "# Exported: 2024-01-27\nFile,notes.xlsx\n" + TABLE.replace(",", ";"),
    "two header rows": "Details,Values,,\n" + TABLE,
    "units": TABLE.replace(HEADER, HEADER + ",(s),-,\n"),
    "totals": TABLE + "Total,68,77.25,\n",
    "joined tables": TABLE.replace("b.wav", HEADER + "b.wav"),
    "a code fence": f"```csv\n{TABLE}```\n",
    "full-width digits": TABLE.replace("1.5", "\uff11\uff0e\uff15"),
    "an unknown name for the file": TABLE.replace("file", "clip"),
    "durations": "file,start,duration,label\na,1.5,.75,café bell\nb,62.5,7.5,dog\na,4,1,café bell",
    "no header": TABLE.removeprefix(HEADER),
    "Windows paths": TABLE.replace("a.wav", "C:\\field\\a.WAV").replace("b.wav", "b"),
}


@pytest.mark.parametrize("way", SAVED_AS)
def test_a_table_reads_the_same_however_it_was_saved(save, way):
    assert plain(read_labels(save(SAVED_AS[way]))) == EXPECTED


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "holds no usable labels"),
        (TABLE.encode("cp1252"), "line 2: .*save the file as UTF-8"),
        ("c.wav,1,2,cat\n" + TABLE, "line 1: move this row below the header"),
        (HEADER + ",ms,ms,\na,1,2,dog", "line 2: 'ms' is not a plain number"),
        (HEADER + "a,1,2,", "line 2: 'label' is empty"),
        (HEADER + ",1,2,dog", "line 2: the recording's name is empty"),
        ("Datei;Anfang;Ende;Was\na;1;2;dog", "found no 'query' or 'label'"),
        ("Some notes", "line 1: a label is a start, an end and a text"),
        (lines(ROW | {"like": ["a"]}), "line 1: 'like' must be a list of objects"),
        (lines(ROW | {"like": [{"vid": "a", "start": 2, "end": 1}]}), "from 2 to 1 s"),
        (HEADER + "a,1,5,2,5,dog", "line 2: 6 cells"),
        (HEADER + 'a,1,2,"dog\nb,1,2,cat\n', "line 2: check the row's quotes"),
        (HEADER + 'a,1,2,"two\nlines"\na,n/a,2,dog', "line 4: 'n/a' is not a plain number"),
        (HEADER + "a,nan,2,dog", "line 2: 'nan' is not"),
        (HEADER + "a,,2,dog", "line 2: 'start' is empty"),
        (HEADER + 'a,999,"1,004",dog', "line 2: '1,004' could be a decimal or thousands"),
        (HEADER + 'a,"999,5",1.004,dog', "line 2: times mix points"),
        (HEADER + "x/a.wav,1,2,dog\ny/a.wav,1,2,dog", "line 3: two recordings are named 'a'"),
        ("file,start (ms),end (ms),label\na,1,2,dog", "found no 'start'"),
        ("file,start,start,label\na,1,2,dog", "line 1: two columns are named 'start'"),
        (lines(ROW) + '{"qid": 8,\n', "line 2: the row is not valid JSON"),
        (lines(ROW, [1]), "line 2: each row must be a JSON object"),
        (lines(ROW, ROW | {"qid": "7"}), "line 2: qid '7' was already used on line 1"),
        (lines(ROW | {"query": " "}), "line 1: 'query' is empty"),
        (lines(ROW | {"relevant_windows": [1, 2]}), "line 1: windows must be a list of"),
        (lines({"qid": 1, "query": "dog", "vid": "a"}), "found no 'relevant_windows'"),
    ],
)
def test_a_bad_file_is_refused_with_its_line_and_cause(save, content, message):
    with pytest.raises(AmrError, match=message):
        read_labels(save(content))


@pytest.mark.parametrize("dump", [lambda rows: lines(*rows), lambda r: json.dumps(r, indent=1)])
def test_json_rows_keep_their_qid_and_vid(save, dump):
    found = read_labels(save(dump([ROW, ROW | {"qid": "08", "relevant_windows": []}]), "a.json"))
    assert plain(found) == [(7, "dog", "a_0.0_60.0", [[1, 2]]), ("08", "dog", "a_0.0_60.0", [])]
    assert (found[0].duration, found[1].windows.shape) == (60, (0, 2))


def test_castellas_nested_json(save):
    moments = [
        {"local_caption": "A bell", "timestamps": [[4, 9], [12, 15]]},
        {"local_caption": "A dog", "timestamps": [[1, 2]]},
    ]
    path = save(json.dumps([{"yid": "-x", "duration": 20, "moments": moments}]), "val.json")
    assert plain(read_labels(path)) == [
        ("-x_1", "A bell", "-x", [[4, 9], [12, 15]]),
        ("-x_2", "A dog", "-x", [[1, 2]]),
    ]


def test_bad_windows_are_named_with_what_was_done(save, caplog):
    first = ROW | {"relevant_windows": [[60, 4800], [50, 99], [-1, 3], [59, 61]]}
    path = save(lines(first, ROW | {"qid": 8, "relevant_windows": [[5, 5]]}), "a.jsonl")
    [label] = read_labels(path)
    assert label.windows.tolist() == [[50, 60], [0, 3], [59, 61]]
    assert [message.removeprefix(f"{path}, ") for message in caplog.messages] == [
        "line 1: the window 60-4800 s of 7 leaves the recording; dropped it.",
        "line 1: the window 50-99 s of 7 leaves the recording; cut it to 50-60 s.",
        "line 1: the window -1-3 s of 7 leaves the recording; cut it to 0-3 s.",
        "line 2: the window 5-5 s of 8 does not end after it starts; dropped it.",
        "line 2: dropped the query 'dog', which has no window left.",
    ]


def test_queries_need_no_windows(save):
    expected = [("a_1", "dog", "a", [])]
    assert plain(read_queries(save("file,query\na.mp3,dog"))) == expected
    assert plain(read_queries(save(lines({"qid": "a_1", "query": "dog", "vid": "a"})))) == expected
    assert plain(read_labels(save(HEADER + "a.mp3,,,dog"))) == expected


def test_a_folder_of_audacity_tracks(save, tmp_path, caplog):
    track = "1,5\t2,25\tcafé bell\r\n\\\t100\t900\r\n3\t3,5\t\r\n4\t5\tcafé bell (0.91)\r\n"
    single = save(track, "a.txt")
    save("62.5\t70\tdog\n9\t9\tdog\n", "day 2/b.txt")
    for name in ("a.wav", "day 2/b.flac", "README.txt", "._a.txt", "._a.wav"):
        save("not labels", name)
    assert plain(read_labels(tmp_path)) == EXPECTED
    for notice in (
        "README.txt: passed over",
        "a.txt, line 3: dropped",
        "b.txt, line 2: the window",
    ):
        assert notice in caplog.text
    assert plain(read_labels(single)) == EXPECTED[:1]

    save("1\t2\tcat\n", "day 2/a.txt")
    save("", "day 2/a.wav")
    with pytest.raises(AmrError, match="have the same name"):
        read_labels(tmp_path)


def test_tracks_that_went_through_an_editor(save):
    for track in ('"1"\t"2"\t"a dog"', "1 2 a dog", "1\t2\t\x1b[32ma dog\x1b[0m\x00"):
        assert plain(read_labels(save(track, "a.txt"))) == [("a_1", "a dog", "a", [[1, 2]])]
    assert read_labels(save("1 003.5\t1 004\tdog", "a.txt"))[0].windows.tolist() == [[1003.5, 1004]]
    with pytest.raises(AmrError, match="line 2: 'x' is not a plain number"):
        read_labels(save("1\t2\tdog\nx\t4\tdog", "a.txt"))


def test_a_row_may_have_examples_in_place_of_words_or_beside_them(save):
    like = [{"vid": "b", "start": 1, "end": 2.5, "low": 3000, "high": 8000}]
    rows = {"qid": 1, "vid": "a", "like": like}, ROW | {"like": like, "unlike": like}
    alone, beside = read_queries(save(lines(*rows), "a.jsonl"))
    assert (alone.query, alone.like) == ("", (ExampleSpan("b", 1, 2.5, (3000, 8000)),))
    assert (beside.query, beside.like, beside.unlike) == ("dog", alone.like, alone.like)


def test_rows_come_with_their_line(save):
    assert list(read_rows(save("Path;Kind\n\na.wav;\n"))) == [(3, {"path": "a.wav", "kind": ""})]
    assert list(read_rows(save('[\n{"a":\n[1]},\n{}]'))) == [(2, {"a": [1]}), (4, {})]


def test_caption_tables(save):
    clotho = save('file_name,caption_1,caption_2\nrain 1.wav,"Rain, far off.",It pours.\n')
    assert read_captions(clotho) == {"rain 1.wav": ["Rain, far off.", "It pours."]}
    audiocaps = save("audiocap_id,youtube_id,start_time,caption\n1,-x,30,A dog\n2,-x,30,Barks\n")
    assert read_captions(audiocaps) == {"-x.wav": ["A dog", "Barks"]}


def test_predictions_survive_writing_in_both_shapes(tmp_path):
    path = tmp_path / "out.jsonl"
    spans = np.array([[606.7, 610, 0.9], [1, 2, 1e-7]], dtype=np.float32)
    written = [Prediction(7, "犬", "a", spans), Prediction("q", "cat", "a", np.empty((0, 3)))]
    write_predictions(path, written)
    first, second = read_predictions(path)
    assert (first.qid, first.query, second.qid, second.spans.shape) == (7, "犬", "q", (0, 3))
    assert first.spans.tolist() == [[606.7, 610, 0.9], [1, 2, 1e-7]]

    write_predictions(path, written, scores=False)
    assert '"pred_relevant_windows": [[606.7, 610.0], [1.0, 2.0]]' in path.read_text()
    assert read_spans(path, ["7"])[0][:, 2].tolist() == [1, 0.5]
    with pytest.raises(AmrError, match="no prediction for 1 of the 2 queries, such as 'other'"):
        read_spans(path, [7, "other"])
