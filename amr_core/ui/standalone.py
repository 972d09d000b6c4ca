"""The timeline as one HTML file that needs no server and no network."""

import re
from collections.abc import Sequence

from plotly.offline import get_plotlyjs

from amr_core.core.errors import AmrError
from amr_core.core.results import Result
from amr_core.formats.survey import FileInfo
from amr_core.ui import views

# Each after those that it imports.
_MODULES = ("util", "series", "rows", "figure", "timeline", "list", "votes", "panel", "standalone")
_SPECTROGRAM_COLUMNS = 16000


def timeline_page(results: Sequence[Result]) -> str:
    """Queries on one recording. The page holds no audio, and of the file's path only its name."""
    paths = {result.recording.path for result in results}
    if len(paths) != 1:
        raise AmrError(f"A timeline draws one recording, not {len(paths)}.")
    recording = results[0].recording
    data = {
        "encoder": results[0].encoder,
        "threshold": min(result.threshold for result in results),
        "recording": views.overview(recording, FileInfo.of(recording, recording.path.name)),
        "spectrogram": views.spectrogram(recording, 0, recording.duration, _SPECTROGRAM_COLUMNS),
        "answers": [views.proposals(result) | views.consensus(result) for result in results],
    }
    modules = "".join(views.static(f"{name}.js") for name in _MODULES)
    return views.page(
        "standalone.html",
        data,
        style=views.static("page.css") + views.static("panel.css"),
        plotly=get_plotlyjs(),
        script=re.sub(r"(?m)^import .*\n", "", modules),
    )
