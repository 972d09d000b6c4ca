"""The part `examples` of a recipe."""

import logging
from collections.abc import Callable
from pathlib import Path

from pydantic import BaseModel, Field, PositiveInt
from torch import nn
from tqdm import trange

from amr_core.encoders.base import Encoder
from amr_core.ensemble.members import Ensemble
from amr_core.evidence.foreground import Embedding
from amr_core.evidence.matcher import MATCHER
from amr_core.evidence.timbre import TIMBRE, TimbreNetwork
from amr_core.evidence.verifier import VERIFIER
from amr_core.evidence.whitening import WHITENING
from amr_core.features.encoding import encode_samples
from amr_core.runtime.devices import CPU, fast_dtype
from amr_core.runtime.digests import text_digest
from amr_core.runtime.fast_layers import freeze
from amr_core.runtime.files import copy_file
from amr_core.runtime.weights import load_weights, save_weights
from amr_core.training.loop import Schedule
from amr_core.training.matcher.queries import Collection, comparisons
from amr_core.training.matcher.soundscapes import collection, is_outdoors
from amr_core.training.matcher.timbre import train_timbre
from amr_core.training.matcher.train import (
    fit_whitening,
    span_sample,
    step_sample,
    train_matcher,
    train_verifier,
)
from amr_core.training.soundscapes.bank import ClipBank
from amr_core.training.soundscapes.clip_list import ClipPart

log = logging.getLogger(__name__)


class ExamplesRecipe(BaseModel, extra="forbid"):
    timbre: Schedule  # a batch counts kinds of sound, of four takes each; it must be even
    matcher: Schedule
    verifier: Schedule
    collections: PositiveInt  # of soundscapes, from the heads' clips
    tuning_collections: PositiveInt  # from the tuning clips, for the verifier alone
    matcher_queries: int = Field(ge=2)  # on each collection
    verifier_queries: int = Field(ge=2)


def train_example_search(
    recipe: ExamplesRecipe,
    bank: Callable[[ClipPart], ClipBank],
    encoder: Encoder,
    ensemble: Ensemble,
    work: Path,
    out: Path,
) -> None:
    """Write the four files to `out`. The timbre network suits any encoder, so it is kept."""
    clips = bank("encoder")
    trained = work / f"timbre-{text_digest(recipe.timbre, clips.identity)[:8]}" / TIMBRE
    if not trained.exists():
        log.info("Training the timbre network.")
        _save(train_timbre(clips.clips, recipe.timbre, trained.parent), trained)
    copy_file(trained, out / TIMBRE)
    log.info("Training the matcher and the verifier.")
    collections = encoded_collections(bank("heads"), recipe.collections, encoder)
    tuning = encoded_collections(bank("tuning"), recipe.tuning_collections, encoder)
    fit_to_encoder(recipe, collections, tuning, ensemble, out)


def encoded_collections(bank: ClipBank, count: int, encoder: Encoder) -> list[Collection]:
    return [
        [(encode_samples([samples], encoder), takes) for samples, takes in collection(bank, number)]
        for number in trange(count, desc="Encoding soundscapes", disable=None)
    ]


def fit_to_encoder(
    recipe: ExamplesRecipe,
    collections: list[Collection],
    tuning: list[Collection],
    ensemble: Ensemble,
    out: Path,
) -> None:
    """The whitening, the matcher and the verifier, for the timbre network in `out`."""
    timbre = freeze(load_weights(out / TIMBRE, "timbre", TimbreNetwork), CPU, fast_dtype(CPU))
    everyday = [each for number, each in enumerate(collections) if not is_outdoors(number)]
    whitening = fit_whitening(everyday, timbre)
    embedding = Embedding(timbre, whitening)
    compared = comparisons(collections, recipe.matcher_queries, embedding, seed=0)
    matcher = train_matcher([*map(step_sample, compared)], recipe.matcher)
    # The matcher is a little too sure of the clips that it learnt from, so the others count double.
    compared = comparisons(collections + 2 * tuning, recipe.verifier_queries, embedding, seed=1)
    spans = [span_sample(each, matcher, ensemble) for each in compared]
    verifier = train_verifier(spans, recipe.verifier)
    for network, name in ((whitening, WHITENING), (matcher, MATCHER), (verifier, VERIFIER)):
        _save(network, out / name)


def _save(network: nn.Module, path: Path) -> None:
    assert isinstance(network.config, dict)
    save_weights(path, path.stem, network.config, network.state_dict())
