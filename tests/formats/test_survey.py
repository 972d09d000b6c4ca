"""Reshaping and counting moments."""

import json
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from test_exports import result

from amr_core import AmrError
from amr_core.archive import Survey, count_moments, count_reports

SPANS = [(0.5, 2, 0.6), (2.3, 3, 0.9), (10, 10.2, 0.8), (13, 15, 0.1), (18, 19.5, 0.7)]


def spans(survey):
    return sorted((m.start, m.end, m.score) for each in survey for m in each.moments)


@pytest.mark.parametrize(
    ("edits", "expected"),
    [
        ({"merge": 0.3}, [(0.5, 3, 0.9), (10, 10.2, 0.8), (18, 19.5, 0.7)]),
        ({"min_length": 1.5}, [(0.5, 2, 0.6), (18, 19.5, 0.7)]),
        ({"merge": 0.3, "min_length": 2}, [(0.5, 3, 0.9)]),
        ({"handles": 1}, [(0, 4, 0.9), (9, 11.2, 0.8), (17, 20, 0.7)]),
        ({"handles": 1, "min_length": 0.5, "invert": True}, [(4, 17, 1)]),
        ({"min_length": 9, "invert": True}, [(0, 20, 1)]),
    ],
)
def test_edits_reshape_the_matches_and_leave_out_the_guesses(edits, expected):
    assert spans(Survey.of([result(SPANS, duration=20)]).edited(**edits)) == expected


def test_a_length_cannot_be_negative():
    with pytest.raises(AmrError, match="0 or more seconds"):
        Survey().edited(handles=-1)


def test_the_best_moments_are_chosen_for_each_query_across_files():
    results = [result(SPANS), result([(1, 2, 0.85)], file="b.wav"), result(SPANS[:1], "cat")]
    assert [len(each.moments) for each in Survey.of(results).best(2)] == [1, 1, 1]


def rows(survey, by):
    counts = count_moments(survey, by)
    return [(c.period, c.moments, c.seconds_detected, c.seconds_recorded) for c in counts]


NIGHT = [
    result([], file="b_20190523_050000.wav", duration=10),
    result(
        [(1790, 1820, 0.9), (5, 6, 0.8), (7, 9, 0.2)], file="a_20190522_233000.wav", duration=5500
    ),
]


def test_counts_split_at_the_hour_and_keep_their_zeros():
    assert rows(Survey.of(NIGHT), "hour") == [
        ("2019-05-22 23:00", 2, 11, 1800),
        ("2019-05-23 00:00", 0, 20, 3600),
        ("2019-05-23 01:00", 0, 0, 100),
        ("2019-05-23 05:00", 0, 0, 10),
    ]
    assert rows(Survey.of(NIGHT), "day") == [
        ("2019-05-22", 2, 11, 1800),
        ("2019-05-23", 0, 20, 3710),
    ]
    assert [row[1:] for row in rows(Survey.of(NIGHT), "file")] == [(0, 0, 10), (2, 31, 5500)]


def test_a_stated_zone_is_kept_apart_and_a_file_without_a_date_is_counted_from_its_start():
    files = "a.wav", "20190522_060000.wav", "20190522T060000Z.wav"
    survey = Survey.of([result([(1, 2, 0.9)], file=file, duration=3600) for file in files])
    periods = ["2019-05-22 06:00", "2019-05-22 06:00 UTC", "a.wav, hour 1"]
    assert rows(survey, "hour") == [(period, 1, 1, 3600) for period in periods]


def test_the_chart_tells_a_silent_hour_from_one_that_was_not_recorded():
    bars, grid = count_reports.chart(count_moments(Survey.of(NIGHT)), "hour").data
    assert grid.y == ("2019-05-22", "2019-05-23")
    assert list(grid.z[1][:6]) == [pytest.approx(20 / 36), 0, None, None, None, 0]
    assert bars.y[23] == pytest.approx(11 / 18)


def test_users_text_stays_text_in_every_report_of_counts():
    survey = Survey.of([result(query="=<b>dog", file="</script><i>.wav")])
    counts = count_moments(survey, "file")
    assert '"\'=<b>dog"' in count_reports.as_csv(counts, survey, "file")
    assert (
        json.loads(count_reports.as_json(counts, survey, "file"))["counts"][0]["query"] == "=<b>dog"
    )
    page = count_reports.as_html(counts, survey, "file")
    assert "<b>dog" not in page and "<i>.wav" not in page


@settings(derandomize=True, deadline=None, max_examples=50)
@given(
    st.lists(st.tuples(st.integers(0, 7000), st.integers(1, 4000)), max_size=6),
    st.fixed_dictionaries(
        {name: st.integers(0, 900) for name in ("merge", "min_length", "handles")}
    ),
    st.sampled_from(["hour", "day", "file"]),
)
def test_the_matches_and_their_inverse_cover_the_recording_once(drawn, edits, by):
    drawn = [(start, start + length, 0.9) for start, length in drawn]
    survey = Survey.of([result(drawn, file="20190522_224107.wav", duration=11000)])
    kept, rest = (survey.edited(**edits, invert=flag) for flag in (False, True))
    assert all(first[1] < second[0] for first, second in pairwise(spans(rest)))
    assert sum(row[2] for each in (kept, rest) for row in rows(each, by)) == 11000
    assert sum(row[1] for row in rows(kept, by)) == len(spans(kept))
    assert sum(row[3] for row in rows(kept, by)) == 11000
