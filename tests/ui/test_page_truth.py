"""Label files against the page's queries and matches."""

import numpy as np
import pytest

from amr_core import AmrError
from amr_core.ui.truth import found_at, label_for, read_truth


def test_labels_go_with_their_recordings_and_queries(tmp_path):
    rows = "file,start,end,label", "a.wav,1,2,dog", "a.wav,3,4,big_dog", "b.wav,5,6,rain"
    (path := tmp_path / "labels.csv").write_text("\n".join(rows))
    assert [label.text for label in read_truth(path, ["b.wav"]).labels] == ["rain"]
    truth = read_truth(path, ["one/a.wav", "b.wav"])
    texts = "Dog", "a dog barks | rain", "big dog", "a big dog barks", "hotdogs"
    assert [label_for(truth, text) for text in texts] == ["dog", "dog", "big_dog", "", ""]
    with pytest.raises(AmrError, match="may be one/a"):
        read_truth(path, ["one/a.wav", "two/a.wav"])


def test_a_true_window_is_found_by_one_match_or_by_several_together():
    spans = np.array([[0, 9, 0.9], [20, 24, 0.8], [24, 28.5, 0.4], [40, 41, 0.7]])
    assert found_at(np.array([[0.0, 10], [20, 30], [40, 50]]), spans) == [0.9, 0.4, None]


def test_the_visitor_is_told_of_another_recordings_name_and_of_dropped_labels(tmp_path, caplog):
    (path := tmp_path / "pond.txt").write_text("1\t2\tfrog\n3\t4\t\n")
    dropped = "pond.txt, line 2: dropped a label that has no text."
    assert read_truth(path, ["pond.wav"]).notices == [dropped]
    assert read_truth(path, ["yard.wav"]).notices == [
        "These labels are named for pond, but are shown on yard.wav.",
        dropped,
    ]
    assert not caplog.text
