"""A clip holds the samples that were searched, and costs the same wherever it lies."""

from dataclasses import replace

import numpy as np
import pytest
import soundfile
from media import decoded, encode, join
from numpy.testing import assert_allclose, assert_array_equal

from amr_core.audio.clips import read_clip, write_clip, write_clips
from amr_core.audio.folders import recordings_in
from amr_core.audio.parts import PartReader
from amr_core.audio.tracks import TrackDecoder
from amr_core.core.errors import AmrError
from amr_core.core.recording import Selection
from amr_core.core.results import Moment, Result
from amr_core.formats.survey import FileInfo, FileResult


def noise(seconds, rate, channels=1):
    return np.random.default_rng(0).uniform(-0.5, 0.5, (seconds * rate, channels)).squeeze()


def described(*arguments):
    samples, recording = decoded(*arguments)
    return samples, FileInfo.of(recording, recording.path.name)


@pytest.fixture
def seconds_read(monkeypatch):
    """The length of every packet that has been taken from a file."""
    lengths, packets = [], TrackDecoder._packets

    def counting(decoder):
        for packet in packets(decoder):
            lengths.append(decoder._duration(packet))
            yield packet

    monkeypatch.setattr(TrackDecoder, "_packets", counting)
    return lengths


@pytest.mark.parametrize(
    ("name", "subtype", "rate", "channels"),
    [
        ("a.wav", "PCM_U8", 8000, 1),
        ("鳥 a.wav", "PCM_16", 44100, 2),
        ("a.wav", "PCM_24", 192000, 1),
        ("a.wav", "PCM_16", 96001, 1),
        ("a.wav", "PCM_32", 8000, 6),
        ("a.wav", "FLOAT", 8000, 10),
        ("a.wav", "DOUBLE", 8000, 1),
        ("a.flac", "PCM_24", 48000, 2),
    ],
)
def test_lossless_sources_are_copied_bit_for_bit(tmp_path, name, subtype, rate, channels):
    source, clip = tmp_path / name, tmp_path / "clips" / "鳥.wav"
    soundfile.write(source, noise(6, rate, channels), rate, subtype)
    write_clip(described(source)[1], 4.51, 5.23, clip)
    assert (soundfile.info(clip).samplerate, soundfile.info(clip).subtype) == (rate, subtype)
    expected, _ = soundfile.read(source, start=round(4.51 * rate), stop=round(5.23 * rate))
    assert_array_equal(soundfile.read(clip)[0], expected)


def cut_short(data):
    return data[: len(data) * 9 // 10]


def spliced(data):
    return data[: len(data) // 5] + data[len(data) // 4 :]


def doubled(data):
    return data + data


@pytest.mark.parametrize(
    ("name", "codec", "options", "change"),
    [
        ("a.mp3", "mp3", {}, bytes),
        ("a.mp3", "mp3", {"write_xing": "0"}, spliced),
        ("a.mp3", "mp3", {}, doubled),
        ("a.m4a", "aac", {}, bytes),
        ("a.mp4", "aac", {"picture": "mpeg4", "lost": (5, 9)}, bytes),
        ("a.mka", "aac", {}, bytes),
        ("a.mka", "vorbis", {}, cut_short),
        ("a.mkv", "aac", {"picture": "mpeg4", "late": 4.9, "lost": (15, 19)}, bytes),
        ("a.webm", "libopus", {}, spliced),
        ("a.opus", "libopus", {}, doubled),
        ("a.flac", "flac", {}, spliced),
        ("a.avi", "mp3", {"picture": "mpeg4"}, bytes),
        ("a.avi", "pcm_s16le", {"picture": "mpeg4"}, cut_short),
        ("a.ts", "aac", {}, doubled),
        ("a.wav", "adpcm_ima_wav", {}, cut_short),
    ],
)
def test_a_clip_is_what_was_searched_and_is_reached_by_a_seek(
    tmp_path, seconds_read, name, codec, options, change
):
    source = encode(tmp_path / name, codec, noise(60, 16000), rate=16000, **options)
    join(source, change(source.read_bytes()))
    rate = 48000 if codec == "libopus" else 16000
    whole, info = described(source, rate)
    for start in (0, 3.21, 14.5, 17.5, info.duration // 2 - 1, info.duration // 1 - 3):
        seconds_read.clear()
        write_clip(info, start, start + 2, tmp_path / "clip.wav")
        clip = soundfile.read(tmp_path / "clip.wav", always_2d=True)[0].mean(1)
        assert_allclose(clip, whole[round(start * rate) :][: 2 * rate], atol=1e-3)
        assert sum(seconds_read) < 30


@pytest.mark.parametrize("name", ["a.mka", "a.avi", "a.flac", "a.wav"])
def test_a_late_clip_of_a_file_without_an_index_reads_little_of_it(name, tmp_path, monkeypatch):
    codec = "flac" if name == "a.flac" else "pcm_s16le"
    source = encode(tmp_path / name, codec, noise(900, 8000), rate=8000)
    whole, info = described(join(source, cut_short(source.read_bytes())), 8000)
    sizes, read = [], PartReader.read
    monkeypatch.setattr(PartReader, "read", lambda self, n: sizes.append(n) or read(self, n))
    assert_array_equal(read_clip(info, 800, 801, 8000)[:, 0], whole[6400000:6408000])
    assert sum(sizes) < source.stat().st_size / 3


@pytest.mark.parametrize("name", ["long.wav", "long.flac"])
def test_a_clip_past_the_hour_stops_at_the_end(tmp_path, seconds_read, name):
    samples = np.zeros(3610 * 1000, dtype=np.int16)
    samples[3605_000] = 999
    soundfile.write(tmp_path / name, samples, 1000)
    _, info = described(tmp_path / name, 1000)
    seconds_read.clear()
    write_clip(info, 3604.9, 4000, tmp_path / "clip.wav")
    assert_array_equal(soundfile.read(tmp_path / "clip.wav", dtype="int16")[0], samples[3604_900:])
    assert sum(seconds_read) < 3610 / 20


@pytest.mark.parametrize("selection", [Selection(), Selection(1), Selection(2), Selection(2, 2)])
def test_clips_and_playback_follow_the_selection(selection, tmp_path):
    samples = noise(12, 8000, 3) / 2
    source = encode(tmp_path / "a.mkv", "pcm_f32le", samples[:, 0], samples[:, 1:], rate=8000)
    _, info = described(source, 8000, selection)
    expected = {
        Selection(): samples @ [[1], [0.5], [0.5]],
        Selection(1): samples[:, :1],
        Selection(2): samples[:, 1:],
        Selection(2, 2): samples[:, 2:],
    }[selection][72000:80000]
    write_clip(info, 9, 10, tmp_path / "clip.wav")
    assert_allclose(soundfile.read(tmp_path / "clip.wav", always_2d=True)[0], expected, atol=1e-6)
    assert_allclose(read_clip(info, 9, 10, 8000), expected, atol=1e-6)


@pytest.fixture
def result(tmp_path):
    soundfile.write(source := tmp_path / "upload.wav", noise(4, 8000), 8000)
    spans = [(0, 1, 0.6), (2, 2.5, 0.9), (3, 4, 0.1)]
    moments = tuple(Moment("../鳥: song.mp3", *span) for span in spans)
    return FileResult.of(Result("a bird", "x", decoded(source)[1], moments, 0.5, (), np.zeros(0)))


def test_clips_are_named_by_query_rank_and_source_and_never_mingle(result, tmp_path):
    out = tmp_path / "out"
    paths = write_clips([result, replace(result, query="../..")], out) + write_clips([result], out)
    assert set(paths) == set(out.rglob("*.wav"))
    assert [(p.relative_to(out).as_posix(), soundfile.info(p).duration) for p in paths] == [
        ("a-bird/a-bird_001_鳥-song_2.0s.wav", 0.5),
        ("a-bird/a-bird_002_鳥-song_0.0s.wav", 1),
        ("clip/clip_001_鳥-song_2.0s.wav", 0.5),
        ("clip/clip_002_鳥-song_0.0s.wav", 1),
        ("a-bird-2/a-bird_001_鳥-song_2.0s.wav", 0.5),
        ("a-bird-2/a-bird_002_鳥-song_0.0s.wav", 1),
    ]


def test_clips_are_searched_only_where_there_is_nothing_else(result, tmp_path):
    clips = write_clips([result], tmp_path / "out")
    assert recordings_in([tmp_path / "out"]) == clips
    soundfile.write(users := tmp_path / "out/take_2.0s.wav", noise(1, 8000), 8000)
    assert recordings_in([tmp_path]) == [tmp_path / "upload.wav", users]


@pytest.mark.parametrize(
    ("start", "end", "message"),
    [(1, 1, "must start at 0 s"), (-1, 1, "must start at 0 s"), (30, 31, "ends before 30 s")],
)
def test_a_refused_clip_leaves_the_old_file(result, tmp_path, start, end, message):
    (clip := tmp_path / "clip.wav").write_text("old")
    with pytest.raises(AmrError, match=message):
        write_clip(result.info, start, end, clip)
    assert clip.read_text() == "old"
