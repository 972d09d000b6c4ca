"""The timeline as one HTML file that needs no server and no network."""

from collections.abc import Sequence

from plotly.offline import get_plotlyjs

from amr_core.core.errors import AmrError
from amr_core.core.results import Result
from amr_core.formats.survey import FileInfo, FileResult, Survey
from amr_core.ui import views
from amr_core.ui.bundle import script, script_json
from amr_core.ui.hosted import renamed
from amr_core.ui.truth import member_ious, true_windows
from amr_core.ui.work import Query, SourceName, Truth, Work

_SPECTROGRAM_COLUMNS = 16000
_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:;
  script-src 'unsafe-inline'; style-src 'unsafe-inline'">
<title>Timeline</title>
<body style="margin: 0">
<div></div>
<script>{plotly}</script>
<script>{start}(document.querySelector("div"), {data})</script>
</html>
"""


def timeline_page(
    results: Sequence[Result],
    truth: Truth | None = None,
    name: str = "",
    queries: Sequence[Query] = (),
) -> str:
    """Queries on one recording. The page holds no audio, and of the file's path only its name.

    `queries` tell which label of the truth a result goes with, where its name does not.
    """
    paths = {result.recording.path for result in results}
    if len(paths) != 1:
        raise AmrError(f"A timeline draws one recording, not {len(paths)}.")
    recording, labels = results[0].recording, {query.name: query.label for query in queries}
    info = FileInfo.of(recording, name or recording.path.name)
    answers = {
        "overview": views.overview(recording, info.name),
        "spectrogram": [views.spectrogram(recording, 0, info.duration, _SPECTROGRAM_COLUMNS)],
    }
    work = Work(sources=[SourceName(kind="upload", name=info.name)], truth=truth)
    work.encoder = results[0].encoder
    for number, result in enumerate(results):
        query = Query(id=number, name=result.query, label=labels.get(result.query))
        query.threshold = result.threshold
        work.queries.append(query)
        survey = Survey([renamed(FileResult.of(result, info), info.name)])
        ranking = answers[f"ranking/{number}"] = views.ranking(survey, query, truth)
        answers[f"consensus/{number}"] = views.consensus(result)
        answers[f"members/{number}"] = views.members(result)
        if truth and ranking["truth"]:
            windows = true_windows(truth, ranking["truth"]["label"])[info.name]
            answers[f"ious/{number}"] = member_ious(result.members, windows)
    data = {"work": work.model_dump(), "answers": answers, "ticks": views.FREQUENCY_TICKS}
    start = script("standalone", "base.css", "panel.css", "timeline.css", "standalone.html")
    return _PAGE.format(plotly=get_plotlyjs(), start=start, data=script_json(data))
