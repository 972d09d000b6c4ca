"""Labels as other programs save them. Each holds the same two barks in the recording yard."""

import numpy as np
import pytest
from praatio import textgrid

from amr_core import AmrError, read_labels
from amr_core.formats.labels import empty_tracks

BARKS = [[12, 15], [44, 46.5]]
RAVEN = "Selection|View|Channel|Begin Time (s)|End Time (s)|Low Freq (Hz)|High Freq (Hz)"


def raven(columns, first, second=None):
    return f"""{RAVEN}|{columns}
1|Waveform 1|1|12.0|15.0|300.0|4000.0|{first}
1|Spectrogram 1|1|12.0|15.0|300.0|4000.0|{first}
2|Waveform 1|1|44.0|46.5|250.5|3000.0|{second or first}
2|Spectrogram 1|1|44.0|46.5|250.5|3000.0|{second or first}
"""


VTT = """WEBVTT - a title

NOTE made by hand

first
00:12.000 --> 00:15.000 align:start
<v Yard><i>Dog</i>

00:00:44.000 --> 00:00:46.500
Dog
"""
SAVED = {
    **{
        f"Raven's column {name}": ("yard.Table.1.selections.txt", raven(name, "Dog"))
        for name in ("Annotation", "Species", "Call Type", "Tags", "Notes", "Geräusch")
    },
    "Raven with measurements and remarks": (
        "yard.selections.txt",
        raven("Peak Freq (Hz)|Begin Date|Annotation|Notes|Who", "500.0|2024/5/1||faint|Dog"),
    ),
    "Raven with decimal commas": ("yard.txt", raven("Species", "Dog").replace(".", ",")),
    "Raven naming its file": ("t.txt", raven("Begin File|Species", "yard.wav|Dog")),
    "Raven in a sequence": (
        "t.txt",
        raven(
            "Begin Path|File Offset (s)|Species", "C:\\a\\yard.wav|12|Dog", "C:\\a\\yard.wav|44|Dog"
        )
        .replace("|12.0|15.0", "|612.0|615.0")
        .replace("|44.0|46.5", "|644.0|646.5"),
    ),
    "BirdNET's Raven table": (
        "yard.BirdNET.selection.table.txt",
        raven("Species Code|Common Name|Confidence", "dogdog|Dog|0.91"),
    ),
    "BirdNET's CSV": (
        "BirdNET_CombinedTable.csv",
        "Start (s),End (s),Scientific name,Common name,Confidence,File\n"
        "12.0,15.0,Canis,Dog,0.9,/data/yard.wav\n44.0,46.5,Canis,Dog,0.8,/data/yard.wav\n",
    ),
    "BirdNET's older CSV": (
        "yard.BirdNET.results.csv",
        "Start (s),End (s),Scientific name,Common name,Confidence\n"
        "12.0,15.0,Canis,Dog,0.9\n44.0,46.5,Canis,Dog,0.8\n",
    ),
    "TUT's list": (
        "meta.txt",
        "audio/x.wav|home\n"
        "audio/yard.wav|street|12.0|15.0|Dog|m|a1\naudio/yard.wav|street|44|46.5|Dog|m|a1\n",
    ),
    "sed_eval with a scene": (
        "a.txt",
        "audio/yard.wav|street|12.0|15|Dog\naudio/yard.wav|street|44|46.5|Dog",
    ),
    "sed_eval with a file": ("a.tsv", "yard.wav|12.0|15.0|Dog\nx.wav\nyard.wav|44|46.5|Dog"),
    "sed_eval with semicolons": ("yard.ann", "12.0;15.0;Dog\n44;46.5;Dog"),
    "sed_eval with commas": ("yard.wav.csv", "12.0,15.0,Dog\n44,46.5,Dog"),
    "DESED": (
        "validation.tsv",
        "filename|onset|offset|event_label\nx.wav|||\nyard.wav|12|15|Dog\nyard.wav|44|46.5|Dog\n",
    ),
    "Reaper": (
        "yard.csv",
        "#,Name,Start,End,Length\nR1,Dog,0:12.000,0:15.000,0:03.000\nR2,Dog,0:44.000,0:46.500,0:02.500",
    ),
    "a track with a title": ("yard.txt", "Barks\n\n12|15|Dog\n44|46.5|Dog"),
    "WebVTT": ("yard.vtt", VTT),
}


@pytest.fixture
def save(tmp_path):
    def save(name, text, encoding="utf-8"):
        (path := tmp_path / name).write_text(text.replace("|", "\t"), encoding)
        return path

    return save


def plain(labels):
    return [(label.vid, label.query, label.windows.tolist()) for label in labels]


@pytest.mark.parametrize("form", SAVED)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_every_form_gives_the_same_labels_alone_and_in_a_folder(save, form, encoding):
    path = save(*SAVED[form], encoding)
    save("README.txt", "Notes on these labels.")
    for source in (path, path.parent):
        assert plain(read_labels(source)) == [("yard", "Dog", BARKS)]


def test_birdnets_confidence_is_not_part_of_the_query(save):
    path = save("yard.BirdNET.results.txt", "12.0|15.0|Dog, Dog|0.9123\n44.0|46.5|Dog, Dog|0.5\n")
    assert plain(read_labels(path)) == [("yard", "Dog, Dog", BARKS)]


def test_digits_can_name_a_file_or_a_sound(save):
    assert plain(read_labels(save("a.txt", "1001|12|15|Dog"))) == [("1001", "Dog", BARKS[:1])]
    assert plain(read_labels(save("a.txt", "12|15|7"))) == [("a", "7", BARKS[:1])]


@pytest.mark.parametrize("form", ["long_textgrid", "short_textgrid"])
def test_a_textgrid_gives_the_intervals_of_all_tiers(tmp_path, form, caplog):
    grid = textgrid.Textgrid()
    grid.addTier(textgrid.IntervalTier("animals", [(*each, "Dog") for each in BARKS], 0, 60))
    grid.addTier(textgrid.IntervalTier("people", [(13, 20, 'a "hé"')], 0, 60))
    grid.addTier(textgrid.PointTier("marks", [(5, "click")], 0, 60))
    grid.save(path := tmp_path / "yard.TextGrid", form, includeBlankSpaces=True)
    path.write_text(path.read_text("utf-8").rstrip(), "utf-16")  # as Praat saves accents
    assert plain(read_labels(path)) == [("yard", "Dog", BARKS), ("yard", 'a "hé"', [[13, 20]])]
    assert "dropped the query 'click'" in caplog.text


def test_a_selection_keeps_its_frequencies(save):
    [label] = read_labels(save("yard.txt", raven("Species", "Dog")))
    assert label.frequencies.tolist() == [[300, 4000], [250.5, 3000]]
    track = "1|1|Dog\n\\|5|6\n2|3|Dog\n12|15|Dog\n\\|-1.0|4000.0\n20|21|Cat\n\\|-1|-1\n"
    dog, cat = read_labels(save("yard.txt", track))
    np.testing.assert_array_equal(dog.frequencies, [[np.nan, np.nan], [0, 4000]])
    assert cat.frequencies is None


def test_other_files_beside_a_recording_do_not_become_labels(save, tmp_path):
    for name in ("yard.wav", "shed.wav"):
        save(name, "sound")
    save("yard.txt", "12|15|Dog")
    save("yard.vtt", VTT.replace("Dog", "Good morning."))
    save("shed.csv", "Battery,Temperature\nfull,12")
    assert plain(read_labels(tmp_path)) == [("yard", "Dog", BARKS[:1])]


def test_recordings_without_labels_are_told_from_those_never_labelled(save, tmp_path):
    for name in ("yard", "empty", "header", "nocall", "unnamed", "never"):
        save(f"{name}.wav", "sound")
    save("yard.txt", "12|15|Dog")
    save("empty.txt", "\n")
    save("header.Table.1.selections.txt", RAVEN)
    save("nocall.BirdNET.selection.table.txt", raven("Common Name", "nocall"))
    save("unnamed.txt", "1|2|")
    assert plain(read_labels(tmp_path)) == [("yard", "Dog", BARKS[:1])]
    assert empty_tracks(tmp_path) == ["empty", "header", "nocall"]
    assert empty_tracks(save(*SAVED["DESED"])) == ["x"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (raven("Who|What", "Ann|Dog"), r"any of the columns \['who', 'what'\]"),
        (raven("Peak Freq (Hz)", "500"), "found no 'query' or 'label'"),
        (raven("Begin File|Species", "a.wav|Dog", "b.wav|Dog"), "add the measurement 'File Offset"),
        ("#DIV/0!|15|Dog\n44|46|Dog", "line 1: '#DIV/0!' is not a plain number"),
        ("a.wav|n/a|15|Dog\na.wav|44|46|Dog", "line 1: 'n/a' is not a plain number"),
        (VTT.replace("00:12.000", "12 s"), "only 1 of its 2 cues can be read"),
        ('File type = "ooTextFile"\nObject class = "TextGrid"\n', "TextGrid is incomplete"),
    ],
)
def test_what_cannot_be_told_is_refused_with_its_cause(save, text, cause):
    with pytest.raises(AmrError, match=cause):
        read_labels(save("yard.txt", text))


@pytest.mark.parametrize("second", ["dog", "DOG", "Dog."])
def test_a_label_typed_in_two_ways_is_one_query(save, second):
    [label] = read_labels(save("yard.txt", f"12|15|Dog\n44|46.5|{second}"))
    assert (label.query, label.windows.tolist()) == ("Dog", BARKS)
