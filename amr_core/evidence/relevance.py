"""Portable evidence: a query's relevance curves, combined as its grammar says."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import expit

from amr_core.core.curves import either_side, rolling_max, rolling_mean, rolling_min
from amr_core.core.spans import Array
from amr_core.evidence.acoustics import NEIGHBOURHOOD, Acoustics
from amr_core.query.grammar import Query

# Heads and rescorers depend on the order and scaling of every channel here and in acoustics.py.
# Their weights record this number; a change to any channel needs a new one.
EVIDENCE_VERSION = 1
LOWEST, HIGHEST = -12.0, 8.0  # logits
SEQUENCE_REACH = 8.0  # seconds in which the next step of "A then B" should occur

CURVES = ("meaning", "whole", "mean", "weakest", "strongest", "first", "last", "excluded")
MEANING, WHOLE = CURVES.index("meaning"), CURVES.index("whole")
GRAMMAR = ("compound", "at_once", "ordered", "excluding")


@dataclass(frozen=True, eq=False)
class Evidence:
    query: Query
    logits: Array  # [query.texts, steps], between LOWEST and HIGHEST
    acoustics: Acoustics

    @property
    def clause_logits(self) -> Array:
        return self.logits[1 : 1 + len(self.query.clauses)]

    @cached_property
    def curves(self) -> Array:
        """Logits [CURVES, steps]."""
        return combine(self.query, self.logits)

    @cached_property
    def relevance(self) -> Array:
        """How likely the query, read by its grammar, is to hold at each step."""
        return expit(self.curves[MEANING])

    @cached_property
    def grammar(self) -> Array:
        query = self.query
        flags = (
            np.log2(len(query.clauses)),
            query.at_once,
            len(query.steps) > 1,
            any(query.excluded),
        )
        return np.array(flags, np.float32)

    @cached_property
    def levels(self) -> Array:
        """Each curve as it is, then between its neighbourhood's mean and top: [2 CURVES, steps]."""
        return np.concatenate([scaled(self.curves), relative(self.curves)])

    @cached_property
    def frames(self) -> Array:
        """What a portable head reads for audio: [steps, channels]."""
        grammar = np.broadcast_to(self.grammar[:, None], (len(GRAMMAR), self.logits.shape[1]))
        return np.concatenate([self.levels, grammar, self.acoustics.channels]).T

    def tokens(self, stretch: slice) -> Array:
        """What it reads for text: each text's role and its curve in a window."""
        roles, logits = np.array(self.query.roles), scaled(self.logits[:, stretch])
        kinds = roles == 0, roles > 0, roles < 0, np.maximum(roles - 1, 0)
        figures = logits.max(1), logits.mean(1), logits.std(1)
        return np.stack([*kinds, *figures], axis=1).astype(np.float32)


def combine(query: Query, logits: Array) -> Array:
    """The logits of a query's texts as [CURVES, steps]; the first is what its grammar means."""
    roles = np.array(query.roles)
    clauses, excluded = logits[roles > 0], logits[roles < 0].max(0, initial=LOWEST)
    steps = [_together(logits[roles == step + 1], query.at_once) for step in range(roles.max())]
    meaning = _in_sequence(steps)
    if query.excluded:
        meaning = np.minimum(meaning, -_without_pauses(excluded))
    summaries = (clauses.mean(0), clauses.min(0), clauses.max(0))
    return np.stack([meaning, logits[0], *summaries, steps[0], steps[-1], excluded])


def to_logits(probabilities: Array) -> Array:
    probabilities = probabilities.clip(expit(LOWEST), expit(HIGHEST))
    return np.log(probabilities / (1 - probabilities), dtype=np.float32)


def scaled(logits: Array) -> Array:
    """Logits as a network's input: about -2 to 2."""
    return logits / 5 + 0.6


def relative(logits: Array) -> Array:
    """0 at the neighbourhood's mean and about 1 at its top, whatever the encoder's calibration."""
    mean = rolling_mean(logits, NEIGHBOURHOOD)
    top = rolling_max(rolling_mean(logits, 0.5), NEIGHBOURHOOD)
    return ((logits - mean) / (np.maximum(top - mean, 0) + 0.5)).clip(-2, 2)


def _without_pauses(logits: Array) -> Array:
    """Close pauses of up to 1.3 s, such as those between barks."""
    return rolling_min(rolling_max(logits, 1.3), 1.3)


def _together(clauses: Array, at_once: bool) -> Array:
    if len(clauses) == 1:
        return clauses[0]
    if at_once:
        return _without_pauses(clauses).min(0)
    # "A and B": either sounds now, and the other not far off.
    return np.minimum(clauses.max(0), rolling_max(clauses, 5).min(0))


def _in_sequence(steps: list[Array]) -> Array:
    """High from the start of the first step to the end of the last, where they come in order."""
    if len(steps) == 1:
        return steps[0]
    logits = np.stack(steps)
    before, after = either_side(rolling_max(logits, SEQUENCE_REACH), SEQUENCE_REACH)
    logits[1:] = np.minimum(logits[1:], before[:-1])
    logits[:-1] = np.minimum(logits[:-1], after[1:])
    before, after = either_side(rolling_max(logits, 3), 3)
    between = np.minimum(before[:-1], after[1:])  # the pause from one step to the next
    return np.concatenate([logits, between]).max(0)
