"""Whatever the file, the same sound gives the same samples, or one clear sentence."""

import os
import socket
from pathlib import Path

import numpy as np
import pytest
import soundfile
from media import encode
from tones import times, tones, write_tones

from amr_core import AmrError
from amr_core.audio.decoding import AudioReader, read_audio

EVENTS = [("low", 1, 2.5), ("middle", 5, 7)]
# Sample files of other projects, where a folder `shared` lies beside the checkout or above it.
FORMATS = sorted(p for up in Path(__file__).parents[3:5] for p in up.glob("shared/data/formats/*"))


def in_channel(path, channel, channels, rate=44100, **kind):
    samples = np.zeros((8 * rate, channels), np.float32)
    samples[:, channel] = tones(8, EVENTS, rate)
    soundfile.write(path, samples, rate, **kind)
    return path


SAVED_AS = {
    "wav 8 kHz": lambda d: in_channel(d / "a.wav", 0, 1, 8000),
    "wav 192 kHz": lambda d: in_channel(d / "a.wav", 0, 1, 192000, subtype="PCM_24"),
    "rf64": lambda d: in_channel(d / "a.wav", 0, 1, format="RF64"),
    "flac": lambda d: in_channel(d / "a.flac", 0, 1),
    "right of two": lambda d: in_channel(d / "a.wav", 1, 2),
    "centre of six": lambda d: in_channel(d / "a.wav", 2, 6, format="WAVEX"),
    "low-frequency channel": lambda d: in_channel(d / "a.wav", 3, 6, format="WAVEX"),
    "last of twelve": lambda d: in_channel(d / "a.wav", 11, 12),
    "mp3": lambda d: encode(d / "a.mp3", "mp3", tones(8, EVENTS, 48000)),
    "mp3 without a header": lambda d: encode(
        d / "a.mp3", "mp3", tones(8, EVENTS, 48000), write_xing="0", id3v2_version="0"
    ),
    "m4a": lambda d: encode(d / "a.m4a", "aac", tones(8, EVENTS, 48000)),
    "opus": lambda d: encode(d / "a.opus", "libopus", tones(8, EVENTS, 48000)),
    "video": lambda d: encode(d / "a.mp4", "aac", tones(8, EVENTS, 48000), picture="mpeg4"),
}


@pytest.mark.parametrize("kind", SAVED_AS)
def test_every_format_gives_the_same_moment(kind, tmp_path, tone_retriever):
    recording = tone_retriever.encode(SAVED_AS[kind](tmp_path))
    assert recording.duration == pytest.approx(8, abs=0.06)
    assert not recording.damaged
    found = tone_retriever.search(recording, "a middle tone").moments
    np.testing.assert_allclose(times(found), [[5, 7]], atol=0.11)


@pytest.mark.parametrize(
    "name",
    [
        "鳥 recording.wav",
        "concat:a|b.wav",
        "-x.mp3",
        "no suffix",
        "%d.png",
        os.fsdecode(b"\xe9.wav"),
    ],
)
def test_any_file_name(name, tmp_path):
    assert len(read_audio(write_tones(tmp_path / name, 1), 16000)) == 16000


@pytest.mark.skipif(not FORMATS, reason="the sample files of pydub and mutagen are not here")
@pytest.mark.parametrize("path", FORMATS, ids=lambda path: path.name)
def test_other_projects_sample_files_open(path, tone_retriever):
    recording = tone_retriever.encode(path)
    assert len(recording.frames) == np.ceil(round(recording.duration * 10, 6))
    assert tone_retriever.search(recording, "a trumpet").moments == ()


@pytest.mark.parametrize("kind", ["wav 8 kHz", "flac", "mp3"])
def test_a_file_cut_short_is_searched_as_far_as_it_goes(kind, tmp_path, tone_retriever, caplog):
    path = SAVED_AS[kind](tmp_path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2 + 1])
    for _ in ("encoded", "cached"):
        caplog.clear()
        recording = tone_retriever.encode(path)
        assert "cut short" in caplog.text
    assert recording.duration == pytest.approx(4, abs=0.5)
    found = tone_retriever.search(recording, "low").moments
    np.testing.assert_allclose(times(found), [[1, 2.5]], atol=0.11)


def test_nan_samples_poison_nothing(tmp_path, tone_retriever):
    samples = tones(8, EVENTS, 44100)
    samples[[100, 44100 * 3, 44100 * 6]] = np.nan, np.inf, np.nan
    soundfile.write(tmp_path / "a.wav", samples, 44100, subtype="FLOAT")
    recording = tone_retriever.encode(tmp_path / "a.wav")
    assert np.isfinite(recording.frames).all() and np.isfinite(recording.bands).all()
    np.testing.assert_allclose(
        times(tone_retriever.search(recording, "middle").moments), [[5, 7]], atol=0.11
    )


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda path: None, "does not exist"),
        (Path.touch, "is empty"),
        (Path.mkdir, "is not a file"),
        (os.mkfifo, "is not a file"),
        (lambda path: path.write_text("some notes\n" * 50), "not an audio or video file"),
        (lambda path: encode(path, None, picture="mpeg4"), "no audio track"),
        (lambda path: soundfile.write(path, np.zeros(0), 8000, format="WAV"), "no audio"),
    ],
)
def test_bad_input_is_named(make, message, tmp_path):
    make(path := tmp_path / "bad.mp4")
    with pytest.raises(AmrError, match=rf"bad\.mp4 .*{message}"):
        read_audio(path, 16000)


@pytest.mark.parametrize("name", ["list.m3u8", "list.wav", "list.ffconcat"])
@pytest.mark.parametrize(
    "text",
    [
        "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{target}\n#EXT-X-ENDLIST\n",
        "ffconcat version 1.0\nfile '{target}'\n",
    ],
)
def test_playlists_are_refused_and_open_nothing(name, text, tmp_path):
    write_tones(tmp_path / "secret.wav", 1)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        for target in ("secret.wav", f"http://127.0.0.1:{listener.getsockname()[1]}/a.wav"):
            (tmp_path / name).write_text(text.format(target=target))
            with pytest.raises(AmrError, match="not an audio or video file"):
                read_audio(tmp_path / name, 16000)
        with pytest.raises(BlockingIOError):
            listener.accept()


@pytest.mark.parametrize("header", ["true", "blank"])
def test_a_tiny_file_of_long_silence_is_refused_before_decoding(header, tmp_path, monkeypatch):
    monkeypatch.setenv("AMR_MAX_HOURS", "0.05")
    soundfile.write(path := tmp_path / "long.flac", np.zeros(8000 * 200, np.int16), 8000)
    if header == "blank":  # FLAC's count of samples may be 0, for unknown
        data = bytearray(path.read_bytes())
        data[22:26] = bytes(4)
        path.write_bytes(data)
    with pytest.raises(AmrError, match=r"limit of 0\.05 hours"):
        AudioReader(path, 16000)
