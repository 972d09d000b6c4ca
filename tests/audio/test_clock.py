"""A recording's date and time, frame rate and timecode."""

import struct
from fractions import Fraction

import av
import numpy as np
import pytest
from media import join
from tones import write_tones

from amr_core.audio.clock import Timecode, start_time, timecode


def iso(path):
    time = start_time(path)
    return time and time.isoformat()


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("S4A03895_20190522_060000.wav", "2019-05-22T06:00:00"),
        ("20190522_060000.WAV", "2019-05-22T06:00:00"),
        ("20190522_060000T.WAV", "2019-05-22T06:00:00"),
        ("SM3_0+1_20190522$060000.wav", "2019-05-22T06:00:00"),
        ("24F3190361DA539A_20190522_060000_123.wav", "2019-05-22T06:00:00"),
        ("cam-20190522060000.mkv", "2019-05-22T06:00:00"),
        ("2019-05-22 06-00-07.mkv", "2019-05-22T06:00:07"),
        ("2019-05-22_06h00m07.mp3", "2019-05-22T06:00:07"),
        ("Screen Recording 2019-05-22 at 6.00.07\u202fPM.mov", "2019-05-22T18:00:07"),
        ("site_20190522_0630.flac", "2019-05-22T06:30:00"),
        ("20190522_060000-0001.wav", "2019-05-22T06:00:00"),
        ("20190522T060000+1000_REC.flac", "2019-05-22T06:00:00+10:00"),
        ("20190522T060000Z.wav", "2019-05-22T06:00:00+00:00"),
        ("20190522_060000_Zoo.wav", "2019-05-22T06:00:00"),
        ("20190522.wav", None),
        ("20190522_001.wav", None),
        ("22-05-2019 06.00.00.wav", None),
        ("190522_060000.wav", None),
        ("201905220600.wav", None),
        ("20191322_060000.wav", None),
        ("920190522_060000.wav", None),
    ],
)
def test_the_time_in_a_name(name, expected, tmp_path):
    assert iso(tmp_path / name) == expected


def wav_with(path, **chunks):
    tail = [
        name.encode() + struct.pack("<I", len(body)) + body + bytes(len(body) % 2)
        for name, body in chunks.items()
    ]
    return join(path, write_tones(path, 0.1), *tail)


def bext(stamp, samples=0):
    return bytes(320) + stamp + struct.pack("<Q", samples) + bytes(256)


@pytest.mark.parametrize(
    ("chunks", "expected"),
    [
        ({"guan": b"GUANO|Version: 1.0\nTimestamp: 2020-03-29T03:58:01+04:00\n"}, "03:58:01+04:00"),
        ({"guan": b"GUANO|Version:1.0\nTimestamp:2020-03-29 03:58:01-4:00\n"}, "03:58:01-04:00"),
        ({"guan": b"GUANO|Version: 1.0\nTimestamp: 2020-03-29T03:58:01.250"}, "03:58:01.250000"),
        ({"LIST": b"INFOICMT....Recorded at 03:58:01 29/03/2020 (UTC) by"}, "03:58:01+00:00"),
        ({"LIST": b"INFOICMT....Recorded at 03:58:01 29/03/2020 (UTC-3:30) by"}, "03:58:01-03:30"),
        ({"bext": bext(b"2020-03-2903:58:01")}, "03:58:01"),
        ({"bext": bext(b"2020:03:2903.58.01")}, "03:58:01"),
    ],
)
def test_the_time_in_a_wavs_metadata(chunks, expected, tmp_path):
    assert iso(wav_with(tmp_path / "a.wav", **chunks)) == f"2020-03-29T{expected}"


def test_a_recorders_stamp_outranks_the_name_and_the_name_an_editors(tmp_path):
    path = tmp_path / "20190522_060000.wav"
    assert iso(wav_with(path, guan=b"Timestamp: 2020-03-29T03:58:01")).startswith("2020")
    assert iso(wav_with(path, bext=bext(b"2020-03-2903:58:01"))).startswith("2019")


def video(path, rate=25, **tags):
    options = {"movflags": "use_metadata_tags"} if any("." in key for key in tags) else {}
    with av.open(str(path), "w", options=options) as container:
        container.metadata.update(tags)
        stream = container.add_stream("mpeg4", rate, width=64, height=48)
        image = av.VideoFrame.from_ndarray(np.zeros((48, 64, 3), np.uint8))
        for image.pts in range(50):
            container.mux(stream.encode(image))
        container.mux(stream.encode())
    return path


@pytest.mark.parametrize(
    ("name", "tags", "expected"),
    [
        ("a.mp4", {}, "04:00:00+00:00"),
        ("a.mkv", {}, "04:00:00+00:00"),
        (
            "a.mov",
            {"com.apple.quicktime.creationdate": "2019-05-22T06:00:00+0200"},
            "06:00:00+02:00",
        ),
        ("a.mp4", {"com.android.version": "12"}, "03:59:58+00:00"),
    ],
)
def test_a_phones_creation_time(name, tags, expected, tmp_path):
    path = video(tmp_path / name, creation_time="2019-05-22T04:00:00Z", **tags)
    assert iso(path) == f"2019-05-22T{expected}"


@pytest.mark.parametrize("name", ["a.mov", "a.mkv"])
@pytest.mark.parametrize(
    ("rate", "start", "frames"),
    [
        (Fraction(25), "01:00:00:10", 90010),
        (Fraction(24000, 1001), "01:00:00:00", 86400),
        (Fraction(30000, 1001), "01:01:00;02", 107892 + 1800),
    ],
)
def test_a_videos_rate_and_timecode(name, rate, start, frames, tmp_path):
    found = timecode(video(tmp_path / name, rate, timecode=start))
    assert found == Timecode(rate, start, float(frames / rate), (64, 48))


def test_a_broadcast_wavs_timecode(tmp_path):
    ixml = b"<SPEED><TIMECODE_RATE>25/1</TIMECODE_RATE></SPEED>"
    path = wav_with(tmp_path / "a.wav", bext=bext(bytes(18), 36000 * 16000), iXML=ixml)
    assert timecode(path) == Timecode(Fraction(25), seconds=36000)


def test_a_file_that_states_nothing(tmp_path):
    (tmp_path / "text.wav").write_text("not sound")
    for path in (
        write_tones(tmp_path / "a.wav", 1),
        tmp_path / "text.wav",
        tmp_path / "gone",
        tmp_path,
    ):
        assert (start_time(path), timecode(path)) == (None, Timecode())
