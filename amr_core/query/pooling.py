"""Embedding a query, pooled with its other wordings."""

from collections.abc import Callable, Sequence

import torch
from torch.nn import functional as F

from amr_core.encoders.base import TextFeatures
from amr_core.query.grammar import Query

WORDING_WEIGHT = 0.5  # beside 1 for the query itself


@torch.inference_mode()
def pool(
    embed: Callable[[Sequence[str]], TextFeatures], query: Query, wordings: Sequence[str] = ()
) -> TextFeatures:
    """A row for each of `query.texts`; the rows of the whole query are pooled with `wordings`."""
    # Heads that read raw text learn for themselves what "without" means.
    texts = list(dict.fromkeys([*query.texts, query.text, *wordings]))
    embedded = embed(texts)
    mix = torch.eye(len(texts))[[texts.index(text) for text in query.texts]]
    whole = torch.tensor([text == query.wanted for text in query.texts])
    for wording in wordings:
        mix[whole, texts.index(wording)] += WORDING_WEIGHT
    mix /= mix.sum(1, keepdim=True)
    tokens = torch.cat([embedded.tokens[texts.index(text)] for text in (query.text, *wordings)])
    vectors = F.normalize(mix @ embedded.vectors, dim=-1)
    return TextFeatures(vectors, mix @ embedded.scale, mix @ embedded.bias, [tokens])
