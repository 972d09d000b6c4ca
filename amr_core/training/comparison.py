"""Several recipes' scores side by side."""

import json
from collections.abc import Mapping
from pathlib import Path

import plotly.graph_objects as go

from amr_core.core.errors import AmrError
from amr_core.ensemble.manifest import Manifest
from amr_core.heads.model import QDDETR
from amr_core.runtime.files import check_output, starts_like, write_text

COLUMNS = ("R1@0.5", "R1@0.7", "mAP")


def check_comparison_output(out: Path) -> None:
    check_output(out / "comparison.md", replaceable=starts_like("| Head parameters |"))
    check_output(out / "comparison.html", replaceable=starts_like("PlotlyConfig"))


def compare(runs: Mapping[str, Path], out: Path) -> str:
    """Write `comparison.md` and `comparison.html` from finished runs, and return the table."""
    lines = [["Recipe", "Encoder", "Head parameters", "Test set", *COLUMNS], ["---"] * 7]
    bars: dict[str, dict[str, float]] = {}
    for name, folder in runs.items():
        if not (folder / "scores.json").exists():
            raise AmrError(f"{name} cannot be compared: it names no labelled test data.")
        manifest = Manifest.load(folder)
        heads = [QDDETR.load(manifest.path_of(head)) for head in manifest.heads[:1]]
        size = sum(parameter.numel() for head in heads for parameter in head.parameters())
        encoder = (manifest.encoder.name or "archives") if manifest.encoder else "any"
        for test, scores in json.loads((folder / "scores.json").read_bytes()).items():
            figures = (f"{scores[metric]:.2f}" for metric in COLUMNS)
            lines.append([name, encoder, f"{size / 1e6:.2f} M", test, *figures])
            bars.setdefault(test, {})[name] = scores["R1@0.7"]
    table = "".join(f"| {' | '.join(line)} |\n" for line in lines)
    write_text(out / "comparison.md", table)
    chart = go.Figure(
        [
            go.Bar(name=test, x=list(scores), y=list(scores.values()))
            for test, scores in bars.items()
        ],
        {"yaxis_title": "R1@0.7 (%)", "template": "plotly_white", "showlegend": True},
    )
    write_text(out / "comparison.html", chart.to_html())
    return table
