"""An ensemble at work: members propose spans, and their consensus becomes moments."""

from collections.abc import Sequence

import numpy as np
import torch

from amr_core.core.curves import means_between
from amr_core.core.results import Member, Moment, Vote
from amr_core.ensemble.candidates import CUTTERS, top_spans
from amr_core.ensemble.finishing import distinct, refine_edges
from amr_core.ensemble.fusion import Fused, Method, fuse
from amr_core.ensemble.manifest import Manifest, MemberSpec
from amr_core.ensemble.rescoring import Rescorer
from amr_core.evidence.reading import Reading
from amr_core.heads.inputs import head_input
from amr_core.heads.model import QDDETR
from amr_core.heads.running import Answer, group_heads


class Ensemble:
    def __init__(self, manifest: Manifest, device: torch.device) -> None:
        self.manifest = manifest
        heads = {name: QDDETR.load(manifest.path_of(name)) for name in manifest.heads}
        self.groups = group_heads(heads, device)
        name = manifest.rescorer
        self.rescorer = Rescorer.load(manifest.path_of(name)) if name else None

    def members(self, pooled: Reading, plain: Reading | None = None) -> tuple[Member, ...]:
        """`plain` is the query without its other wordings, where it has any."""
        specs = self.manifest.members
        readings = [pooled if spec.pooled else plain or pooled for spec in specs]
        answers = self._answers(list(dict.fromkeys(readings)))
        return tuple(
            _member(spec, reading, answers[reading])
            for spec, reading in zip(specs, readings, strict=True)
        )

    def fuse(
        self, members: Sequence[Member], iou: float | None = None, method: Method = "wbf"
    ) -> Fused:
        iou = self.manifest.fusion_iou if iou is None else iou
        return fuse([m.spans for m in members], [m.weight for m in members], iou, method)

    def moments(
        self, fused: Fused, members: Sequence[Member], reading: Reading
    ) -> tuple[Moment, ...]:
        """Each occurrence once, best first."""
        if len(fused.spans) == 0:
            return ()
        spans, recording = fused.spans.copy(), reading.recording
        if self.rescorer:
            spans[:, 2] = self.rescorer.probabilities(
                self.rescorer.merit(fused, members, reading.evidence)
            )
        sounding = (~reading.evidence.acoustics.silent).astype(np.float32)
        spans[:, 2] *= means_between(sounding, spans[:, 0], spans[:, 1]) > 0.05
        rows = distinct(spans)
        edges = refine_edges(spans[rows], recording).round(3).clip(0, recording.duration).tolist()
        proposed = [member.spans.tolist() for member in members]
        file = str(recording.path)
        moments = []
        for row, (start, end) in zip(rows, edges, strict=True):
            ballots = zip(members, proposed, fused.votes[row].tolist(), strict=True)
            votes = tuple(Vote(member.name, *own[at]) for member, own, at in ballots if at >= 0)
            moments.append(Moment(file, start, end, float(spans[row, 2]), votes))
        return tuple(moments)

    def _answers(self, readings: list[Reading]) -> dict[Reading, dict[str, Answer]]:
        answers: dict[Reading, dict[str, Answer]] = {reading: {} for reading in readings}
        for group in self.groups:
            inputs = [head_input(reading, group.config) for reading in readings]
            found = group(inputs, readings[0].recording.duration)
            for reading, own in zip(readings, found, strict=True):
                answers[reading] |= own
        return answers


def _member(spec: MemberSpec, reading: Reading, answers: dict[str, Answer]) -> Member:
    curve = answers[spec.head].saliency if spec.head else reading.evidence.relevance
    if spec.cutter:
        spans = CUTTERS[spec.cutter](curve, reading.evidence.acoustics, spec.seconds)
    else:
        spans = answers[str(spec.head)].spans
    spans = top_spans(spans, reading.recording.duration)
    return Member(spec.name, spec.family, spec.weight, spans, curve, spec.kind)
