"""Markers for video editors, as OpenTimelineIO reads them."""

from fractions import Fraction
from xml.etree import ElementTree

import av
import numpy as np
import pytest
from test_exports import result

from amr_core import read_labels
from amr_core.formats.exports import FORMATS

otio = pytest.importorskip("opentimelineio", reason="it has no wheel for the newest Python")

SPANS = [(12, 15.1, 0.9), (600, 602, 0.8)]


def camera_file(path, rate, timecode):
    with av.open(str(path), "w") as container:
        container.metadata["timecode"] = timecode
        picture = container.add_stream("mpeg4", rate, width=64, height=48)
        sound = container.add_stream("pcm_s16le", 8000, layout="mono")
        for _ in range(5):
            frame = av.VideoFrame.from_ndarray(np.zeros((48, 64, 3), np.uint8), "rgb24")
            container.mux(picture.encode(frame))
        samples = av.AudioFrame.from_ndarray(np.zeros((1, 1600), np.int16), layout="mono")
        samples.sample_rate = 8000
        container.mux([*sound.encode(samples), *picture.encode(), *sound.encode()])
    return result(SPANS, file=str(path))


@pytest.mark.parametrize(
    ("rate", "start", "expected"),
    [
        (25, "10:00:00:00", ["10:00:12:00", "10:10:00:00"]),
        (Fraction(24000, 1001), "01:00:00:00", ["01:00:11:23", "01:09:59:09"]),
        (Fraction(30000, 1001), "01:00:00:00", ["01:00:11:29", "01:09:59:12"]),
        (Fraction(30000, 1001), "01:00:00;00", ["01:00:11;29", "01:10:00;00"]),
        (50, "23:55:00:10", ["23:55:12:10", "00:05:00:10"]),
    ],
)
def test_markers_follow_the_sources_frame_rate_and_timecode(tmp_path, rate, start, expected):
    found = camera_file(tmp_path / "take 1.mov", rate, start)
    text = FORMATS["edl"]([found])
    assert [line.split()[6] for line in text.splitlines() if line[:1].isdigit()] == expected
    assert ("FCM: DROP FRAME" in text) == (";" in start)

    document = ElementTree.fromstring(FORMATS["fcpxml"]([found]))
    first = otio.opentime.from_timecode(start, float(rate)).value
    times = [Fraction(e.get("start")[:-1]) * rate for e in document.iterfind(".//marker")]
    assert times == [first + int(12 * rate), first + int(600 * rate)]
    assert document.find(".//format").get("width") == "64"

    for name in ("edl", "fcpxml"):
        (path := tmp_path / f"take 1.{name}").write_text(FORMATS[name]([found]))
        [label] = read_labels(path)
        assert (label.vid, label.query) == ("take 1", "dog")
        np.testing.assert_allclose(label.windows, np.array(SPANS)[:, :2], atol=1 / float(rate))


def test_an_edl_opens_in_opentimelineio(tmp_path):
    text = FORMATS["edl"]([camera_file(tmp_path / "a.mov", 25, "10:00:00:00")])
    clips = list(otio.adapters.read_from_string(text, "cmx_3600", rate=25).find_clips())
    assert [clip.source_range.start_time.to_seconds() for clip in clips] == [36012, 36600]
    assert clips[0].metadata["cmx_3600"]["comments"][0].endswith("|M:dog (0.90) |D:78")


def test_fcpxml_opens_in_opentimelineio(tmp_path):
    video = camera_file(tmp_path / "a b.mov", 25, "10:00:00:00")
    text = FORMATS["fcpxml"]([video, result(SPANS[:1], "<cat>")], fps=30)
    timelines = otio.adapters.read_from_string(text, "fcpx_xml")
    first, second = timelines.find_clips()
    assert first.media_reference.target_url == (tmp_path / "a b.mov").as_uri()
    assert second.media_reference.target_url == "a.wav"
    ranges = [(m.name, m.marked_range) for clip in (first, second) for m in clip.markers]
    assert [
        (n, r.start_time.to_seconds(), r.duration.value, r.duration.rate) for n, r in ranges
    ] == [
        ("dog (0.90)", 36012, 78, 25),
        ("dog (0.80)", 36600, 50, 25),
        ("<cat> (0.90)", 12, 93, 30),
    ]


def test_markers_that_start_together_get_a_frame_each():
    text = FORMATS["edl"]([result(SPANS[:1], query) for query in ("dog", "cat")])
    clips = otio.adapters.read_from_string(text, "cmx_3600", rate=24).find_clips()
    assert [clip.source_range.start_time.value for clip in clips] == [288, 289]
