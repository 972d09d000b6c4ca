"""The leave-one-out sweep that drops the members an ensemble is better off without."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from tqdm import tqdm

from amr_core.core.spans import Array
from amr_core.ensemble.fusion import DEFAULT_IOU, fuse
from amr_core.evaluation.metrics import score

Members = Mapping[str, Sequence[Array]]  # by name: for each query, spans [n, 3]


@dataclass(frozen=True)
class Pass:
    """One sweep. Figures are mAP in percent."""

    before: float
    without: dict[str, float]  # with each member left out in turn
    dropped: tuple[str, ...]
    after: float


@dataclass(frozen=True)
class Pruned:
    survivors: tuple[str, ...]  # in the order given
    history: tuple[Pass, ...]


def fused_score(
    members: Members,
    weights: Mapping[str, float],
    truths: Sequence[Array],
    threshold: float = DEFAULT_IOU,
    names: Iterable[str] | None = None,
) -> dict[str, float]:
    """The five figures of the members' fusion, or of the fusion of those in `names`."""
    chosen = list(members if names is None else names)
    shares = [weights[name] for name in chosen]
    queries = zip(*(members[name] for name in chosen), strict=True)
    return score([fuse(spans, shares, threshold).spans for spans in queries], truths)


def prune(
    members: Members,
    weights: Mapping[str, float],
    truths: Sequence[Array],
    threshold: float = DEFAULT_IOU,
    passes: int = 8,
    per_pass: int = 3,
    tolerance: float = 0.0,
    progress: bool = False,
) -> Pruned:
    """Drop up to `per_pass` members a pass, until none can go or the passes are spent.

    The survivors' mAP on `truths` is never more than `tolerance` points under the best seen.
    """

    def measure(gone: Sequence[str]) -> float:
        names = [name for name in survivors if name not in gone]
        return fused_score(members, weights, truths, threshold, names)["mAP"]

    survivors = list(members)
    history: list[Pass] = []
    slack = tolerance + 1e-9  # rounding alone must not keep a member
    best = current = measure([])
    while len(history) < passes and len(survivors) > 1:
        sweep = tqdm(
            survivors, f"Pass {len(history) + 1}", leave=False, disable=None if progress else True
        )
        without = {name: measure([name]) for name in sweep}

        # Twins each look redundant while the other stays, so every drop is scored again.
        before, dropped = current, list[str]()
        spare = [name for name in survivors if without[name] >= best - slack]
        for name in sorted(spare, key=lambda name: -without[name]):
            if len(dropped) == min(per_pass, len(survivors) - 1):
                break
            trial = measure([*dropped, name]) if dropped else without[name]
            if trial >= best - slack:
                dropped.append(name)
                current, best = trial, max(best, trial)

        history.append(Pass(before, without, tuple(dropped), current))
        if not dropped:
            break
        survivors = [name for name in survivors if name not in dropped]
    return Pruned(tuple(survivors), tuple(history))
