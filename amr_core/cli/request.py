"""What `amr search` and `amr count` share: the queries, the files, and the search itself."""

import logging
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from amr_core.cli.examples import ExampleOptions, Like, Sounds, Unlike, log_questions
from amr_core.cli.options import ChannelNumber, TrackNumber, options_from
from amr_core.core.errors import AmrError

if TYPE_CHECKING:
    from amr_core.formats.survey import Survey
    from amr_core.retriever import Retriever

log = logging.getLogger(__name__)

_LEAST_GUESS = 0.005  # a lower score would print as 0.00


def _seconds(description: str) -> object:
    return Option(min=0, metavar="SECONDS", help=description)


@dataclass(frozen=True)
class Request:
    arguments: Annotated[
        list[str],
        Argument(
            metavar="[QUERY] PATH",
            help='What to find, such as "a dog barks", then audio or video files or folders.',
        ),
    ]
    query: Annotated[
        list[str] | None,
        Option(
            "--query", "-q", help="A query; repeat it for several. Every argument is then a path."
        ),
    ] = None
    wording: Annotated[list[str] | None, Option(help="Another way to say the query.")] = None
    like: Like = None
    unlike: Unlike = None
    sound: Sounds = None
    threshold: Annotated[
        float | None, Option(min=0, max=1, help="The least score that counts as a match.")
    ] = None
    merge: Annotated[float, _seconds("Join moments that lie at most this far apart.")] = 0
    min_length: Annotated[float, _seconds("Drop moments shorter than this.")] = 0
    handles: Annotated[float, _seconds("Extend each moment by this at both ends.")] = 0
    invert: Annotated[bool, Option("--invert", help="Take everything but the matches.")] = False
    track: TrackNumber = None
    channel: ChannelNumber = None
    exhaustive: Annotated[
        bool, Option("--exhaustive", help="Also search the stretches that cannot match.")
    ] = False

    @property
    def queries(self) -> list[str]:
        """Those in words."""
        return self.query or ([] if self.like or self.sound else self.arguments[:1])

    @property
    def examples(self) -> ExampleOptions:
        return ExampleOptions(self.like or (), self.unlike or (), self.sound or ())

    @property
    def paths(self) -> list[Path]:
        are_all_paths = self.query or self.like or self.sound
        return [*map(Path, self.arguments if are_all_paths else self.arguments[1:])]

    @property
    def inputs(self) -> list[Path]:
        return [*self.files, *self.examples.files]

    @cached_property
    def files(self) -> list[Path]:
        from amr_core.audio.folders import recordings_in

        return recordings_in(self.paths, on_error=lambda *_: None)  # the search reports these

    def check(self) -> None:
        """Refuse all that can be refused before the models load."""
        from amr_core.audio.decoding import check_recording
        from amr_core.core.recording import Selection
        from amr_core.formats.edits import check_lengths
        from amr_core.query.grammar import parse

        for query in self.queries:
            parse(query)
        self.examples.check()
        check_lengths(self.merge, self.min_length, self.handles)
        if not self.paths:
            raise AmrError("Name a query and then the files or folders to search.")
        if not self.files:
            raise AmrError(f"There are no recordings in {', '.join(map(str, self.paths))}.")
        if len(self.files) == 1:
            check_recording(self.files[0], Selection(self.track, self.channel))

    def run(self, retriever: "Retriever", top: int | None = None, ask: int = 0) -> "Survey":
        from amr_core.archive import Archive

        archive = Archive(retriever, self.paths, self.track, self.channel)
        queries = self.examples.queries(retriever, self.queries)
        survey = archive.survey(queries, self.wording or (), self.threshold, self.exhaustive)
        for results in survey.by_query():
            _log_notes(results)
            if ask:
                log_questions(results, ask)
        edited = survey.edited(self.merge, self.min_length, self.handles)
        return edited.best(top).edited(invert=self.invert)


def _log_notes(results: "Survey") -> None:
    """What standard error says about one query."""
    from amr_core.formats.markers import one_line, timestamp

    first = results[0]
    if not first.is_read_as_typed:
        log.info('"%s" is read as: %s.', one_line(first.query), one_line(first.interpretation))
    for notice in first.notices:
        log.warning("%s", one_line(notice))
    guesses = (m for result in results for m in result.candidates if m.score < result.threshold)
    best = max(guesses, key=lambda moment: moment.score, default=None)
    # Beside matches, only a near miss is worth a line.
    least = first.threshold / 2 if any(result.moments for result in results) else 0
    if best and best.score >= max(least, _LEAST_GUESS):
        place = f"{timestamp(best.start)} to {timestamp(best.end)} in {one_line(best.file)}"
        message = 'The best guess for "%s" under the threshold, not a match: %s (score %.2f).'
        log.info(message, one_line(first.query), place, best.score)


request_options = options_from(Request, "request")
