"""What verdicts on some moments say about the others: a Gaussian process.

A moment's logit is its search's, plus an error that similar moments share.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from amr_core.core.spans import Array

_VERDICT = 4.0  # the logit that a verdict stands for
_NOISE = 2.0  # its variance


@dataclass(frozen=True, eq=False)
class Belief:
    """A normal distribution over the moments' logits."""

    mean: Array  # [n]
    covariance: Array  # [n, n]

    @property
    def probabilities(self) -> Array:
        return expit(self.mean)

    @classmethod
    def around(cls, probabilities: Array, covariance: Array) -> "Belief":
        return cls(logit(probabilities.clip(1e-6, 0.999)), covariance)

    def given(self, verdicts: Mapping[int, bool]) -> "Belief":
        """After these moments were found right or wrong."""
        rows, signs = list(verdicts), np.where(list(verdicts.values()), 1, -1)
        # A verdict that the search foresaw must not draw its logit back.
        errors = signs * (_VERDICT - signs * self.mean[rows]).clip(0, 2 * _VERDICT)
        across = self.covariance[rows]  # [verdicts, n]
        gains = np.linalg.solve(across[:, rows] + _NOISE * np.eye(len(rows)), across)
        return Belief(self.mean + errors @ gains, self.covariance - across.T @ gains)

    def most_informative(self, rows: list[int], count: int) -> list[int]:
        """Of `rows`, those whose verdicts should remove most doubt about all of them.

        Each choice allows for the earlier ones, so that they are not all alike.
        """
        p, covariance = self.probabilities[rows], self.covariance[np.ix_(rows, rows)]
        doubt, chosen = p * (1 - p), list[int]()
        for _ in range(min(count, len(rows))):
            gain = 1 / (_NOISE + covariance.diagonal())
            worth = doubt * gain * (doubt @ np.square(covariance))
            worth[chosen] = -1
            chosen.append(best := int(worth.argmax()))
            covariance = covariance - gain[best] * np.outer(covariance[best], covariance[best])
        return [rows[each] for each in chosen]
