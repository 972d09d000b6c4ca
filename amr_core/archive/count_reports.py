"""Counts as a table, CSV, JSON and a chart."""

import html
import json
from collections.abc import Sequence
from datetime import date, timedelta
from typing import Any

import plotly.graph_objects as go
from plotly.subplots import make_subplots

from amr_core.archive.counts import Count, Unit
from amr_core.evaluation.report import aligned
from amr_core.formats import export_tables
from amr_core.formats.markers import csv_text, join_lines, one_line
from amr_core.formats.survey import Survey

PAGE_TITLE = "<title>Counts</title>"
_PAGE = f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
{PAGE_TITLE}
<body style="font: 16px/1.5 system-ui, sans-serif; color: #222; background: #fff;
  max-width: 60rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere">
"""
_COLOUR = "#0072b2"
_SHARE = "Detected (% of time recorded)"
_HOVER = (
    "%{customdata[0]}<br>%{customdata[1]} moments<br>"
    "%{customdata[2]:.1f} s of %{customdata[3]:.1f} s<extra></extra>"
)


def as_table(counts: Sequence[Count], survey: Survey, by: Unit) -> str:
    lines = []
    for query, rows in _by_query(counts).items():
        table = [[by, "moments", "seconds detected", "seconds recorded"]]
        table += [
            [
                one_line(r.period),
                str(r.moments),
                f"{r.seconds_detected:.1f}",
                f"{r.seconds_recorded:.1f}",
            ]
            for r in rows
        ]
        lines += [export_tables.title(query, survey[0].encoder), aligned(table), ""]
    return join_lines([*lines, *export_tables.coverage_lines(survey)])


def as_csv(counts: Sequence[Count], survey: Survey, by: Unit) -> str:
    rows, coverage = [_fields(row, by) for row in counts], export_tables.coverage_cells(survey)
    header = [*rows[0], "encoder", *export_tables.COVERAGE_COLUMNS]
    return csv_text([header, *([*row.values(), survey[0].encoder, *coverage] for row in rows)])


def as_json(counts: Sequence[Count], survey: Survey, by: Unit) -> str:
    answer = {"encoder": survey[0].encoder} | export_tables.coverage_fields(survey)
    return json.dumps(answer | {"counts": [_fields(row, by) for row in counts]}, indent=2) + "\n"


def as_html(counts: Sequence[Count], survey: Survey, by: Unit) -> str:
    """A chart for each query, in a page that needs no network."""
    parts = [_PAGE]
    for number, (query, rows) in enumerate(_by_query(counts).items()):
        options = {"include_plotlyjs": not number, "full_html": False, "div_id": f"chart{number}"}
        parts.append(f"<h2>{html.escape(one_line(query))}</h2>")
        parts.append(chart(rows, by).to_html({"displayModeBar": False}, **options))
    notes = [f"Encoder: {survey[0].encoder}.", *export_tables.coverage_lines(survey)]
    return join_lines([*parts, f"<p>{'<br>'.join(map(html.escape, notes))}</p>", "</html>"])


def chart(counts: Sequence[Count], by: Unit) -> go.Figure:
    """One query's counts. They are drawn as shares, as periods differ in how much was recorded."""
    zones = {row.start_time.utcoffset() if row.start_time else "unknown" for row in counts}
    if by == "hour" and len(zones) == 1 and "unknown" not in zones:
        figure = _day_by_hour(counts)
    else:
        figure = go.Figure(_bars([_label(row) for row in counts], counts), {"height": 420})
        figure.update_xaxes(type="category", automargin=True)
        figure.update_yaxes(title=_SHARE, rangemode="nonnegative")
    return figure.update_layout(
        template="plotly_white", margin={"l": 70, "r": 10, "t": 10, "b": 50}
    )


def _day_by_hour(counts: Sequence[Count]) -> go.Figure:
    """Bars by hour of the day, above a grid of days and hours. Grey cells were not recorded."""
    cells = {(row.start_time.date(), row.start_time.hour): row for row in counts if row.start_time}
    recorded = sorted({day for day, _ in cells})
    # One empty row stands for each break between days.
    days: list[date] = sorted({*recorded, *(day + timedelta(1) for day in recorded[:-1])})
    totals = [Count("", f"{hour:02}:00", None) for hour in range(24)]
    for (_, hour), row in cells.items():
        totals[hour].moments += row.moments
        totals[hour].seconds_detected += row.seconds_detected
        totals[hour].seconds_recorded += row.seconds_recorded

    height = min(max(18 * len(days), 50), 600)
    figure = make_subplots(
        2, 1, shared_xaxes=True, row_heights=[240, height], vertical_spacing=0.04
    )
    middles = [hour + 0.5 for hour in range(24)]
    grid = [[cells.get((day, hour)) for hour in range(24)] for day in days]
    heatmap = go.Heatmap(
        x=middles,
        y=[day.isoformat() for day in days],
        z=[[row and _share(row) for row in rows] for rows in grid],
        customdata=[[_details(row) if row else [""] * 4 for row in rows] for rows in grid],
        hovertemplate=_HOVER,
        hoverongaps=False,
        colorscale=["#ffffff", "#56b4e9", "#003a5c"],
        zmin=0,
        zmax=max(map(_share, counts)) or 1,
        xgap=1,
        ygap=1 if len(days) < 100 else 0,
        colorbar={"ticksuffix": "%", "thickness": 14, "outlinewidth": 1},
    )
    figure.add_trace(_bars(middles, totals), 1, 1).add_trace(heatmap, 2, 1)
    area = {"x0": 0, "x1": 1, "y0": 0, "y1": 1, "xref": "x2 domain", "yref": "y2 domain"}
    figure.add_shape(type="rect", layer="below", fillcolor="#d9d9d9", line_color="#d9d9d9", **area)
    zone = next(iter(cells.values())).period[len("2019-05-22 06:00") :]
    figure.update_xaxes(range=[0, 24], dtick=2, showgrid=False, zeroline=False)
    figure.update_xaxes(title=f"Hour of the day{zone} (grey: not recorded)", row=2)
    figure.update_yaxes(title=_SHARE, rangemode="nonnegative", row=1)
    figure.update_yaxes(type="category", autorange="reversed", showgrid=False, row=2)
    return figure.update_layout(height=height + 320, showlegend=False)


def _bars(places: Sequence[object], counts: Sequence[Count]) -> go.Bar:
    return go.Bar(
        x=places,
        y=[*map(_share, counts)],
        customdata=[*map(_details, counts)],
        hovertemplate=_HOVER,
        marker_color=_COLOUR,
    )


def _share(row: Count) -> float:
    return 100 * row.seconds_detected / (row.seconds_recorded or 1)


def _label(row: Count) -> str:
    return html.escape(one_line(row.period), quote=False)  # Plotly reads tags in its texts


def _details(row: Count) -> list[object]:
    return [_label(row), row.moments, row.seconds_detected, row.seconds_recorded]


def _fields(row: Count, by: Unit) -> dict[str, Any]:
    return {
        "query": row.query,
        by: row.period,
        "clock_time": row.start_time.isoformat() if row.start_time else None,
        "moments": row.moments,
        "seconds_detected": round(row.seconds_detected, 3),
        "seconds_recorded": round(row.seconds_recorded, 3),
    }


def _by_query(counts: Sequence[Count]) -> dict[str, list[Count]]:
    groups: dict[str, list[Count]] = {}
    for row in counts:
        groups.setdefault(row.query, []).append(row)
    return groups
