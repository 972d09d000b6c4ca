"""What ten times the files, hours or moments cost, in processor time. The goal is at most 12 times.

python -m benchmarks.growth
"""

import gc
import time
import timeit
from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from amr_core import Moment, Retriever
from amr_core.archive import Survey, count_moments, count_reports
from amr_core.features.cache import FeatureCache
from amr_core.formats.exports import FORMATS, Format
from amr_core.formats.survey import FileResult
from amr_core.runtime.files import ASSETS
from benchmarks.made_archives import encode_folder, made_archive
from benchmarks.sets import print_table

QUERY = "a dog barks"


def seconds(call: Callable[[], object], repeats: int) -> float:
    """The least of several, with garbage collection on, as it is for users."""
    return min(timeit.repeat(call, gc.enable, time.process_time, repeats, 1))


def made_survey(model: FileResult, files: int, hours: int, moments: int) -> Survey:
    """Dated files of that many hours and moments each."""
    scores = np.random.default_rng(0).uniform(0.5, 1, moments).tolist()
    step, results = 3600 * hours / moments, []
    for number in range(files):
        path, start = Path(f"{number}.wav"), datetime(2024, 5, 1) + timedelta(hours=number * hours)
        info = replace(
            model.info, path=path, name=path.name, duration=3600 * hours, start_time=start
        )
        found = (Moment(path.name, i * step, (i + 0.5) * step, s) for i, s in enumerate(scores))
        results.append(replace(model, info=info, candidates=tuple(found)))
    return Survey(results)


def _count(survey: Survey) -> None:
    counts = count_moments(survey)
    for write in (count_reports.as_table, count_reports.as_csv, count_reports.as_json):
        write(counts, survey, "hour")


def _export(export: Format, survey: Survey) -> None:
    for part in [survey] if export.several_files else survey.by_file():
        export(part)


def output_rows(model: FileResult) -> Iterator[list[object]]:
    tasks: dict[str, Callable[[Survey], object]] = {
        "Count": _count,
        "Chart": lambda survey: count_reports.as_html(count_moments(survey), survey, "hour"),
        "Reshape": lambda survey: survey.edited(0.1, 0.1, 0.1).best(10**6).edited(invert=True),
    }
    tasks |= {f"Export `{name}`": partial(_export, export) for name, export in FORMATS.items()}
    sizes = [((100, 1, 5), (1000, 1, 5)), ((1, 4, 500), (1, 40, 5000)), ((1, 4, 500), (1, 4, 5000))]
    surveys = [[made_survey(model, *size) for size in pair] for pair in sizes]
    for name, task in tasks.items():
        times = ([seconds(partial(task, survey), 3) for survey in pair] for pair in surveys)
        yield [name, *(f"{large / small:.1f} ({large:.2f} s)" for small, large in times)]


def search_rows(retriever: Retriever, scratch: Path) -> Iterator[list[object]]:
    sources = encode_folder(retriever, ASSETS)
    retriever.cache = FeatureCache(scratch / "cache")
    for name, sizes in {
        "20 and 200 files of 10 s": [(20, 10), (200, 10)],
        "One file of 1 and of 10 hours": [(1, 3600), (1, 36000)],
    }.items():
        archives = [made_archive(retriever, sources, scratch / str(size), *size) for size in sizes]
        small, large = (seconds(partial(archive.search, QUERY), 2) for archive in archives)
        yield [name, f"{small:.2f} s", f"{large:.2f} s", large / small]


def main() -> None:
    retriever = Retriever("builtin")
    model = FileResult.of(retriever.search(retriever.encode(ASSETS / "yard.ogg"), QUERY))
    growths = ["1,000 files", "40 hours", "5,000 moments"]
    print_table(["Time over that of a tenth", *growths], output_rows(model))
    with TemporaryDirectory() as scratch:
        print_table(["Search of", "Small", "Large", "Ratio"], search_rows(retriever, Path(scratch)))


if __name__ == "__main__":
    main()
