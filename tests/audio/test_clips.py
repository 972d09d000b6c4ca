import av
import numpy as np
import pytest
import soundfile
from numpy.testing import assert_allclose, assert_array_equal

from amr_core.audio import clips
from amr_core.audio.clips import write_clip, write_clips
from amr_core.audio.decoding import read_audio
from amr_core.core.errors import AmrError
from amr_core.core.recording import Recording
from amr_core.core.results import Moment, Result


def noise(seconds, rate, channels=1):
    return np.random.default_rng(0).uniform(-0.5, 0.5, (seconds * rate, channels))


def encode(path, codec, rate, options=None):
    frame = av.AudioFrame.from_ndarray(noise(6, rate).T.astype(np.float32), "flt", "mono")
    frame.sample_rate, frame.pts = rate, 0
    with av.open(str(path), "w", options=options) as container:
        # AAC's substituted noise is drawn anew by each decoder, so no two runs would be equal.
        settings = {"aac_pns": "0", "aac_coder": "fast"} if codec == "aac" else {}
        stream = container.add_stream(codec, rate, settings, layout="mono")
        container.mux(stream.encode(frame) + stream.encode(None))


@pytest.fixture
def decoded(monkeypatch):
    """The length of every frame that has been decoded for a clip."""
    sizes, frames = [], clips.Decoder.frames

    def counting(*track):
        for frame in frames(*track):
            sizes.append(frame.samples)
            yield frame

    monkeypatch.setattr(clips.Decoder, "frames", counting)
    return sizes


@pytest.mark.parametrize(
    ("name", "subtype", "rate", "channels"),
    [
        ("a.wav", "PCM_U8", 8000, 1),
        ("鳥 a.wav", "PCM_16", 44100, 2),
        ("a.wav", "PCM_24", 192000, 1),
        ("a.wav", "PCM_32", 8000, 6),
        ("a.wav", "FLOAT", 8000, 10),
        ("a.wav", "DOUBLE", 8000, 1),
        ("a.flac", "PCM_24", 48000, 2),
    ],
)
def test_lossless_sources_are_copied_bit_for_bit(tmp_path, name, subtype, rate, channels):
    source, clip = tmp_path / name, tmp_path / "clips" / name
    soundfile.write(source, noise(6, rate, channels), rate, subtype)
    write_clip(source, 4.51, 5.23, clip)
    assert (soundfile.info(clip).samplerate, soundfile.info(clip).subtype) == (rate, subtype)
    expected, _ = soundfile.read(source, start=round(4.51 * rate), stop=round(5.23 * rate))
    assert_array_equal(soundfile.read(clip)[0], expected)


@pytest.mark.parametrize(
    ("name", "codec", "rate", "options"),
    [
        ("a.mp3", "libmp3lame", 44100, None),
        ("a.mp3", "libmp3lame", 44100, {"write_xing": "0"}),
        ("a.m4a", "aac", 44100, None),
        ("a.mka", "aac", 44100, {"cluster_time_limit": "500"}),
        ("a.opus", "libopus", 48000, None),
        ("a.webm", "libopus", 48000, {"cluster_time_limit": "500"}),
    ],
)
def test_lossy_sources_share_the_time_base_of_search(tmp_path, decoded, name, codec, rate, options):
    source, clip = tmp_path / name, tmp_path / "clip.wav"
    encode(source, codec, rate, options)
    whole = read_audio(source, rate)
    for start in (0, 5.321):
        decoded.clear()
        write_clip(source, start, start + 0.5, clip, len(whole) / rate)
        first = round(start * rate)
        assert_allclose(soundfile.read(clip)[0], whole[first : first + rate // 2], atol=1e-3)
        assert sum(decoded) < 4 * rate


@pytest.mark.parametrize("name", ["long.wav", "long.flac"])
def test_a_clip_past_the_hour_is_reached_by_seeking(tmp_path, decoded, name):
    samples = np.zeros(3610 * 1000, dtype=np.int16)
    samples[3605_000] = 999
    soundfile.write(tmp_path / name, samples, 1000)
    write_clip(tmp_path / name, 3604.9, 4000, tmp_path / "clip.wav")
    assert_array_equal(soundfile.read(tmp_path / "clip.wav", dtype="int16")[0], samples[3604_900:])
    assert sum(decoded) < len(samples) / 20


def test_each_moment_gets_a_clip_named_by_its_rank(tmp_path):
    source, none = tmp_path / "upload.wav", np.empty(0)
    soundfile.write(source, noise(4, 8000), 8000)
    spans = [(0, 1, 0.6), (2, 2.5, 0.9), (3, 4, 0.1)]
    moments = tuple(Moment("../鳥: song.mp3", *span) for span in spans)
    recording = Recording(source, "x", 4, 8000, 1, none, none, none)
    paths = write_clips([Result("bird", "x", recording, moments, 0.5, (), none)], tmp_path / "out")
    assert paths == sorted((tmp_path / "out").iterdir())
    assert [(path.name, soundfile.info(path).duration) for path in paths] == [
        ("001_鳥_song_2.0s.wav", 0.5),
        ("002_鳥_song_0.0s.wav", 1),
    ]


def test_after_a_lost_stretch_the_clip_is_what_search_heard(tmp_path):
    source = tmp_path / "a.flac"
    soundfile.write(source, noise(20, 16000), 16000)
    data = source.read_bytes()
    source.write_bytes(data[:100_000] + data[150_000:])
    whole = read_audio(source, 16000)
    assert len(whole) < 19 * 16000
    write_clip(source, 15, 16, tmp_path / "clip.wav", len(whole) / 16000)
    assert_array_equal(soundfile.read(tmp_path / "clip.wav")[0], whole[15 * 16000 : 16 * 16000])


@pytest.mark.parametrize(
    ("start", "end", "name", "message"),
    [
        (1, 1, "clip.wav", "must start at 0 s or later"),
        (-1, 1, "clip.wav", "must start at 0 s or later"),
        (30, 31, "clip.wav", "ends before 30 s"),
        (0, 1, "clip.flac", "cannot keep the quality"),
        (0, 1, "clip.what", "cannot keep the quality"),
    ],
)
def test_a_refused_clip_leaves_the_old_file(tmp_path, start, end, name, message):
    soundfile.write(tmp_path / "a.wav", noise(2, 8000), 8000, "FLOAT")
    (tmp_path / name).write_text("old")
    with pytest.raises(AmrError, match=message):
        write_clip(tmp_path / "a.wav", start, end, tmp_path / name)
    assert (tmp_path / name).read_text() == "old"
