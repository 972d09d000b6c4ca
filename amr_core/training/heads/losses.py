"""QD-DETR's losses, and the Hungarian matching that decides which slot answers which moment."""

from collections.abc import Sequence

import numpy as np
import torch
from pydantic import BaseModel
from scipy.optimize import linear_sum_assignment
from torch import Tensor
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

from amr_core.core.spans import Array
from amr_core.heads.config import HeadConfig
from amr_core.heads.layers import span_iou, to_anchors
from amr_core.heads.model import Output, length_classes
from amr_core.training.heads.augmentation import coverage

BACKGROUND_WEIGHT = 0.1
HINGE_MARGIN = 0.2
TEMPERATURE = 0.5


class LossWeights(BaseModel, extra="forbid"):
    """The defaults are lighthouse's."""

    span: float = 10
    giou: float = 1
    iou: float = 0
    score: float = 4
    saliency: float = 1
    negative: float = 1
    frames: float = 0  # cross-entropy on each step, which makes saliency a probability
    varifocal: bool = False  # a slot learns its IoU, not just that it matched
    negative_share: float = 1  # of a batch's examples that are also paired with a false query


def head_losses(
    output: Output,
    valid: Tensor,
    truths: Sequence[Array],
    pairs: int,
    config: HeadConfig,
    weights: LossWeights,
) -> dict[str, Tensor]:
    """`truths` are each row's spans, in steps. The last `pairs` rows are the first ones again,
    under a query that is false of them.
    """
    device = valid.device
    spans = [torch.from_numpy(truth / config.patch).float() for truth in truths]
    targets = pad_sequence([*spans, torch.zeros(1, 2)], batch_first=True)[:-1].to(device)
    real = targets[..., 1] > targets[..., 0]  # [rows, windows]
    asked = len(truths) - pairs
    # The paper scores no slot of a negative pair. Varifocal scores are probabilities, so they are.
    scored = slice(None if weights.varifocal else asked)
    terms: dict[str, Tensor] = {}
    for predicted, logits in zip(output.spans, output.logits, strict=True):
        rows = (part[scored] for part in (predicted, logits, targets, real, valid.sum(1)))
        for name, term in _slot_losses(*rows, config=config, weights=weights).items():
            terms[name] = terms.get(name, 0) + term
    if config.proposals:
        terms["proposals"] = _proposal_loss(output.proposals, targets, real, valid)
    inside = np.stack([coverage(truth, output.saliency.shape[1]) for truth in truths])
    mask = valid.repeat_interleave(config.patch, dim=1)
    labels = torch.from_numpy(inside).float().to(device)
    return terms | _saliency_losses(output.saliency, labels, mask, pairs, weights)


def match(cost: Tensor, allowed: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Row, slot and window of each cheapest pairing; both inputs are [rows, slots, windows]."""
    forbidden = 1e6
    found = []
    for row, costs in enumerate(cost.detach().masked_fill(~allowed, forbidden).cpu().numpy()):
        slots, windows = linear_sum_assignment(costs)
        possible = costs[slots, windows] < forbidden
        found.append(np.stack([np.full(len(slots), row), slots, windows])[:, possible])
    rows, slots, windows = torch.from_numpy(np.concatenate(found, axis=1)).to(cost.device)
    return rows, slots, windows


def varifocal(logits: Tensor, quality: Tensor) -> Tensor:
    """Cross-entropy towards the IoU: good spans count by their IoU, bad ones by their mistake."""
    weight = torch.where(quality > 0, quality, 0.75 * logits.detach().sigmoid() ** 2)
    return F.binary_cross_entropy_with_logits(logits, quality, weight, reduction="none")


def _slot_losses(
    spans: Tensor,
    logits: Tensor,
    targets: Tensor,
    real: Tensor,
    tokens: Tensor,
    *,
    config: HeadConfig,
    weights: LossWeights,
) -> dict[str, Tensor]:
    iou, giou = span_iou(spans[:, :, None], targets[:, None])  # [rows, slots, windows]
    apart = to_anchors(spans)[:, :, None] - to_anchors(targets)[:, None]
    distance = apart.abs().sum(-1) / tokens[:, None, None]
    cost = (
        weights.span * distance - weights.giou * giou - weights.score * logits.sigmoid()[..., None]
    )
    classes = length_classes(to_anchors(targets)[..., 1] * config.token_seconds, config)
    same_class = classes[:, None] == classes.new_tensor(config.slot_classes)[:, None]
    matched = match(cost, real[:, None] & same_class)
    count = max(len(matched[0]), 1)

    quality = torch.zeros_like(logits)
    if weights.varifocal:
        quality[matched[:2]] = iou[matched].detach()
        score = varifocal(logits, quality).sum() / count
    else:
        quality[matched[:2]] = 1
        weight = quality.clamp(min=BACKGROUND_WEIGHT)
        score = F.binary_cross_entropy_with_logits(logits, quality, weight)
    overlap = weights.giou * (1 - giou[matched]) + weights.iou * (1 - iou[matched])
    return {
        "span": weights.span * distance[matched].sum() / (2 * count),
        "overlap": overlap.sum() / count,
        "score": weights.score * score,
    }


def _proposal_loss(proposals: Tensor, targets: Tensor, real: Tensor, valid: Tensor) -> Tensor:
    """Each token proposes the moment that fills most of it; every moment counts alike."""
    cells = torch.arange(valid.shape[1], device=valid.device)[:, None]
    start, end = targets[:, None].unbind(-1)  # [rows, 1, windows]
    shared = (end.minimum(cells + 1) - start.maximum(cells)).clamp(min=0) * real[:, None]
    share, nearest = (shared / (end - start).clamp(1e-3, 1)).max(-1)  # [rows, tokens]
    inside = (share >= 0.5) & valid
    target = targets.gather(1, nearest[..., None].expand(-1, -1, 2))
    iou, giou = span_iou(proposals[..., :2], target)
    weight = inside / to_anchors(target)[..., 1].clamp(min=1).sqrt()
    score = varifocal(proposals[..., 2], iou.detach() * inside) * valid
    return 2 * ((1 - giou) * weight).sum() / weight.sum().clamp(
        min=1
    ) + score.sum() / inside.sum().clamp(min=1)


def _saliency_losses(
    saliency: Tensor, labels: Tensor, mask: Tensor, pairs: int, weights: LossWeights
) -> dict[str, Tensor]:
    asked = len(saliency) - pairs
    inside = (labels >= 0.5 * labels.amax(1, keepdim=True)) & (labels > 0)
    outside = mask & (labels == 0)

    def two_of(where: Tensor) -> Tensor:
        return saliency.gather(1, torch.multinomial(where + 1e-12, 2, replacement=True))

    both = inside.any(1) & outside.any(1)
    hinge = (HINGE_MARGIN + two_of(outside) - two_of(inside)).relu().mean(1)

    sharpened = (saliency / TEMPERATURE).masked_fill(~mask, -1e4)
    rivals = sharpened.logsumexp(1)
    rivals = torch.cat([rivals[:pairs].logaddexp(rivals[asked:]), rivals[pairs:]])
    contrast = ((rivals[:, None] - sharpened) * inside).sum(1) / inside.sum(1).clamp(min=1)
    frames = F.binary_cross_entropy_with_logits(saliency, labels, reduction="none") * mask
    return {
        "saliency": weights.saliency * (2 * hinge * both + contrast / 12).sum() / asked,
        "negative": weights.negative * frames[asked:].sum() / max(pairs, 1),
        "frames": weights.frames * frames.sum() / mask.sum(),
    }
