"""The options --like, --unlike, --sound and --ask."""

import logging
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from amr_core.core.errors import AmrError

if TYPE_CHECKING:
    from amr_core.formats.survey import Survey
    from amr_core.query.examples import AnyQuery, Example, Frequencies
    from amr_core.retriever import Retriever

log = logging.getLogger(__name__)

_FORM = "FILE[@START-END[@LOW-HIGH]]"
_RANGE = r"@([\d.,:]+)-([\d.,:]+)"
_SELECTION = re.compile(rf"(.+?){_RANGE}(?:{_RANGE})?", re.DOTALL)

Like = Annotated[
    list[str] | None,
    Option(
        metavar=_FORM,
        help="An example of the sound: a clip, or a stretch in seconds, perhaps with its range in "
        "Hz. Repeat it for several. Every argument is then a path.",
    ),
]
Unlike = Annotated[
    list[str] | None, Option(metavar=_FORM, help="An example of what the sound is not.")
]
Sounds = Annotated[
    list[Path] | None,
    Option(metavar="FILE", help="A sound from `amr teach`. Every argument is then a path."),
]


@dataclass(frozen=True)
class ExampleOptions:
    like: Sequence[str]
    unlike: Sequence[str]
    sounds: Sequence[Path]

    @property
    def files(self) -> list[Path]:
        """All that the options read."""
        return [*self.sounds, *(_parse(text)[0] for text in (*self.like, *self.unlike))]

    def check(self) -> None:
        """Refuse all that can be refused before the models load."""
        from amr_core.audio.decoding import check_recording
        from amr_core.query.taught import read_sound

        for text in (*self.like, *self.unlike):
            check_recording(_parse(text)[0])
        for path in self.sounds:
            read_sound(path)

    def queries(self, retriever: "Retriever", texts: Sequence[str]) -> list["AnyQuery"]:
        """One for each text and each taught sound, all with the examples; or the examples alone."""
        from amr_core.query.examples import Example, ExampleQuery

        encode = cache(retriever.encode)

        def example(text: str) -> "Example":
            path, start, end, frequencies = _parse(text)
            return Example.of(encode(path), start, end, frequencies)

        like, unlike = [*map(example, self.like)], [*map(example, self.unlike)]
        queries: list[AnyQuery] = [
            ExampleQuery(like, unlike, text) if like or unlike else text for text in texts
        ]
        names = set(texts)
        for sound in map(retriever.load_sound, dict.fromkeys(self.sounds)):
            if sound.name in names:
                raise AmrError(f'Two queries are named "{sound.name}"; search for each by itself.')
            names.add(sound.name)
            sides = [*sound.like, *like], [*sound.unlike, *unlike]
            queries.append(ExampleQuery(*sides, sound.words, sound.name))
        return queries or [ExampleQuery(like, unlike)]


def log_questions(results: "Survey", count: int) -> None:
    """The moments whose verdicts would teach most, as the options take them."""
    from amr_core.archive.review import Review
    from amr_core.formats.markers import one_line

    if moments := Review(results[0].query, results).most_informative(count):
        message = 'To improve "%s", listen to these and give each with --like or --unlike:'
        log.info(message, one_line(results[0].query))
    for moment in moments:
        selection = f"{moment.file}@{round(moment.start, 2):.10g}-{round(moment.end, 2):.10g}"
        log.info("  %s", shlex.quote(one_line(selection)))


def _parse(text: str) -> tuple[Path, float, float | None, "Frequencies | None"]:
    """A file's own name wins, should it look like a selection."""
    from amr_core.formats.fields import seconds
    from amr_core.formats.rows import Place
    from amr_core.query.examples import check_example

    if Path(text).exists():
        return Path(text), 0, None, None
    if not (match := _SELECTION.fullmatch(text)):
        raise AmrError(f"There is no file {text}; an example is {_FORM}, such as a.wav@12-15.5.")
    cells = filter(None, match.groups()[1:])
    start, end, *band = (seconds(cell, Place(Path(text))) for cell in cells)
    frequencies = (band[0], band[1]) if band else None
    check_example(start, end, frequencies)
    return Path(match[1]), start, end, frequencies
