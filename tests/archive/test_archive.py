"""Folders of recordings: indexing them, and ranking moments across them."""

import gc
import itertools
import json
import os
import signal
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
from tones import ToneEncoder, write_tones

from amr_core import AmrError, Retriever
from amr_core.archive import Archive
from amr_core.audio.folders import recordings_by_stem, recordings_in
from amr_core.core.recording import Recording
from amr_core.features.entries import read_recording
from amr_core.formats.exports import FORMATS


@pytest.fixture
def disk(tmp_path):
    root = tmp_path / "disk"
    write_tones(root / "a.wav", 10, [("low", 2, 4)])
    write_tones(root / "deep/er/b.flac", 12, [("high", 1, 3), ("low", 8, 11)])
    write_tones(root / "deep/c", 5, seed=1)
    (root / "broken.mp3").write_text("not sound " * 99)
    for name in ("notes.txt", "cover.jpg", "._a.wav", ".DS_Store"):
        (root / name).write_text("not sound")
    (root / "loop").symlink_to(root)
    (root / "z-same.wav").symlink_to(root / "a.wav")
    (root / "dangling.wav").symlink_to(root / "gone")
    os.mkfifo(root / "pipe.wav")
    return root


def found(results):
    return sorted(
        (Path(m.file).name, round(m.start), round(m.end)) for r in results for m in r.moments
    )


def test_a_search_answers_whatever_the_disk_holds(disk, tone_retriever, caplog):
    results = Archive(tone_retriever, [disk]).search("low")
    assert found(results) == [("a.wav", 2, 4), ("b.flac", 8, 11)]
    assert results.coverage == "Searched 3 files (27.0 s) and passed over 3."
    assert "broken.mp3" in caplog.text and "broken.mp3" in {
        Path(s.name).name for s in results.skipped
    }
    assert "notes.txt" not in caplog.text


def test_indexing_encodes_only_what_is_new_and_outlasts_the_bound(
    disk, tone_retriever, monkeypatch
):
    monkeypatch.setattr("amr_core.runtime.digests.SETTLED", 0)
    archive = Archive(tone_retriever, [disk])
    count = archive.index()
    assert (count.encoded, count.unchanged, len(count.skipped)) == (3, 0, 3)
    write_tones(disk / "a.wav", 10, [("low", 5, 7)])
    count = archive.index()
    assert (count.encoded, count.unchanged) == (1, 2)

    tone_retriever.cache.limit = 0
    tone_retriever.encode(write_tones(disk.parent / "other.wav", 3))
    (disk / "broken.mp3").unlink()
    monkeypatch.setattr(tone_retriever.encoder, "embed_audio", None)
    monkeypatch.setattr("amr_core.features.entries.file_digest", None)  # no file is read again
    assert found(archive.search("low")) == [("a.wav", 5, 7), ("b.flac", 8, 11)]


def test_an_index_entry_is_checked_again_once_it_changes(disk, tone_retriever, monkeypatch):
    monkeypatch.setattr("amr_core.runtime.digests.SETTLED", 0)
    archive = Archive(tone_retriever, [disk / "a.wav"])
    archive.index()
    expected = archive.search("low")[0].moments
    (entry,) = (tone_retriever.cache.folder / "index").iterdir()
    whole = entry.read_bytes()
    entry.write_bytes(whole[:1000].ljust(len(whole), b"\0"))
    assert archive.search("low")[0].moments == expected
    archive.index()
    assert entry.stat().st_size == len(whole) and read_recording(entry, entry)


def test_an_interrupted_index_carries_on(disk, tone_retriever, monkeypatch):
    calls = itertools.count()

    def interrupted(windows):
        if next(calls):
            raise KeyboardInterrupt
        return ToneEncoder.embed_audio(tone_retriever.encoder, windows)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(tone_retriever.encoder, "embed_audio", interrupted)
        Archive(tone_retriever, [disk]).index()
    count = Archive(tone_retriever, [disk]).index()
    assert (count.encoded, count.unchanged) == (2, 1)


def test_an_archive_larger_than_the_cache_is_encoded_once_for_all_queries(disk, tone_retriever):
    tone_retriever.cache.limit = 0
    encode = Mock(wraps=tone_retriever.cache.encode)
    tone_retriever.cache.encode = encode
    survey = Archive(tone_retriever, disk).survey(["low", "high", "low "])
    assert [found(results) for results in survey.by_query()] == [
        [("a.wav", 2, 4), ("b.flac", 8, 11)],
        [("b.flac", 1, 3)],
    ]
    assert [write(survey.by_file()[0]) for write in FORMATS.values()]
    assert encode.call_count == 3


def test_a_files_result_holds_no_features_yet_gives_all_that_a_search_does(disk, tone_retriever):
    result = Archive(tone_retriever, str(disk)).search("low")[0]
    gc.collect()
    assert not [o for o in gc.get_objects() if type(o) is Recording and disk in o.path.parents]
    direct = tone_retriever.search(result.recording, "low")
    assert result.moments == direct.moments == tone_retriever.recombine(result).moments
    np.testing.assert_array_equal(result.relevance, direct.relevance)
    np.testing.assert_array_equal(result.members[0].spans, direct.members[0].spans)


@pytest.mark.parametrize("threshold", [50, -1, float("nan")])
def test_a_threshold_is_checked_before_any_work(disk, tone_retriever, threshold):
    with pytest.raises(AmrError, match="between 0 and 1"):
        Archive(tone_retriever, disk).search("low", threshold=threshold)
    assert not tone_retriever.cache.folder.exists()


def test_a_file_deleted_during_the_search_is_passed_over(disk, tone_retriever, monkeypatch):
    def deleting(*arguments, **options):
        (disk / "deep/c").unlink(missing_ok=True)
        return answer(*arguments, **options)

    answer = tone_retriever.ensemble.answer
    monkeypatch.setattr(tone_retriever.ensemble, "answer", deleting)
    survey = Archive(tone_retriever, disk).search("low")
    assert len(found(survey)) == 2 and str(disk / "deep/c") in [s.name for s in survey.skipped]


def test_many_short_files_are_all_searched(tmp_path, tone_retriever):
    for seed in range(120):
        write_tones(tmp_path / f"short/{seed}.wav", 1, [("low", 0.2, 0.8)], seed=seed)
    assert len(found(Archive(tone_retriever, [tmp_path / "short"]).search("low"))) == 120


def test_the_command_ranks_across_files(disk, amr, tone_retriever, tmp_path):
    tone_retriever.ensemble.manifest.save(tmp_path / "curves")
    shared = "--encoder", "tones", "--ensemble", tmp_path / "curves"
    assert amr("index", disk, *shared)[:2] == (0, "3 encoded, 0 unchanged, 3 passed over.\n")
    status, out, notices = amr("search", "low", disk, "--format", "json", *shared)
    assert status == 0, notices
    scores = [moment["score"] for moment in json.loads(out)["moments"]]
    assert {(m["votes"], m["members"]) for m in json.loads(out)["moments"]} == {(3, 3)}
    assert status == 0 and len(scores) == 2 and scores == sorted(scores, reverse=True)
    assert (
        len(
            json.loads(amr("search", "low", disk, "--format", "json", "--top", 1, *shared)[1])[
                "moments"
            ]
        )
        == 1
    )


def test_labels_find_their_one_recording(disk):
    assert recordings_by_stem(disk, ["b"]) == {"b": disk / "deep/er/b.flac"}
    write_tones(disk / "b.wav", 1)
    with pytest.raises(AmrError, match="are named b"):
        recordings_by_stem(disk, ["b"])
    with pytest.raises(AmrError, match="does not exist"):
        recordings_in([disk / "nowhere"])


def test_workers_use_the_device_that_was_asked_for(disk, tone_retriever, monkeypatch):
    cluster = Mock(
        side_effect=lambda function, items, *_: ((each, function(each)) for each in items)
    )
    load = Mock(return_value=tone_retriever.encoder)
    monkeypatch.setattr("amr_core.archive.archive.cluster_map", cluster)
    monkeypatch.setattr("amr_core.archive.archive.verified_encoder", load)
    tone_retriever.device_name = "cuda:7"
    assert Archive(tone_retriever, disk).index("a cluster").encoded == 3
    assert (cluster.call_args.args[-1], load.call_args.args[-1]) == ("cuda:7", "cuda")
    assert load.call_count == 1


class Mortal(ToneEncoder):
    """Its worker is killed once, in the middle of a file."""

    def embed_audio(self, windows):
        mark = Path(os.environ["KILL_MARK"])
        self.calls = getattr(self, "calls", 0) + 1
        if self.calls > 1 and not mark.exists():
            mark.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return super().embed_audio(windows)


def test_ray_with_a_worker_killed_gives_the_local_index(
    disk, tone_retriever, tmp_path, monkeypatch
):
    pytest.importorskip("ray")
    for seed in range(4):
        write_tones(disk / f"long{seed}.wav", 30, [("low", seed, 9)], seed=seed)
    Archive(tone_retriever, [disk]).index()
    local = {path.name: read_recording(path, path) for path in (tmp_path / "cache/index").iterdir()}

    monkeypatch.setenv("AMR_CACHE_DIR", str(tmp_path / "shared"))
    monkeypatch.setenv("KILL_MARK", str(tmp_path / "killed"))
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(map(str, Path(__file__).parents[:3])))
    retriever = Retriever(Mortal(), ensemble=tone_retriever.ensemble.manifest)
    count = Archive(retriever, [disk]).index("local")
    assert (tmp_path / "killed").exists() and (count.encoded, len(count.skipped)) == (7, 3)
    for path in (tmp_path / "shared/index").iterdir():
        np.testing.assert_array_equal(
            read_recording(path, path).frames, local.pop(path.name).frames
        )
    assert not local
