"""What was found in recordings, sound by sound, and how `amr describe` prints it."""

import json
from dataclasses import dataclass
from functools import cached_property

from amr_core.core.results import Moment, by_score
from amr_core.formats import export_tables
from amr_core.formats.markers import csv_text, join_lines, one_line, timestamp
from amr_core.formats.survey import Survey

_SHOWN = 3  # moments of a sound in the table


@dataclass(frozen=True)
class DescribedSound:
    name: str
    moments: tuple[Moment, ...]  # by file and time
    seconds: float
    share: float  # of all the time described, 0 to 1


@dataclass(frozen=True)
class Description:
    survey: Survey  # a result for each file, whose moments are named in `sounds_like`

    @cached_property
    def sounds(self) -> list[DescribedSound]:
        """The longest first."""
        found: dict[str, list[Moment]] = {}
        for result in self.survey:
            for moment in sorted(result.moments, key=lambda moment: moment.start):
                found.setdefault(moment.sounds_like, []).append(moment)
        sounds, total = [], 3600 * self.survey.hours
        for name, moments in found.items():
            seconds = sum(moment.end - moment.start for moment in moments)
            sounds.append(DescribedSound(name, tuple(moments), seconds, min(seconds / total, 1)))
        return sorted(sounds, key=lambda sound: -sound.seconds)


def table(description: Description) -> str:
    """Each sound with its clearest moments."""
    survey, sounds = description.survey, description.sounds
    width = max([len("sound"), *(len(sound.name) for sound in sounds)])
    lines = [f"{'sound':{width}}  share  seconds  moments  clearest"] if sounds else []
    for sound in sounds:
        lead = (
            f"{sound.name:{width}}  {sound.share:5.1%} {sound.seconds:8.1f} {len(sound.moments):8}"
        )
        best = by_score(sound.moments)[:_SHOWN]
        for moment in sorted(best, key=sound.moments.index):
            file = f"  {one_line(moment.file)}" if len(survey) > 1 else ""
            lines.append(f"{lead}  {timestamp(moment.start)} to {timestamp(moment.end)}{file}")
            lead = " " * len(lead)
    title = export_tables.title(survey[0].query, survey[0].encoder)
    lines = lines or ["No sound of the vocabulary was found."]
    return join_lines([title, *lines, "", *export_tables.coverage_lines(survey)])


def json_text(description: Description) -> str:
    sounds = [
        {"sound": sound.name, "share": round(sound.share, 6), "seconds": round(sound.seconds, 3)}
        | {"moments": [*map(_fields, sound.moments)]}
        for sound in description.sounds
    ]
    survey = description.survey
    answer = {"encoder": survey[0].encoder} | export_tables.coverage_fields(survey)
    return json.dumps(answer | {"sounds": sounds}, indent=2) + "\n"


def csv_table(description: Description) -> str:
    """A row for each moment."""
    survey = description.survey
    header = ("sound", "share", "file", "start", "end", "score", "encoder")
    shared = (survey[0].encoder, *export_tables.coverage_cells(survey))
    rows = [
        (sound.name, round(sound.share, 6), *_fields(moment).values(), *shared)
        for sound in description.sounds
        for moment in sound.moments
    ]
    return csv_text([(*header, *export_tables.COVERAGE_COLUMNS), *rows])


def _fields(moment: Moment) -> dict[str, object]:
    times = {"start": round(moment.start, 3), "end": round(moment.end, 3)}
    return {"file": moment.file, **times, "score": round(moment.score, 4)}


WRITERS = {"table": table, "csv": csv_table, "json": json_text}
