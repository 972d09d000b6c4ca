"""`amr cache` shows entries and removes the chosen ones."""

import shutil
from pathlib import Path

import pytest
from tones import write_tones

from amr_core import Archive
from amr_core.features.storage import stored_entries

RELEASED = Path(__file__).parents[1] / "released" / "0.2-tones"


@pytest.fixture
def left(tmp_path, tone_retriever):
    """Indexes site/a.wav and site/b.wav, and caches c.wav. Gives the files that have an entry."""
    for seconds, name in enumerate(["site/a.wav", "site/b.wav", "c.wav"], 1):
        write_tones(tmp_path / name, 36 * seconds)
    Archive(tone_retriever, [tmp_path / "site"]).index()
    tone_retriever.encode(tmp_path / "c.wav", channel=1)
    folder = tone_retriever.cache.folder
    return lambda: sorted(path.name for entry in stored_entries(folder) for path in entry.sources)


def test_totals_and_listing_remove_nothing(amr, left, tmp_path):
    index, cache, total = amr("cache")[1].splitlines()
    assert index.startswith("index") and index.endswith("0.03 h  tones-1  2 entries")
    assert cache.startswith("cache") and total.startswith("3 entries")
    assert f"{tmp_path / 'c.wav'} (channel 1)" in amr("cache", "--all")[1]
    assert amr("cache", "--remove")[0] == 1
    assert left() == ["a.wav", "b.wav", "c.wav"]


@pytest.mark.parametrize(
    ("choice", "expected"),
    [
        (["site"], ["c.wav"]),
        (["site/a.wav", "c.wav"], ["b.wav"]),
        (["--stale"], ["c.wav"]),
        (["--stale", "site/b.wav"], ["a.wav", "c.wav"]),
        (["--encoder", "flam"], ["a.wav", "b.wav", "c.wav"]),
        (["--encoder", "tones"], []),
        (["--all"], []),
    ],
)
def test_removal(choice, expected, amr, left, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "site/a.wav").unlink()
    write_tones(tmp_path / "site/b.wav", 1)
    assert amr("cache", "--remove", *choice)[0] == 0
    assert left() == expected
    assert (tmp_path / "site/b.wav").exists()


def test_a_drive_that_is_not_connected_keeps_its_entries(amr, left, tmp_path):
    (tmp_path / "site").rename(tmp_path / "elsewhere")
    amr("cache", "--stale", "--remove")
    (tmp_path / "site").mkdir()  # a mount point
    amr("cache", "--stale", "--remove")
    assert left() == ["a.wav", "b.wav", "c.wav"]
    amr("cache", tmp_path / "site", "--remove")
    assert left() == ["c.wav"]


def test_entries_of_release_0_2_are_found_by_content_and_are_never_stale(amr, tone_retriever):
    folder = shutil.copytree(RELEASED / "index", tone_retriever.cache.folder / "index")
    assert "Removed 0 entries" in amr("cache", "--stale", "--remove")[1]
    assert "Removed 1 entry" in amr("cache", RELEASED / "mono.flac", "--remove")[1]
    assert len(list(folder.iterdir())) == 6
