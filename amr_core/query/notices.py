"""Warnings that a query's words may mean nothing to the encoder."""

import gzip
import json
import re
from functools import cache
from importlib.resources import files

from amr_core.encoders.base import FAMILIAR, TextFeatures
from amr_core.query.grammar import Query, alternatives, is_silence


def notices(query: Query, text: TextFeatures) -> tuple[str, ...]:
    """`text` has a row for each of `query.phrases`."""
    unfamiliar = []
    if text.familiarity is not None:
        familiarity = dict(zip(query.phrases, text.familiarity.tolist(), strict=True))
        sounds = dict.fromkeys(s for clause in query.texts[1:] for s in alternatives(clause))
        unfamiliar = [s for s in sounds if familiarity[s] < FAMILIAR and not is_silence(s)]
        if not unfamiliar:
            return ()
    if not _is_english(query.text):
        return ("The query does not look like English, the only language that the encoder knows.",)
    return tuple(f'"{sound}" is unlike any sound that the encoder knows.' for sound in unfamiliar)


def _is_english(text: str) -> bool:
    words = set(re.findall(r"[^\W\d_]{2,}", text.lower()))
    keys = (json.dumps(word, ensure_ascii=False).encode() + b":" for word in words)
    return 2 * sum(key in _dictionary() for key in keys) >= len(words)


@cache
def _dictionary() -> bytes:
    """pyspellchecker's words and their counts, as JSON. Parsing it takes ten times as long."""
    return gzip.decompress((files("spellchecker") / "resources/en.json.gz").read_bytes())
