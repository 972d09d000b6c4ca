"""Reading a query: which sounds it names, and how they relate in time."""

import re
import unicodedata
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
_AT_ONCE = _words(r"at the same time(?! as)|simultaneously|at once")
_NOBODY = _words(r"nobody|no.one")
# Pairs that only look like two sounds, and stretches that name no sound of their own.
_IDIOM = _words(r"back and forth|up and down|on and off|off and on|in and out|(\w+) and \1|a while")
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

    @property
    def clauses(self) -> tuple[str, ...]:
        return tuple(clause for step in self.steps for clause in step)

    @property
    def wanted(self) -> str:
        """The query less its exclusions: encoders would take "without rain" as asking for rain."""
        return " and ".join(self.clauses) if self.excluded else self.text

    @property
    def texts(self) -> tuple[str, ...]:
        """All that gets a curve, in the order of the curves."""
        return (self.wanted, *self.clauses, *self.excluded)

    @property
    def roles(self) -> tuple[int, ...]:
        """For each text: 0 for the whole query, a clause's step from 1, or -1 for an exclusion."""
        steps = (number for number, step in enumerate(self.steps, 1) for _ in step)
        return (0, *steps, *[-1] * len(self.excluded))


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
    # Underscores make an idiom one word, which hides its "and" from the patterns.
    guarded = _IDIOM.sub(lambda idiom: idiom[0].replace(" ", "_"), text.rstrip(".!?"))
    wanted, *unwanted = _split_exclusions(guarded)
    steps = [clauses for step in _in_order(wanted) if (clauses := _clauses(step))]
    excluded = [
        clause
        for part in unwanted
        for either in re.split(r"\bn?or\b", _NOBODY.sub("someone", part))
        for clause in _clauses(either)
    ]
    if not steps and excluded:
        raise AmrError('Name a sound to find as well, such as "rain without thunder".')
    count = sum(map(len, steps)) + len(excluded)
    if count <= 1 or count > MOST_CLAUSES:
        return Query(text, ((text,),))
    at_once = bool(_WHILE.search(wanted) or _AT_ONCE.search(wanted))
    return Query(text, tuple(steps), tuple(excluded), at_once and max(map(len, steps)) > 1)


def _split_exclusions(text: str) -> list[str]:
    """What is wanted, then what is not; "without B, A" is read as "A without B"."""
    wanted, *unwanted = _WITHOUT.split(text)
    if not wanted.strip() and unwanted:
        unwanted[0], _, wanted = unwanted[0].partition(",")
    return [wanted, *unwanted]


def _in_order(text: str) -> list[str]:
    """Steps by the time at which they happen."""
    if opening := re.fullmatch(r"(before|after)\b([^,]+),(.+)", text.strip(), re.IGNORECASE):
        text = f"{opening[3]} {opening[1]} {opening[2]}"
    return [step for part in _THEN.split(text) for step in reversed(_AFTER.split(part))]


def _clauses(text: str) -> tuple[str, ...]:
    parts = (part for side in _WHILE.split(_AT_ONCE.sub("", text)) for part in _AND.split(side))
    parts = (part.replace("_", " ").strip() for part in parts)
    return tuple(part for part in parts if not _NO_SOUND.fullmatch(part))
