"""The cache and the index: what is reused, what is not, and how they grow."""

import errno
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from tones import ToneEncoder, curve_ensemble, times, write_tones

from amr_core import AmrError, Retriever
from amr_core.core.errors import RecordingError
from amr_core.features import storage
from amr_core.features.encoding import encode_file
from amr_core.features.entries import read_header

# Recordings with tones at 1 to 2 and 4 to 5 s, and the entries that release 0.2.0 made of them.
RELEASED = Path(__file__).parents[1] / "released" / "0.2-tones"
UNAFFECTED = ["mono.flac", "stereo.flac"]
AFFECTED = ["gap.mka", "joined.ogg", "opposed.flac", "stale.aiff", "tracks.mka"]


def entries(retriever):
    return sorted((retriever.cache.folder / "features").iterdir())


def test_a_copy_is_neither_decoded_nor_encoded_again(tmp_path, tone_retriever, monkeypatch):
    first = tone_retriever.encode(write_tones(tmp_path / "a.wav", 5))
    monkeypatch.setattr("av.open", None)
    second = tone_retriever.encode(write_tones(tmp_path / "copy.wav", 5))
    assert second.path.name == "copy.wav"
    np.testing.assert_array_equal(first.frames, second.frames)


def test_a_changed_file_is_encoded_again_even_with_its_size_and_date(
    tmp_path, tone_retriever, monkeypatch
):
    monkeypatch.setattr("amr_core.runtime.digests.SETTLED", 0)
    path = write_tones(tmp_path / "a.wav", 5, [("low", 1, 2)])
    tone_retriever.encode(path)
    before = path.stat()
    write_tones(path, 5, [("low", 3, 4)])
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    found = tone_retriever.search(tone_retriever.encode(path), "low").moments
    np.testing.assert_allclose(times(found), [[3, 4]], atol=0.06)


def test_another_encoders_features_are_never_used(tmp_path, tone_retriever):
    recording = tone_retriever.encode(path := write_tones(tmp_path / "a.wav", 5))
    other = ToneEncoder()
    other.identity = "tones-2"
    retriever = Retriever(other, ensemble=curve_ensemble())
    assert retriever.encode(path).encoder == "tones-2"
    with pytest.raises(AmrError, match="another encoder"):
        retriever.search(recording, "low")


@pytest.mark.parametrize(
    "damage",
    [
        lambda b: b"",
        lambda b: b[: len(b) // 2],
        lambda b: b[:-9] + b"\1" * 9,
        lambda b: b.replace(b"5.0", b"6.0"),
    ],
)
def test_a_damaged_entry_is_computed_again(damage, tmp_path, tone_retriever):
    first = tone_retriever.encode(path := write_tones(tmp_path / "a.wav", 5))
    (entry,) = entries(tone_retriever)
    entry.write_bytes(damage(entry.read_bytes()))
    count = tone_retriever.encoder.windows_embedded
    again = tone_retriever.encode(path)
    assert tone_retriever.encoder.windows_embedded == 2 * count
    assert again.duration == 5
    np.testing.assert_array_equal(first.bands, again.bands)


def test_the_least_recently_used_entry_goes_first(tmp_path, tone_retriever):
    a, b, c = (write_tones(tmp_path / f"{seed}.wav", 5, seed=seed) for seed in range(3))
    tone_retriever.encode(a)
    tone_retriever.cache.limit = 2.5 * entries(tone_retriever)[0].stat().st_size
    for path in (b, a, c):
        tone_retriever.encode(path)
    assert {read_header(entry).source for entry in entries(tone_retriever)} == {a, c}


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EROFS])
def test_a_full_or_read_only_cache_still_answers(
    code, tmp_path, tone_retriever, monkeypatch, caplog
):
    def refuse(path, data):
        path.touch()
        raise OSError(code, os.strerror(code))

    path = write_tones(tmp_path / "a.wav", 5)
    monkeypatch.setattr(Path, "write_bytes", refuse)
    assert tone_retriever.encode(path).duration == 5
    assert os.strerror(code) in caplog.text
    assert entries(tone_retriever) == []


def test_many_writers_share_a_cache_that_keeps_evicting(tmp_path, tone_retriever):
    paths = [write_tones(tmp_path / f"{n}.wav", n) for n in range(1, 5)] * 8

    def duration(path):
        retriever = Retriever(ToneEncoder(), ensemble=curve_ensemble())
        retriever.cache.limit = 20_000
        return retriever.encode(path).duration

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(duration, paths)) == [1, 2, 3, 4] * 8


def index(retriever, *paths, after_reading=lambda path: None):
    def encode_files(paths):
        for path in paths:
            recording = encode_file(path, retriever.encoder)
            after_reading(path)
            yield path, recording

    return dict(retriever.cache.index(paths, retriever.encoder, encode_files))


def indexed(retriever):
    stored = storage.stored_entries(retriever.cache.folder)
    return sorted(entry.header.duration for entry in stored if entry.area == "index")


@pytest.mark.parametrize("change", [lambda path: write_tones(path, 6), Path.unlink])
def test_a_file_that_changes_while_it_is_read_is_not_stored(change, tmp_path, tone_retriever):
    path = write_tones(tmp_path / "a.wav", 5)
    assert isinstance(index(tone_retriever, path, after_reading=change)[path], RecordingError)
    assert tone_retriever.encode(write_tones(path, 1), lambda *_: change(path)).duration == 1
    assert storage.stored_entries(tone_retriever.cache.folder) == []


def test_the_index_keeps_only_the_present_version_of_a_growing_file(tmp_path, tone_retriever):
    growing, copy = tmp_path / "a.wav", write_tones(tmp_path / "copy.wav", 1)
    for seconds in (1, 2, 3, 4):
        index(tone_retriever, write_tones(growing, seconds), copy)
    assert indexed(tone_retriever) == [1, 4]
    renamed = growing.rename(tmp_path / "z.wav")
    assert index(tone_retriever, write_tones(growing, 5), renamed) == {
        growing: True,
        renamed: False,
    }
    assert indexed(tone_retriever) == [1, 4, 5]


@pytest.mark.parametrize("room", [1000, 50], ids=["empty", "full"])
def test_the_cache_is_not_listed_at_each_store(room, tmp_path, tone_retriever, monkeypatch):
    tone_retriever.encode(write_tones(tmp_path / "a.wav", 0.2))
    tone_retriever.cache.limit = room * entries(tone_retriever)[0].stat().st_size
    listings, listing = [], storage.listing
    monkeypatch.setattr(storage, "listing", lambda area: listings.append(area) or listing(area))
    for seed in range(1, 100):
        tone_retriever.encode(write_tones(tmp_path / "a.wav", 0.2, seed=seed))
        assert len(entries(tone_retriever)) <= room
    assert len(listings) <= 20


def test_scratch_files_of_killed_processes_are_removed(tmp_path, tone_retriever):
    for area in ("index", "features"):
        (folder := tone_retriever.cache.folder / area).mkdir(parents=True)
        (folder / ".live.part").touch()
        (folder / ".killed.part").touch()
        os.utime(folder / ".killed.part", (0, 0))
    tone_retriever.encode(path := write_tones(tmp_path / "a.wav", 1))
    index(tone_retriever, path)
    assert [part.name for part in tone_retriever.cache.folder.rglob("*.part")] == [".live.part"] * 2


@pytest.mark.parametrize("area", ["index", "features"])
@pytest.mark.parametrize("name", UNAFFECTED + AFFECTED)
def test_an_entry_of_release_0_2_is_used_only_if_it_is_right(
    name, area, tone_retriever, monkeypatch
):
    folder = shutil.copytree(RELEASED / "index", tone_retriever.cache.folder / area)
    recording = tone_retriever.encode(RELEASED / name)
    found = tone_retriever.search(recording, "low").moments
    np.testing.assert_allclose(times(found), [[1, 2], [4, 5]], atol=0.11)
    assert bool(tone_retriever.encoder.windows_embedded) == (name in AFFECTED)
    assert not recording.damaged and len(recording.seek_points)

    versions = sorted(read_header(entry).version for entry in folder.iterdir())
    assert versions == [1] * 6 + [2]  # replaced where it was, and never checked again
    monkeypatch.setattr("av.open", None)
    np.testing.assert_array_equal(tone_retriever.encode(RELEASED / name).frames, recording.frames)


def test_indexing_again_encodes_only_what_release_0_2_misread(tone_retriever):
    shutil.copytree(RELEASED / "index", tone_retriever.cache.folder / "index")
    outcomes = index(tone_retriever, *(RELEASED / name for name in UNAFFECTED + AFFECTED))
    assert sorted(path.name for path, encoded in outcomes.items() if encoded) == AFFECTED


def test_a_file_indexed_under_a_retired_encoder_is_explained_once(tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("AMR_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr("amr_core.features.cache.retired", lambda: {"tones-0a": Path()})
    old, new = (Retriever(ToneEncoder(), ensemble=curve_ensemble()) for _ in range(2))
    old.encoder.identity = "tones-0a"
    paths = [write_tones(tmp_path / f"{n}.wav", n) for n in (1, 2, 3)]
    index(old, *paths[1:])
    new.encode(paths[0])
    assert not caplog.text
    for path in paths:
        new.encode(path)
    assert caplog.text.count("--encoder tones-0a") == 1
