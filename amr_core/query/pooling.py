"""Embedding a query, pooled with its other wordings."""

from collections.abc import Callable, Sequence

import numpy as np
import scipy  # its submodules load on first use, and `optimize` is slow to load
import torch
from torch.nn import functional as F

from amr_core.encoders.base import TextFeatures
from amr_core.query.grammar import Query, alternatives, parse

WORDING_WEIGHT = 0.5  # beside 1 for the query itself
_SAME_PLACE = 0.05  # cosine by which the clause in the same place is preferred


@torch.inference_mode()
def pool(
    embed: Callable[[Sequence[str]], TextFeatures], query: Query, wordings: Sequence[str] = ()
) -> TextFeatures:
    """A row for each of `query.phrases`, pooled with the other wordings.

    Wordings pool whole with the whole query. Their clauses also pool with the query's most
    similar ones, so that they reach the curves from which a compound query is made.
    """
    others = [parse(wording) for wording in wordings]
    # Heads that read raw text get the query as typed, and learn what "without" means.
    typed = [query.text, *(other.wanted for other in others)]
    texts = list(dict.fromkeys([*query.phrases, *typed, *(p for o in others for p in o.phrases)]))
    embedded = embed(texts)
    rows = {text: row for row, text in enumerate(texts)}
    similarity = (embedded.vectors @ embedded.vectors.T).numpy()

    mix = torch.eye(len(texts))  # [texts, texts]: what each is pooled from
    for other in others:
        pairs = {(query.wanted, other.wanted)}
        for ours, theirs in zip(_sounds(query), _sounds(other), strict=True):
            if ours and theirs and ours != [query.wanted]:
                likeness = similarity[np.ix_([rows[s] for s in ours], [rows[s] for s in theirs])]
                likeness += _SAME_PLACE * np.eye(*likeness.shape)
                matched = scipy.optimize.linear_sum_assignment(likeness, maximize=True)
                pairs |= {(ours[i], theirs[j]) for i, j in zip(*matched, strict=True)}
        for target, source in pairs:
            mix[rows[target], rows[source]] += WORDING_WEIGHT
    mix = F.normalize(mix[[rows[phrase] for phrase in query.phrases]], p=1, dim=1)

    familiarity = embedded.familiarity
    return TextFeatures(
        F.normalize(mix @ embedded.vectors, dim=-1),
        mix @ embedded.scale,
        mix @ embedded.bias,
        [torch.cat([embedded.tokens[rows[text]] for text in typed])],
        None if familiarity is None else (familiarity * (mix > 0)).amax(1),
    )


@torch.inference_mode()
def pool_together(
    embed: Callable[[Sequence[str]], TextFeatures], queries: Sequence[Query]
) -> dict[Query, TextFeatures]:
    """`pool` for queries without other wordings, in one pass of the text model."""
    texts = list(dict.fromkeys(text for query in queries for text in (*query.phrases, query.text)))
    embedded = embed(texts)
    return {q: pool(lambda some: embedded.rows([*map(texts.index, some)]), q) for q in queries}


def _sounds(query: Query) -> list[list[str]]:
    """The single sounds that it wants, and those that it excludes."""
    return [
        [sound for clause in clauses for sound in alternatives(clause)]
        for clauses in (query.clauses, query.excluded)
    ]
