"""Search by example, verdicts and `amr describe`, on the sets examples, recorder and scenes.

python -m benchmarks.examples FOLDER [--only PART] [--encoder NAME] [--checkpoint PATH]
"""

import json
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import typer

from amr_core import Archive, Describer, Example, ExampleQuery, Retriever, Review
from amr_core.archive.labelled_examples import row_queries
from amr_core.audio.clock import start_time
from amr_core.cli.options import Engine, engine_options
from amr_core.core.results import Moment, Result, by_score
from amr_core.core.spans import Array, lengths, overlap
from amr_core.evaluation.analysis import auroc
from amr_core.evaluation.detection import detection
from amr_core.evaluation.metrics import score
from amr_core.formats.labels import Label, empty_tracks, read_labels
from amr_core.formats.predictions import ranked_spans
from amr_core.formats.rows import read_rows
from amr_core.query.examples import AnyQuery
from amr_core.runtime.files import ASSETS
from benchmarks.made_archives import made_recording
from benchmarks.sets import BenchSet, print_table

VERDICTS, NEXT = 10, 20
NIGHT = (22, 23, 0, 1, 2, 3)  # hours

Truth = Mapping[str, Array]  # true windows, by the stem of their file


def of_kind(bench: BenchSet, kind: str) -> list[Label]:
    rows = (row for file in bench.folder.glob("*.jsonl") for _, row in read_rows(file))
    qids = {row["qid"] for row in rows if row.get("kind") == kind}
    return [label for label in bench.labels + bench.absent if label.qid in qids]


def sounds_right(moment: Moment, truth: Truth) -> bool:
    """As a listener would judge: it is half the sound, or holds half of one."""
    windows = truth.get(Path(moment.file).stem, np.zeros((0, 2)))
    shared = overlap(np.array([[moment.start, moment.end]]), windows)[0]
    return 2 * shared.sum() >= moment.end - moment.start or any(2 * shared >= lengths(windows))


def ranked(results: Iterable[Result]) -> list[Moment]:
    return by_score(moment for result in results for moment in result.candidates)


def by_example(retriever: Retriever, root: Path) -> None:
    bench, rows = BenchSet(root / "examples"), []
    for kind in ("one", "five", "field"):
        answers = bench.answers(retriever, of_kind(bench, kind))
        spans, truths = (
            [ranked_spans(r) for _, r in answers],
            [label.windows for label, _ in answers],
        )
        means, area = score(spans, truths), auroc(spans, truths)
        present = np.array([len(truth) > 0 for truth in truths])
        shown = 100.0 * np.array([bool(result.moments) for _, result in answers])
        precision = detection(spans, truths, [None], answers[0][1].threshold).precision or 0.0
        row = [
            kind,
            present.sum(),
            means["R1@0.5"],
            means["R1@0.7"],
            precision,
            shown[present].mean(),
        ]
        rows.append(
            row + ([100 - shown[~present].mean(), f"{area / 100:.3f}"] if area else ["", ""])
        )
    presence = [
        "Matches that are right",
        "Present and answered",
        "Absent and not answered",
        "AUROC",
    ]
    print_table(["Examples", "Queries", "R1@0.5", "R1@0.7", *presence], rows)


def recorder(retriever: Retriever, root: Path) -> None:
    """Each song in turn is the example. Day files that nobody labelled are not ranked."""
    labels = root / "recorder" / "labels.csv"
    truth = {label.vid: label.windows for label in read_labels(labels)}
    paths = sorted((root / "recorder" / "audio").iterdir())
    night = {path.stem for path in paths if (when := start_time(path)) and when.hour in NIGHT}
    known = {*truth, *empty_tracks(labels), *night}
    recordings = {path.stem: retriever.encode(path) for path in paths if path.stem in known}
    songs = [(vid, window) for vid, windows in truth.items() for window in windows]
    others, at_night = [], []
    for own, (vid, window) in enumerate(songs):
        query = ExampleQuery([Example.of(recordings[vid], *window)])
        results = {vid: retriever.search(each, query) for vid, each in recordings.items()}
        top = [m for m in ranked(results.values()) if not sounds_right(m, {vid: window[None]})][:10]
        found = (any(sounds_right(m, {vid: window[None]}) for m in top) for vid, window in songs)
        others.append(sum(is_found for song, is_found in enumerate(found) if song != own))
        at_night.append(sum(len(results[vid].moments) for vid in night))
    rows = [
        [name, float(np.median(counts)), min(counts), max(counts), np.count_nonzero(counts)]
        for name, counts in (("Other songs in the top ten", others), ("Matches at night", at_night))
    ]
    print_table([f"Recorder, {len(songs)} examples", "Median", "Least", "Most", "With any"], rows)


def _sounds(
    retriever: Retriever, bench: BenchSet, kind: str
) -> Iterator[tuple[AnyQuery, Truth, list[Path]]]:
    """Each sound that occurs ten times or more, as one query on all of the set's recordings."""
    labels, audio = of_kind(bench, kind), bench.folder / "audio"
    query_of = row_queries(retriever, labels, audio)
    paths = [path for path in sorted(audio.iterdir()) if path.stem in {x.vid for x in labels}]
    groups: dict[str, list[Label]] = {}
    for label in labels:
        groups.setdefault(label.query or label.like[0].vid, []).append(label)
    for group in groups.values():
        if sum(len(label.windows) for label in group) >= VERDICTS:
            yield query_of(group[0]), {label.vid: label.windows for label in group}, paths


def wrong_before_and_after(
    query: AnyQuery, results: Sequence[Result], truth: Truth, choose: Callable[[Review], Moment]
) -> list[int]:
    """The wrong moments among the next twenty, and among the matches in them: before, after.

    Both rankings leave out the moments that were marked.
    """
    review = Review(query, results)
    before = review.remaining
    for _ in range(VERDICTS):
        review.mark(moment := choose(review), sounds_right(moment, truth))
    marked = {(moment.file, moment.start) for moment in review.verdicts}
    before = [moment for moment in before if (moment.file, moment.start) not in marked]
    wrong = [
        [m for m in each[:NEXT] if not sounds_right(m, truth)]
        for each in (before, review.remaining)
    ]
    unavoidable = max(0, NEXT - sum(sounds_right(moment, truth) for moment in before))
    matches = (sum(m.score >= results[0].threshold for m in each) for each in wrong)
    return [*map(len, wrong), unavoidable, *matches]


def verdicts(retriever: Retriever, root: Path) -> None:
    users: dict[str, Callable[[Review], Moment]] = {
        "the best left": lambda review: review.remaining[0],
        "the most informative": lambda review: review.most_informative()[0],
    }
    rows = []
    for name, folder, kind in (("Words", "scenes", "single"), ("One example", "examples", "one")):
        counts: dict[str, list[list[int]]] = {user: [] for user in users}
        for query, truth, paths in _sounds(retriever, BenchSet(root / folder), kind):
            results = [retriever.search(retriever.encode(path), query) for path in paths]
            for user, choose in users.items():
                counts[user].append(wrong_before_and_after(query, results, truth, choose))
        for user, each in counts.items():
            some_wrong = np.array([row for row in each if row[0]]).reshape(-1, 5)
            rows.append([name, user, len(some_wrong), *some_wrong.sum(0)])
    columns = ["Wrong before", "After", "Least possible", "Wrong matches before", "After"]
    print_table(["Query", "Ten verdicts on", "Queries", *columns], rows)


def describe(retriever: Retriever, root: Path) -> None:
    """The set's own queries are the vocabulary, so that each name is right or wrong.

    Its backgrounds have no labels, so naming one counts as wrong.
    """
    bench = BenchSet(root / "scenes")
    labels = of_kind(bench, "single")
    describer = Describer(retriever, [label.query for label in labels])
    sounds = describer.describe(Archive(retriever, bench.folder / "audio")).sounds
    truth: dict[str, dict[str, Array]] = {sound: {} for sound in describer.sounds}
    for label in (label for label in labels if len(label.windows)):
        truth[label.query][label.vid] = label.windows
    named = {(sound.name, Path(m.file).stem) for sound in sounds for m in sound.moments}
    true = {(name, vid) for name, files in truth.items() for vid in files}
    shared = sum(
        overlap(np.array([[m.start, m.end]]), truth[sound.name][Path(m.file).stem]).sum()
        for sound in sounds
        for m in sound.moments
        if (sound.name, Path(m.file).stem) in true
    )
    true_seconds = sum(lengths(label.windows).sum() for label in labels)
    rows = [
        [
            "Sounds of a recording",
            100 * len(named & true) / len(named),
            100 * len(named & true) / len(true),
        ],
        ["Seconds", 100 * shared / sum(s.seconds for s in sounds), 100 * shared / true_seconds],
    ]
    print_table([f"Describe, {len(describer.sounds)} sounds", "Precision", "Recall"], rows)

    describer, rows = Describer(retriever), []
    for bundled in json.loads((ASSETS / "examples.json").read_bytes()):
        sounds = describer.describe(retriever.encode(ASSETS / bundled["file"])).sounds
        suggested = ", ".join(each["query"] for each in bundled["queries"])
        rows.append([bundled["file"], suggested, ", ".join(sound.name for sound in sounds)])
    print_table(["Bundled example", "Suggested queries", "Described"], rows)


def speed(retriever: Retriever, root: Path) -> None:
    """Medians of five, each with a new query. A first search also makes what later ones reuse."""
    sources = [retriever.encode(path) for path in sorted(ASSETS.glob("*.ogg"))]
    hour = made_recording(sources, np.random.default_rng(0))

    def examples(count: int, first: int) -> ExampleQuery:
        return ExampleQuery(
            [Example.of(hour, 7 * n, 7 * n + 2) for n in range(first, first + count)]
        )

    queries: dict[str, Callable[[int], AnyQuery]] = {
        "Words": lambda number: f"a dog barks {number} times",
        "One example": lambda number: examples(1, number),
        "Five examples": lambda number: examples(5, number),
    }
    seconds = np.zeros((6, len(queries), 2))  # a first search and a later one; round 0 warms up
    for number, row in enumerate(seconds):
        for cells, query in zip(row, queries.values(), strict=True):
            unsearched = replace(hour)
            for turn in range(2):
                began = time.process_time()
                retriever.search(unsearched, query(2 * number + turn))
                cells[turn] = time.process_time() - began
    medians = np.median(seconds[1:], axis=0)
    rows = [
        [
            name,
            *(
                f"{figure:.2f}"
                for pair in zip(each, each / medians[0], strict=True)
                for figure in pair
            ),
        ]
        for name, each in zip(queries, medians, strict=True)
    ]
    print_table(["An hour, CPU seconds", "First search", "Ratio", "Later ones", "Ratio"], rows)


PARTS = {part.__name__: part for part in (by_example, recorder, verdicts, describe, speed)}


@engine_options
def main(engine: Engine, folder: Path, only: list[str] | None = None) -> None:
    retriever = engine.load()
    print(f"Encoder {retriever.encoder.name}.\n")
    for name in only or PARTS:
        PARTS[name](retriever, folder)


if __name__ == "__main__":
    typer.run(main)
