"""Every track, channel and part of a file is read, at the time that a player shows."""

import os
import struct

import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st
from media import decoded, encode, join, loud_spans
from numpy.testing import assert_allclose, assert_array_equal
from tones import times, tones, write_tones

from amr_core import AmrError
from amr_core.audio import chunks, parts
from amr_core.audio.decoding import read_audio
from amr_core.audio.downmix import Downmix
from amr_core.core.errors import RecordingError
from amr_core.core.recording import Selection

SPANS = np.array([[1.0, 2], [8, 9]])
VIDEOS = [
    ("mkv", "aac", "mpeg4"),
    ("webm", "libopus", "libvpx"),
    ("mp4", "aac", "mpeg4"),
    ("ts", "mp2", "mpeg2video"),
    ("mpg", "mp2", "mpeg2video"),
    ("nut", "pcm_s16le", "mpeg4"),
]


def sound(rate=48000, spans=SPANS, pitch="middle", seconds=10):
    return tones(seconds, [(pitch, *span) for span in spans], rate)


def assert_tones(path, expected, damaged=False, within=0.07):
    samples, recording = decoded(path)
    assert_allclose(loud_spans(samples), expected, atol=within)
    assert recording.damaged == damaged


@pytest.mark.parametrize(("suffix", "codec", "picture"), VIDEOS)
def test_all_tracks_are_searched_unless_one_is_chosen(
    suffix, codec, picture, tmp_path, tone_retriever
):
    tracks = sound(spans=[(1, 2)]), sound(spans=[(4, 5)], seconds=6)
    path = encode(tmp_path / f"a.{suffix}", codec, *tracks, picture=picture, late=3)
    for track, expected in {None: [[1, 2], [7, 8]], 1: [[1, 2]], 2: [[7, 8]]}.items():
        recording = tone_retriever.encode(path, track=track)
        assert (recording.selection, len(recording.tracks)) == (Selection(track), 2)
        found = tone_retriever.search(recording, "middle").moments
        assert_allclose(times(found), expected, atol=0.11)


def test_a_channel_can_be_chosen(tmp_path, tone_retriever):
    channels = np.stack([sound(16000, [span]) for span in SPANS], 1)
    soundfile.write(path := tmp_path / "a.wav", channels, 16000)
    for channel, expected in {None: SPANS, 1: SPANS[:1], 2: SPANS[1:]}.items():
        found = tone_retriever.search(tone_retriever.encode(path, channel=channel), "middle")
        assert_allclose(times(found.moments), expected, atol=0.11)


@pytest.mark.parametrize(
    ("choice", "message"),
    [
        ({"track": 2}, "no track 2; it has 1"),
        ({"channel": 3}, "no channel 3; it has 1"),
        ({"track": 0}, "from 1 on"),
        ({"channel": "left"}, "whole number"),
    ],
)
def test_a_choice_that_the_file_lacks_is_named(choice, message, tmp_path, tone_retriever):
    with pytest.raises(AmrError, match=message):
        tone_retriever.encode(write_tones(tmp_path / "a.wav", 1), **choice)


def test_a_track_that_cannot_be_decoded_is_reported(tmp_path, tone_retriever, caplog):
    path = encode(tmp_path / "a.mka", "ac3", sound(), sound())
    path.write_bytes(path.read_bytes().replace(b"A_AC3", b"A_XYZ", 1))
    for _ in ("encoded", "cached"):
        (notice,) = tone_retriever.encode(path).notices
        assert notice.startswith("Track 1 ") and notice in caplog.text


@pytest.mark.parametrize("gains", [(1, -1), (1, -0.7), (0, 1, 0, -1), (1, 1, -1, -1, 0, 0)])
@pytest.mark.parametrize("noise", ["shared", "separate"])
def test_opposed_channels_do_not_cancel(gains, noise, tmp_path):
    shape = (160000, 1 if noise == "shared" else len(gains))
    samples = sound(16000)[:, None] * gains + np.random.default_rng(1).normal(0, 0.005, shape)
    soundfile.write(tmp_path / "a.wav", samples, 16000)
    assert_tones(tmp_path / "a.wav", SPANS)
    expected = 0.2 * np.abs(gains).mean()
    assert read_audio(tmp_path / "a.wav", 16000).max() == pytest.approx(expected, abs=0.025)


@pytest.mark.parametrize(("kind", "decibels"), [("tone", 3), ("tone", -12), ("hiss", 0)])
def test_an_opposed_sound_does_not_cancel_under_noise(kind, decibels):
    random = np.random.default_rng(0)
    wave = 2**0.5 * np.sin(0.4 * np.arange(8000)) if kind == "tone" else random.normal(size=8000)
    wave *= 0.01 * 10 ** (decibels / 20)
    block = np.outer(wave, [1, -1]) + random.normal(0, 0.01, (8000, 2))
    mixed = Downmix()(block.astype(np.float32))
    assert mixed @ wave / (wave @ wave) == pytest.approx(2, abs=0.2)


@pytest.mark.parametrize("gain", [0.1, 1, 10])
def test_an_opposed_sound_and_one_in_the_centre_are_both_kept(gain):
    centre, side = (0.01 * np.sin(step * np.arange(8000)) for step in (0.02, 0.9))
    block = np.stack([centre + gain * side, centre - gain * side], axis=1)
    block += np.random.default_rng(0).normal(0, 0.001, block.shape)
    mixed = Downmix()(block.astype(np.float32))
    for wave in (centre, gain * side):
        assert mixed @ wave / (wave @ wave) == pytest.approx(2, abs=0.1)


@pytest.mark.parametrize("lag", [3, 10, 25])
def test_spaced_microphones_are_simply_added(lag):
    wave = np.random.default_rng(0).normal(0, 0.1, 8000 + lag).astype(np.float32)
    block = np.stack([wave[lag:], wave[:-lag]], axis=1)
    assert_allclose(Downmix()(block), block.sum(1), atol=1e-6)


def test_opposed_tracks_do_not_cancel(tmp_path):
    assert_tones(encode(tmp_path / "a.mov", "pcm_s16le", sound(), -sound()), SPANS)


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.integers(2, 8), st.floats(0, 1), st.floats(-0.4, 1), st.floats(-0.5, 0.5))
def test_ordinary_channels_are_simply_added(channels, width, gain, offset):
    random = np.random.default_rng(0)
    block = random.normal(0, 0.1, (8000, 1)) + width * random.normal(0, 0.1, (8000, channels))
    block[:, 1] *= gain
    block = (block + offset * (-1) ** np.arange(channels)).astype(np.float32)
    assert_allclose(Downmix()(block), block.sum(1), atol=1e-5)


@pytest.mark.parametrize(
    ("suffix", "codec", "picture"), [*VIDEOS, ("flv", "aac", "flv"), ("wmv", "wmav2", "wmv2")]
)
def test_a_late_start_and_lost_frames_keep_the_players_times(suffix, codec, picture, tmp_path):
    path, within = tmp_path / f"a.{suffix}", 0.11 if suffix == "wmv" else 0.07
    for late in (4.9, 30):
        assert_tones(
            encode(path, codec, sound(), picture=picture, late=late), SPANS + late, within=within
        )
    assert_tones(encode(path, codec, sound(), picture=picture, lost=(3, 6.5)), SPANS, within=within)


def test_a_broadcast_starts_at_zero_whatever_its_first_timestamp(tmp_path):
    assert_tones(encode(tmp_path / "a.ts", "mp2", sound(), late=5000), SPANS)


@pytest.mark.parametrize(("name", "codec"), [("a.flac", "flac"), ("a.opus", "libopus")])
def test_times_hold_after_bytes_are_lost(name, codec, tmp_path):
    data = encode(path := tmp_path / name, codec, sound()).read_bytes()
    join(path, data[: len(data) * 3 // 10], data[len(data) // 2 :])
    assert_allclose(loud_spans(decoded(path)[0]), SPANS, atol=0.07)


@pytest.mark.parametrize(
    ("suffix", "first", "second"),
    [
        ("ogg", "vorbis", "vorbis"),
        ("ogg", "libopus", "flac"),
        ("flac", "flac", "flac"),
        ("mka", "aac", "flac"),
        ("m4a", "aac", "aac"),
        ("flv", "aac", "aac"),
        ("wav", "pcm_s16le", "pcm_u8"),
        ("aiff", "pcm_s16be", "pcm_s24be"),
        ("mp3", "mp3", "mp3"),
        ("aac", "aac", "aac"),
        ("ts", "mp2", "mp2"),
        ("wv", "wavpack", "wavpack"),
    ],
)
def test_joined_files_are_read_to_the_end(suffix, first, second, tmp_path):
    one = encode(tmp_path / f"1.{suffix}", first, sound())
    stereo = np.tile(sound(32000)[:, None], 2)
    two = encode(tmp_path / f"2.{suffix}", second, stereo, rate=32000)
    assert_tones(join(tmp_path / "joined", one, two), [*SPANS, *SPANS + 10], within=0.15)


@pytest.mark.parametrize(
    "other", [{"picture": "mpeg2video"}, {"mpegts_start_pid": "300", "mpegts_pmt_start_pid": "99"}]
)
def test_joined_broadcasts_may_list_other_streams(other, tmp_path):
    one = encode(tmp_path / "1.ts", "mp2", sound())
    two = encode(tmp_path / "2.ts", "aac", sound(), **other)
    expected = [*SPANS, *SPANS + 10, *SPANS + 20]
    assert_tones(join(tmp_path / "joined.ts", one, two, one), expected, within=0.15)


@pytest.mark.parametrize("kind", ["WAV", "FLAC"])
def test_a_flood_of_joined_files_is_refused(kind, tmp_path):
    soundfile.write(path := tmp_path / "a", np.zeros(1), 8000, format=kind)
    with pytest.raises(RecordingError, match="over 10,000 files"):
        read_audio(join(path, path.read_bytes() * 11_000), 8000)


def test_tags_between_joined_mp3s_are_not_damage(tmp_path):
    mp3 = encode(tmp_path / "a.mp3", "mp3", sound(), id3v2_version="0")
    cover = b"ID3\3\0\0\0\x20\0\0" + np.random.default_rng(0).bytes(2**19)
    path = join(tmp_path / "joined.mp3", mp3, b"TAG".ljust(128), cover, mp3, b"APETAGEX" * 9, mp3)
    assert_tones(path, [*SPANS, *SPANS + 10, *SPANS + 20], within=0.15)


def test_telephone_formats(tmp_path):
    soundfile.write(tmp_path / "a.gsm", sound(8000), 8000, "GSM610", format="RAW")
    soundfile.write(tmp_path / "a.ul", sound(8000), 8000, "ULAW", format="RAW")
    soundfile.write(tmp_path / "wav.gsm", sound(8000), 8000, format="WAV")
    for name in ("a.gsm", "a.ul", "wav.gsm"):
        assert_tones(tmp_path / name, SPANS)


def test_pauses_in_amr_are_not_damage(tmp_path):
    speech = bytes.fromhex("04fe0d9ff29f00338fe1f4ca28")
    pause = bytes.fromhex("4426e9b38120") + b"\x7c" * 49  # comfort noise, then no data: one second
    path = join(tmp_path / "a.amr", b"#!AMR\n", pause, speech * 50, pause * 3, speech * 50, pause)
    samples, recording = decoded(path)
    assert (recording.duration, recording.damaged) == (7, False)
    speech_alone = read_audio(join(path, b"#!AMR\n", speech * 50), 16000)
    levels = samples.reshape(7, -1).std(1)
    assert_allclose(levels[[1, 5]], speech_alone.std(), rtol=0.5)


CHUNKED = ["WAV", "RF64", "W64", "AIFF", "CAF", "AU"]


def stale_header(path, kind, stated, subtype="PCM_16"):
    """All of `sound`, behind the header that a recorder had written after `stated` seconds."""
    versions = []
    for seconds in (stated, 10):
        soundfile.write(path, sound(8000)[: seconds * 8000], 8000, subtype, format=kind)
        versions.append(path.read_bytes())
    width = {"PCM_U8": 1, "PCM_16": 2, "PCM_24": 3}[subtype]
    header = len(versions[1]) - 80000 * width
    return join(path, versions[0][:header], versions[1][header:])


@pytest.mark.parametrize("stated", [0, 3])
@pytest.mark.parametrize("kind", CHUNKED)
def test_audio_beyond_the_stated_length_is_read(kind, stated, tmp_path):
    assert_tones(stale_header(tmp_path / "a", kind, stated), SPANS)
    assert len(read_audio(tmp_path / "a", 8000)) == 80000


@pytest.mark.parametrize(
    ("kind", "subtype"), [("WAV", "PCM_U8"), ("WAV", "PCM_24"), ("AIFF", "PCM_24")]
)
def test_more_audio_than_a_size_can_state_is_read_in_parts(kind, subtype, tmp_path, monkeypatch):
    monkeypatch.setattr(chunks, "_LARGEST_DATA", 25_000)
    samples, recording = decoded(stale_header(tmp_path / "a", kind, 3, subtype), 8000)
    assert_allclose(samples, sound(8000), atol=0.01)
    assert not recording.damaged


def test_a_size_that_wrapped_at_4_gb(tmp_path):
    data = write_tones(path := tmp_path / "a.wav", 1).read_bytes()
    with path.open("r+b") as file:  # sparse
        file.seek(44 + 2**32)
        file.write(data[44:] + b"LIST" + struct.pack("<I", 2000) + b"x" * 2000)
    with path.open("rb") as file:
        found = list(chunks.chunked_parts(parts.whole_file(file)))
    assert sum(part.end - part.start for part in found) == 2**32 + 32000


@pytest.mark.parametrize("kind", [*CHUNKED, "FLAC"])
def test_gigabytes_of_zeros_after_the_audio_are_not_read(kind, tmp_path, monkeypatch):
    soundfile.write(path := tmp_path / "a", sound(8000), 8000, format=kind)
    os.truncate(path, path.stat().st_size + 2**32)
    total, read = [0], parts.Part.read

    def counted(part, offset, count):
        total[0] += len(data := read(part, offset, count))
        assert total[0] < 2**28
        return data

    monkeypatch.setattr(parts.Part, "read", counted)
    samples, recording = decoded(path)
    assert_allclose(loud_spans(samples), SPANS, atol=0.03)
    assert recording.duration == pytest.approx(10, abs=0.6)


@pytest.mark.parametrize(
    "tail",
    [
        b"guan" + struct.pack("<I", 5000) + b"x" * 5000,
        b"abcd" + struct.pack("<I", 3001) + b"x" * 3001 + b"\0efgh" + bytes(4),
        b"LIST" + struct.pack("<I", 9000) + b"cut short" * 500,
        b"ID3\3" + b"x" * 9000,
        b"TAG".ljust(128),
    ],
    ids=lambda tail: tail[:3].decode(),
)
@pytest.mark.parametrize("samples", [8000, 8001], ids=["even", "odd"])
def test_metadata_after_the_audio_is_not_sound(tail, samples, tmp_path):
    soundfile.write(path := tmp_path / "a.wav", sound(8000)[:samples], 8000, "PCM_U8")
    assert_array_equal(
        read_audio(join(tmp_path / "b.wav", path, tail), 8000), read_audio(path, 8000)
    )


@pytest.mark.parametrize(
    ("channels", "rate", "message"),
    [(65, 8000, "65 channels"), (1, 2_000_000_000, "sample rate"), (1, 1, "sample rate")],
)
def test_absurd_formats_are_refused_as_one_recordings_fault(channels, rate, message, tmp_path):
    soundfile.write(tmp_path / "a.wav", np.zeros((100, channels)), rate, "PCM_U8")
    with pytest.raises(RecordingError, match=message):
        read_audio(tmp_path / "a.wav", 16000)


def test_a_packet_that_states_days_does_not_make_a_file_long(tmp_path):
    data = bytearray(encode(path := tmp_path / "a.ogg", "vorbis", sound()).read_bytes())
    page = data.rfind(b"OggS")
    before = data.rfind(b"OggS", 0, page)
    (position,) = struct.unpack_from("<q", data, before + 6)
    struct.pack_into("<q", data, page + 6, position + 1)  # ends before its last packet starts
    data[page + 22 : page + 26] = bytes(4)
    crc = 0
    for byte in data[page:]:
        crc ^= byte << 24
        for _ in range(8):
            crc = (crc << 1) ^ (0x104C11DB7 if crc & 2**31 else 0)
    struct.pack_into("<I", data, page + 22, crc)
    assert decoded(join(path, bytes(data)))[1].duration == pytest.approx(10, abs=1)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    st.sampled_from(["WAV", "RF64", "W64", "AIFF", "CAF", "FLAC", "OGG", "MP3"]),
    st.lists(st.tuples(st.integers(0, 120), st.integers(0, 255)), min_size=1, max_size=4),
)
def test_a_corrupt_header_gives_sound_or_one_sentence(tmp_path_factory, kind, changes):
    path = tmp_path_factory.mktemp("corrupt") / "a"
    soundfile.write(path, tones(0.5, rate=8000), 8000, format=kind)
    data = bytearray(path.read_bytes())
    for offset, value in changes:
        data[offset] = value
    try:
        assert np.isfinite(read_audio(join(path, bytes(data)), 8000)).all()
    except RecordingError as error:
        assert str(error).startswith("a ")
