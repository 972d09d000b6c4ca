"""Results as text, in the formats of other programs. One writer per format."""

import csv
import html
import io
import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate

from amr_core.core.errors import AmrError
from amr_core.core.recording import Recording
from amr_core.core.results import Result

# Control characters, line separators, changes of writing direction, and undecodable bytes.
_NOT_TEXT = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


@dataclass(frozen=True)
class _Hit:
    """A moment as it is written: times in whole milliseconds, and never empty."""

    result: Result
    file: str
    start: float
    end: float
    score: float
    votes: int

    @property
    def caption(self) -> str:
        return f"{_plain(self.result.query)} ({self.score:.2f})"


@dataclass(frozen=True)
class _Findings:
    searches: list[tuple[str, str]]  # query and encoder; at least one
    recordings: list[Recording]  # in the order given, with or without hits
    hits: list[_Hit]  # best first

    def in_time_order(self) -> list[_Hit]:
        return sorted(self.hits, key=lambda hit: (hit.start, hit.end))

    def of(self, search: tuple[str, str]) -> list[_Hit]:
        return [hit for hit in self.hits if (hit.result.query, hit.result.encoder) == search]


@dataclass(frozen=True)
class Format:
    """Call it with results to get their moments as text."""

    title: str
    suffix: str
    writer: Callable[[_Findings], str]
    several_files: bool = True

    def __call__(self, results: Sequence[Result], query: str = "", encoder: str = "") -> str:
        """`query` and `encoder` name the search when there is no result to name it."""
        recordings = list({result.recording.path: result.recording for result in results}.values())
        self.check_file_count(len(recordings))
        searches = list(dict.fromkeys((result.query, result.encoder) for result in results))
        return self.writer(_Findings(searches or [(query, encoder)], recordings, _hits(results)))

    def check_file_count(self, count: int) -> None:
        if count > 1 and not self.several_files:
            raise AmrError(
                f"The {self.title} format holds one recording, not {count}; "
                "search one file, or choose csv, json or raven."
            )


def _hits(results: Sequence[Result]) -> list[_Hit]:
    hits = []
    for result in results:
        for moment in result.moments:
            start = round(float(moment.start), 3)
            end = round(max(float(moment.end), start + 0.001), 3)
            hits.append(
                _Hit(result, moment.file, start, end, float(moment.score), len(moment.votes))
            )
    return sorted(hits, key=lambda hit: -hit.score)


def _plain(text: str) -> str:
    """Text that stays on its line and in its column, and cannot steer a terminal."""
    return _NOT_TEXT.sub(" ", text).strip()


def _cell(text: str) -> str:
    """Text that a spreadsheet shows and does not run."""
    text = _plain(text)
    return f"'{text}" if text.startswith(("=", "+", "-", "@")) else text


def _clock(seconds: float) -> str:
    minutes, milliseconds = divmod(round(seconds * 1000), 60_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{milliseconds / 1000:06.3f}"


def _lines(lines: Iterable[str]) -> str:
    return "".join(f"{line}\n" for line in lines)


def _table(findings: _Findings) -> str:
    blocks = []
    for query, encoder in findings.searches:
        rows = [
            f"{_clock(hit.start)}  {_clock(hit.end)}  {hit.score:5.2f}  "
            f"{f'{hit.votes}/{len(hit.result.members)}':>7}  {_plain(hit.file)}"
            for hit in findings.of((query, encoder))
        ]
        header = f"{'start':14}{'end':14}score  members  file"
        title = f'"{_plain(query)}" (encoder: {_plain(encoder)})'
        blocks.append(_lines([title, header, *rows] if rows else [title, "Nothing matches."]))
    return "\n".join(blocks)


def _fields(hit: _Hit) -> dict[str, object]:
    return {
        "file": hit.file,
        "start": hit.start,
        "end": hit.end,
        "score": round(hit.score, 4),
        "votes": hit.votes,
        "members": len(hit.result.members),
    }


def _json(findings: _Findings) -> str:
    """One object for one query, a list of them for several."""
    answers = [
        {
            "query": query,
            "encoder": encoder,
            "moments": [_fields(hit) for hit in findings.of((query, encoder))],
        }
        for query, encoder in findings.searches
    ]
    return json.dumps(answers[0] if len(answers) == 1 else answers, indent=2) + "\n"


def _csv(findings: _Findings) -> str:
    text = io.StringIO()
    columns = ["file", "start", "end", "score", "query", "votes", "members", "encoder"]
    writer = csv.DictWriter(text, columns, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    writer.writeheader()
    for hit in findings.hits:
        texts = {"file": hit.file, "query": hit.result.query, "encoder": hit.result.encoder}
        writer.writerow(_fields(hit) | {name: _cell(value) for name, value in texts.items()})
    return text.getvalue()


def _audacity(findings: _Findings) -> str:
    return _lines(
        f"{hit.start:.6f}\t{hit.end:.6f}\t{hit.caption}" for hit in findings.in_time_order()
    )


def _raven(findings: _Findings) -> str:
    """Raven lays several files end to end, so a file's times start where the last one's stop."""
    lengths = [recording.duration for recording in findings.recordings]
    paths = [recording.path for recording in findings.recordings]
    offsets = dict(zip(paths, accumulate(lengths, initial=0.0), strict=False))
    header = ["Selection", "View", "Channel", "Begin Time (s)", "End Time (s)", "Low Freq (Hz)"]
    header += ["High Freq (Hz)", "Query", "Confidence", "Begin Path", "File Offset (s)"]
    rows = [header]
    hits = sorted(findings.hits, key=lambda hit: offsets[hit.result.recording.path] + hit.start)
    for number, hit in enumerate(hits, 1):
        recording = hit.result.recording
        times = [f"{offsets[recording.path] + time:.6f}" for time in (hit.start, hit.end)]
        # The table has no quoting, yet spreadsheets take a leading quote for the start of one.
        query, file = (re.sub('^"', "'\"", _cell(text)) for text in (hit.result.query, hit.file))
        row = [str(number), "Spectrogram 1", "1", *times, "0.0", str(recording.sample_rate / 2)]
        rows.append([*row, query, f"{hit.score:.4f}", file, f"{hit.start:.6f}"])
    return _lines("\t".join(row) for row in rows)


def _vtt(findings: _Findings) -> str:
    cues = [
        f"\n{number}\n{_clock(hit.start)} --> {_clock(hit.end)}\n"
        f"{html.escape(hit.caption, quote=False)}\n"
        for number, hit in enumerate(findings.in_time_order(), 1)
    ]
    return "WEBVTT\n" + "".join(cues)


def _textgrid(findings: _Findings) -> str:
    """Praat's long text form: a tier for each query, and more where its moments overlap."""
    ends = [round(recording.duration, 3) for recording in findings.recordings]
    duration = max([0.001, *ends, *(hit.end for hit in findings.hits)])
    tiers = [
        (_plain(search[0]) or "moments", lane)
        for search in findings.searches
        for lane in _lanes(findings.of(search))
    ]
    lines = ['File type = "ooTextFile"', 'Object class = "TextGrid"', "", *_extent(0, duration)]
    lines += ["tiers? <exists>", f"size = {len(tiers)}", "item []:"]
    uses: Counter[str] = Counter()
    for number, (name, lane) in enumerate(tiers, 1):
        while uses[name]:  # readers look tiers up by name
            uses[name] += 1
            name = f"{name} {uses[name]}"
        uses[name] = 1
        lines += _block(f"item [{number}]:", _tier(name, lane, duration), depth=1)
    return _lines(lines)


def _lanes(hits: list[_Hit]) -> list[list[_Hit]]:
    """Deal hits into lanes without overlaps; the best come first and so get the first lane."""
    lanes: list[list[_Hit]] = [[]]
    for hit in hits:
        for lane in lanes:
            if all(hit.end <= other.start or other.end <= hit.start for other in lane):
                lane.append(hit)
                break
        else:
            lanes.append([hit])
    return lanes


def _tier(name: str, lane: list[_Hit], duration: float) -> list[str]:
    """A tier covers the whole recording, so the gaps are intervals too."""
    intervals, reached = [], 0.0
    for hit in sorted(lane, key=lambda hit: hit.start):
        intervals += [(reached, hit.start, ""), (hit.start, hit.end, hit.caption)]
        reached = hit.end
    intervals = [each for each in [*intervals, (reached, duration, "")] if each[0] < each[1]]
    lines = ['class = "IntervalTier"', f"name = {_quoted(name)}", *_extent(0, duration)]
    lines.append(f"intervals: size = {len(intervals)}")
    for number, (start, end, text) in enumerate(intervals, 1):
        lines += _block(f"intervals [{number}]:", [*_extent(start, end), f"text = {_quoted(text)}"])
    return lines


def _block(title: str, body: list[str], depth: int = 0) -> list[str]:
    return ["    " * depth + line for line in [title, *(f"    {line}" for line in body)]]


def _extent(start: float, end: float) -> list[str]:
    return [f"xmin = {start:.3f}", f"xmax = {end:.3f}"]


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'


FORMATS = {
    "table": Format("Table", ".txt", _table),
    "json": Format("JSON", ".json", _json),
    "csv": Format("CSV", ".csv", _csv),
    "audacity": Format("Audacity", ".txt", _audacity, several_files=False),
    "raven": Format("Raven", ".selections.txt", _raven),
    "vtt": Format("WebVTT", ".vtt", _vtt, several_files=False),
    "textgrid": Format("TextGrid", ".TextGrid", _textgrid, several_files=False),
}
