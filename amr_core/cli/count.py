"""`amr count`."""

import logging
from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from amr_core.cli.options import Engine, engine_options
from amr_core.cli.output import print_text
from amr_core.cli.request import Request, request_options
from amr_core.runtime.files import check_distinct, check_output, starts_like, write_text

log = logging.getLogger(__name__)


@engine_options
@request_options
def count(
    engine: Engine,
    request: Request,
    by: Annotated[Literal["hour", "day", "file"], Option(help="What a row stands for.")] = "hour",
    output: Annotated[
        Literal["table", "csv", "json"], Option("--format", help="How to print the counts.")
    ] = "table",
    out: Annotated[Path | None, Option(help="A new file for the counts.")] = None,
    plot: Annotated[Path | None, Option(help="Write a chart as a stand-alone page.")] = None,
) -> None:
    """Count the moments, the seconds detected and the seconds recorded, by hour, day or file."""
    from amr_core.archive import count_reports as reports
    from amr_core.archive.counts import count_moments

    request.check()
    if out:
        check_output(out, request.inputs)
    if plot:
        check_output(plot, request.inputs, starts_like("<!doctype html>", reports.PAGE_TITLE))
    check_distinct(out, plot)

    survey = request.run(engine.load())
    counts = count_moments(survey, by)
    if by != "file" and (undated := sum(not info.start_time for info in survey.files)):
        message = "Files without a date and time: %d. Their %ss run from their start."
        log.warning(message, undated, by)
    write = {"table": reports.as_table, "csv": reports.as_csv, "json": reports.as_json}[output]
    print_text(write(counts, survey, by), out)
    if out or output != "table":
        log.info("%s", survey.coverage)
    if plot:
        write_text(plot, reports.as_html(counts, survey, by))
