"""Reading a query: which sounds it names, and how they relate in time."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass

from amr_core.core import limits
from amr_core.core.errors import AmrError

MOST_CLAUSES = 8


def _words(alternatives: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![\w-])(?:{alternatives})(?![\w-])", re.IGNORECASE)


_WITHOUT = _words(
    r"without(?: any)?|(?:with|but|and|while|when)(?: there (?:is|are))? (?:no|not|never)"
    r"|(?:while|when|and|but|with)(?= nobody| no.one)|except(?: for| when)?|excluding"
    r"|in the absence of|(?<=, )(?:no|not)"
)
_THEN = _words(
    r"(?:and |but )?then|(?:(?:and|which) )?(?:is |are )?followed by|after which|after that"
    r"|(?:and )?afterwards?|(?:just |right |shortly )?before|until|proceeded by"
)
_AFTER = _words(r"(?:just |right |shortly )?after|preceded by")
_WHILE = _words(
    r"while|whilst|(?<!such )as(?! well| if| though)|during|amid(?:st)?|when|meanwhile"
    r"|at the same time as|(?:along|together) with|alongside|accompanied by"
)
_AND = re.compile(rf"[,;]|{_words('and|with|as well as|plus|but').pattern}", re.IGNORECASE)
_OR = re.compile(rf"[,;]|{_words('(?:and/)?n?or|either').pattern}", re.IGNORECASE)
_AT_ONCE = _words(r"at the same time(?! as)|simultaneously|at once")
_NOBODY = _words(r"nobody|no.one")
_NEGATION = re.compile(
    r"^(?:(?=nobody\b|no.one\b)|(?:(?:there (?:is|are) )?not?|neither|(?:the )?absence of"
    r"|(?:any|every)thing (?:but|except|other than)) )",
    re.IGNORECASE,
)
_SILENCE = re.compile(
    r"(?:(?:it is|there is|an?|the|some|long|short|brief|total|complete|dead|digital|near) )*"
    r"(?:silences?|silent|quiet|pauses?|dead air|nothing|no (?:sounds?|audio))"
    r"(?: (?:parts?|stretch(?:es)?|passages?|moments?|sections?))?\W*",
    re.IGNORECASE,
)
# Pairs that only look like two sounds, and words that name no sound.
_IDIOM = _words(
    r"back and forth|up and down|on and off|off and on|in and out|more or less|(\w+) and \1|a while"
)
_NO_SOUND = re.compile(
    r"(?:\W|\b(?:\w+(?<!f)ly|a|an|the|it|is|are|some|again|also|too|more|so|on|off|and|once|twice"
    r"|first|loud|soft|low|high|deep|faint|short|long|fast|slow|that|stops?|stopping)\b)*+",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Query:
    text: str
    steps: tuple[tuple[str, ...], ...]  # one after another; a step's clauses go together
    excluded: tuple[str, ...] = ()
    at_once: bool = False  # "while" insists that clauses overlap; "and" does not
    negated: bool = False  # asks for everywhere that its one clause does not hold

    @property
    def clauses(self) -> tuple[str, ...]:
        return tuple(clause for step in self.steps for clause in step)

    @property
    def wanted(self) -> str:
        """The query less its exclusions: encoders would take "without rain" as asking for rain."""
        return " and ".join(self.clauses) if self.excluded or self.negated else self.text

    @property
    def texts(self) -> tuple[str, ...]:
        """All that gets a curve, in the order of the curves."""
        return (self.wanted, *self.clauses, *self.excluded)

    @property
    def roles(self) -> tuple[int, ...]:
        """For each text: 0 for the whole query, a clause's step from 1, or -1 for an exclusion."""
        steps = (number for number, step in enumerate(self.steps, 1) for _ in step)
        return (0, *steps, *[-1] * len(self.excluded))

    @property
    def options(self) -> tuple[tuple[str, ...], ...]:
        """For each text, the phrases of which any will do: itself, and its alternatives."""
        whole = alternatives(self.wanted) if len(self.texts) == 2 else ()
        rest = (dict.fromkeys([text, *alternatives(text)]) for text in self.texts[1:])
        return (tuple(dict.fromkeys([self.wanted, *whole])), *map(tuple, rest))

    @property
    def phrases(self) -> tuple[str, ...]:
        """All options in a row: what the encoder embeds."""
        return tuple(phrase for options in self.options for phrase in options)

    @property
    def is_silence(self) -> bool:
        return len(self.texts) == 2 and is_silence(self.clauses[0])

    @property
    def needs_whole_recording(self) -> bool:
        """Silence is judged against all of a recording, and an absence lasts until a match."""
        return self.negated or any(map(is_silence, self.phrases))

    def __str__(self) -> str:
        """How the query was read."""

        def quoted(clause: str) -> str:
            if is_silence(clause):
                return "silence (by level)"
            return " or ".join(f'"{phrase}"' for phrase in alternatives(clause))

        together = " at the same time as " if self.at_once else " near "
        text = ", then ".join(together.join(map(quoted, step)) for step in self.steps)
        if self.excluded:
            text += f", without {' or '.join(map(quoted, self.excluded))}"
        return f"everywhere but {text}" if self.negated else text


def is_silence(phrase: str) -> bool:
    return bool(_SILENCE.fullmatch(phrase))


def alternatives(clause: str) -> tuple[str, ...]:
    """The sounds of "A or B" and of a list "A, B, C"; otherwise the clause alone."""
    parts = _sounds(_OR.split(_guard_idioms(clause)))
    return parts if len(parts) > 1 else (clause,)


def clean(text: str) -> str:
    """One line of plain text, or an error that says what to type."""
    if len(text) > limits.QUERY_CHARACTERS:
        raise AmrError(f"The query is longer than {limits.QUERY_CHARACTERS} characters.")
    text = " ".join(unicodedata.normalize("NFKC", text).split())
    text = "".join(char for char in text if char.isprintable())
    if not any(char.isalnum() for char in text):
        raise AmrError('Describe a sound to search for, such as "a dog barks".')
    return text


def parse(text: str) -> Query:
    text = clean(text)
    if is_silence(text):
        return Query(text, ((text,),))
    wanted, *unwanted = _split_exclusions(_guard_idioms(text))
    steps = [clauses for step in _in_order(wanted) if (clauses := _clauses(step))]
    excluded = [
        clause
        for part in unwanted
        for either in _OR.split(_NOBODY.sub("someone", part))
        for clause in _clauses(either)
    ]
    if not steps and excluded:
        return Query(text, ((" or ".join(excluded),),), negated=True)
    count = sum(map(len, steps)) + len(excluded)
    is_list = len(steps) == 1 and not excluded and not _joins_sounds(wanted)
    if count <= 1 or count > MOST_CLAUSES or is_list:
        return Query(text, ((text,),))
    at_once = bool(_WHILE.search(wanted) or _AT_ONCE.search(wanted))
    return Query(text, tuple(steps), tuple(excluded), at_once and max(map(len, steps)) > 1)


def _split_exclusions(text: str) -> list[str]:
    """What is wanted, then what is not; "without B, A" is read as "A without B"."""
    wanted, *unwanted = _WITHOUT.split(_NEGATION.sub("without ", text))
    if not wanted.strip() and unwanted and not _ends_a_list(unwanted[0]):
        unwanted[0], *rest = re.split(rf",|{_WHILE.pattern}|\bbut\b", unwanted[0], maxsplit=1)
        wanted = "".join(rest)
    return [wanted, *unwanted]


def _in_order(text: str) -> list[str]:
    """Steps by the time at which they happen."""
    if opening := re.fullmatch(r"(before|after)\b([^,]+),(.+)", text.strip(), re.IGNORECASE):
        text = f"{opening[3]} {opening[1]} {opening[2]}"
    return [step for part in _THEN.split(text) for step in reversed(_AFTER.split(part))]


def _clauses(text: str) -> tuple[str, ...]:
    sides = _WHILE.split(_AT_ONCE.sub("", text))
    return _sounds(
        part for side in sides for part in ([side] if _ends_a_list(side) else _AND.split(side))
    )


def _ends_a_list(text: str) -> bool:
    """Whether its commas belong to alternatives, as in "A, B or C"."""
    return bool(re.search(r"\bn?or\b", text, re.IGNORECASE)) and not _joins_sounds(text)


def _joins_sounds(text: str) -> bool:
    words = re.sub("[,;]", " ", text)
    return any(pattern.search(words) for pattern in (_AND, _WHILE, _AT_ONCE))


def _sounds(parts: Iterable[str]) -> tuple[str, ...]:
    parts = (part.replace("_", " ").strip(" ,;") for part in parts)
    return tuple(part for part in parts if not _NO_SOUND.fullmatch(part))


def _guard_idioms(text: str) -> str:
    """Underscores make an idiom one word, which hides its "and" from the patterns."""
    return _IDIOM.sub(lambda idiom: idiom[0].replace(" ", "_"), text.rstrip(".!?"))
