"""A vocabulary: a text file with one sound a line. Lines that start with # are comments."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

from amr_core.core import limits
from amr_core.core.errors import AmrError
from amr_core.formats.rows import Place, read_text
from amr_core.query.grammar import clean

DEFAULT_VOCABULARY = Path(__file__).with_suffix(".txt")

# A file, the sounds themselves, or None for the default.
VocabularySource = str | PathLike[str] | Sequence[str] | None


def read_vocabulary(source: VocabularySource = None) -> tuple[str, ...]:
    if source is None or isinstance(source, str | PathLike):
        path = Path(source or DEFAULT_VOCABULARY)
        lines = read_text(path).splitlines()
    else:
        path, lines = Path("The vocabulary"), list(source)
    sounds: dict[str, str] = {}
    for number, line in enumerate(map(str.strip, lines), 1):
        if line and not line.startswith("#"):
            try:
                sounds.setdefault(clean(line).casefold(), clean(line))
            except AmrError as error:
                raise AmrError(f"{Place(path, number)}: {error}") from error
        if len(sounds) > limits.VOCABULARY:
            raise AmrError(f"{path} names more than {limits.VOCABULARY} sounds.")
    if not sounds:
        raise AmrError(f'{path} names no sound; write one a line, such as "a dog barks".')
    return tuple(sounds.values())
