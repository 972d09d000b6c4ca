"""Figures as plain text, and as a web page that needs nothing beside it."""

import html
from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass

from amr_core.evaluation.analysis import HIT_IOU, Analysis, Miss
from amr_core.evaluation.metrics import METRICS
from amr_core.evaluation.pruning import Pruned
from amr_core.formats.markers import one_line

Table = list[list[str]]  # the first row is the header

_COLOURS = {"found": "#0072b2", "ranking": "#e69f00", "coverage": "#8c8c8c"}
_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
<style>
body {{ font: 16px/1.5 system-ui, sans-serif; color: #222; background: #fff;
  max-width: 52rem; margin: 2rem auto; padding: 0 1rem; }}
h1 {{ font-size: 1.5rem; overflow-wrap: anywhere; }}
h2 {{ font-size: 1.15rem; margin: 2.5rem 0 0; }}
table {{ border-collapse: collapse; margin: 1rem 0; font-variant-numeric: tabular-nums; }}
th, td {{ padding: 0.25rem 0.75rem; text-align: right; border-bottom: 1px solid #ddd; }}
tr > :first-child {{ text-align: left; padding-left: 0; overflow-wrap: anywhere; }}
</style>
<h1>{title}</h1>
<p>{queries} queries. Figures are in percent.</p>
{metrics}
<h2>Matches by threshold</h2>
<p>A match is right if it has an IoU of 0.5 with a true window, or lies four fifths within true
windows. A true window is found by the same rule.</p>
{detection}
<h2>Oracle recall by pool depth</h2>
<p>Queries with a hit at IoU {hit} among their first predictions: what perfect ranking would
make of R1@{hit}.</p>
{recall}
<h2>Failures by moment length</h2>
<p>A ranking failure has a hit below the first place; a coverage failure has none. A query's
length is the median of its true windows.</p>
{failures}
{lengths}
{members}
<h2>Worst queries</h2>
<p>Those whose first prediction is no hit, lowest mAP first. The IoU and the score are of that
prediction.</p>
{worst}
</html>
"""


@dataclass(frozen=True)
class Evaluation:
    figures: Mapping[str, float]
    members: Mapping[str, Mapping[str, float]]  # each one's figures, by name; may be empty
    analysis: Analysis | None = None
    worst: Sequence[Miss] = ()


def aligned(table: Sequence[Sequence[str]]) -> str:
    """A table as text: the first column to the left, the others to the right."""
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    rows = ([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])] for row in table)
    return "\n".join("  ".join(row).rstrip() for row in rows)


def evaluation_text(evaluation: Evaluation) -> str:
    figures = evaluation.figures
    tables = [[[name, f"{value:.2f}"] for name, value in figures.items()]]
    if analysis := evaluation.analysis:
        recall = [["Pool depth", f"Oracle recall at IoU {HIT_IOU}"]]
        recall += [[str(depth), f"{value:.2f}"] for depth, value in analysis.oracle_recall.items()]
        tables = [_metrics(figures, analysis), _detection(analysis), _lengths(analysis), recall]
    if evaluation.members:
        tables.append(_members(evaluation))
    if evaluation.worst:
        tables.append(_worst(evaluation.worst))
    return "\n\n".join(map(aligned, tables))


def pruning_text(pruned: Pruned, figures: Mapping[str, Mapping[str, Mapping[str, float]]]) -> str:
    """`figures` has the member count and the metrics by data set, then by stage."""
    lines = [
        f"Pass {number}: mAP {each.before:.2f} to {each.after:.2f}, "
        f"dropped {', '.join(each.dropped) or 'none'}"
        for number, each in enumerate(pruned.history, 1)
    ]
    table = [["", "Members", *METRICS]] + [
        [f"{split}, {stage}", str(row["members"]), *(f"{row[name]:.2f}" for name in METRICS)]
        for split, stages in figures.items()
        for stage, row in stages.items()
    ]
    return "\n".join([*lines, f"Kept: {', '.join(pruned.survivors)}", "", aligned(table)])


def evaluation_page(title: str, evaluation: Evaluation) -> str:
    figures, analysis = evaluation.figures, evaluation.analysis
    assert analysis is not None
    recall, failures = _plots(analysis)
    members = f"<h2>Each member alone</h2>\n{_html_table(_members(evaluation))}"
    return _PAGE.format(
        title=html.escape(title),
        queries=analysis.outcomes.queries,
        hit=HIT_IOU,
        metrics=_html_table(_metrics(figures, analysis)),
        detection=_html_table(_detection(analysis)),
        lengths=_html_table(_lengths(analysis)),
        members=members if evaluation.members else "",
        worst=_html_table(_worst(evaluation.worst)) if evaluation.worst else "<p>None.</p>",
        recall=recall,
        failures=failures,
    )


def _metrics(figures: Mapping[str, float], analysis: Analysis) -> Table:
    table = [["Metric", "Value", "95% interval"]]
    for name, value in figures.items():
        table.append([name, f"{value:.2f}", "{:.2f} to {:.2f}".format(*analysis.intervals[name])])
    extras = {"Boundary tightness": analysis.tightness, "AUROC, present or absent": analysis.auroc}
    return table + [[name, f"{each:.2f}", ""] for name, each in extras.items() if each is not None]


def _detection(analysis: Analysis) -> Table:
    names = ["Precision", "Recall", "F1 over time", "False an hour", "Absent rejected"]
    table = [["Threshold", "Matches", *names]]
    for threshold, row in analysis.detection.items():
        matches, *figures = astuple(row)
        cells = ("" if figure is None else f"{figure:.2f}" for figure in figures)
        table.append([str(threshold), str(matches), *cells])
    return table


def _lengths(analysis: Analysis) -> Table:
    table = [["Length", "Queries", f"R1@{HIT_IOU}", "Ranking failures", "Coverage failures", "mAP"]]
    for name, group in (analysis.by_length | {"all": analysis.outcomes}).items():
        shares = (group.found, group.ranking, group.coverage, group.mAP)
        table.append([name, str(group.queries), *(f"{share:.2f}" for share in shares)])
    return table


def _members(evaluation: Evaluation) -> Table:
    ranked = sorted(evaluation.members.items(), key=lambda pair: -pair[1]["mAP"])
    return [["Member", *METRICS]] + [
        [one_line(name), *(f"{figures[metric]:.2f}" for metric in METRICS)]
        for name, figures in [("All together", evaluation.figures), *ranked]
    ]


def _worst(misses: Sequence[Miss]) -> Table:
    table = [["Worst queries", "Recording", "qid", "mAP", "IoU", "Score", "First hit"]]
    for miss in misses:
        names = (one_line(str(name)) for name in (miss.query or "(examples)", miss.vid, miss.qid))
        figures = (f"{figure:.2f}" for figure in (miss.mAP, miss.iou, miss.score))
        table.append([*names, *figures, str(miss.first_hit or "none")])
    return table


def _html_table(table: Table) -> str:
    rows = (
        "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in row)
        for tag, row in zip(["th"] + ["td"] * (len(table) - 1), table, strict=True)
    )
    return "<table>" + "".join(f"<tr>{row}</tr>" for row in rows) + "</table>"


def _plots(analysis: Analysis) -> list[str]:
    import plotly.graph_objects as go  # slow to import, and plain text has no use for it

    depths, recalls = list(analysis.oracle_recall), list(analysis.oracle_recall.values())
    recall = go.Figure(go.Scatter(x=depths, y=recalls, mode="lines+markers+text"))
    recall.update_traces(line_color=_COLOURS["found"], textposition="top center", cliponaxis=False)
    recall.update_xaxes(title="Predictions per query", type="log", tickvals=depths)

    groups = analysis.by_length
    failures = go.Figure(layout={"barmode": "stack"})
    for kind, colour in _COLOURS.items():
        failures.add_bar(
            x=[f"{name}<br>n = {group.queries}" for name, group in groups.items()],
            y=[getattr(group, kind) for group in groups.values()],
            name="Found" if kind == "found" else f"{kind.capitalize()} failure",
            marker_color=colour,
        )

    plots = []
    for name, figure in {"recall": recall, "failures": failures}.items():
        figure.update_traces(texttemplate="%{y:.1f}")
        figure.update_yaxes(title="Queries (%)", range=[0, 100], hoverformat=".2f")
        figure.update_layout(
            template="plotly_white",
            margin={"l": 50, "r": 10, "t": 30, "b": 50},
            legend={"orientation": "h", "y": 1.12, "traceorder": "normal"},
        )
        plots.append(
            figure.to_html(
                config={"displayModeBar": False},
                include_plotlyjs=figure is recall,
                full_html=False,
                default_height="360px",
                div_id=name,
            )
        )
    return plots
