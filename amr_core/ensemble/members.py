"""Members propose spans, and their consensus becomes moments."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import expit, logit

from amr_core.core.curves import maxima_between, means_between
from amr_core.core.errors import AmrError
from amr_core.core.results import Member, Moment, Result, Vote, by_score
from amr_core.core.spans import Array
from amr_core.ensemble import rules
from amr_core.ensemble.candidates import CUTTERS, top_spans
from amr_core.ensemble.finishing import bouts, disjoint, extend_long, refine_edges
from amr_core.ensemble.fusion import Fused, Method, fuse
from amr_core.ensemble.manifest import Manifest, MemberSpec
from amr_core.ensemble.rescoring import Rescorer, mean_saliency
from amr_core.evidence.reading import Reading
from amr_core.evidence.relevance import EVIDENCE_VERSION, MEANING, WHOLE
from amr_core.heads.inputs import head_input
from amr_core.heads.model import QDDETR
from amr_core.heads.running import Answer, group_heads

HeadAnswers = dict[Reading, dict[str, Answer]]  # for each reading, by the head's name


class Ensemble:
    def __init__(
        self, manifest: Manifest, device: torch.device, dtype: torch.dtype | None = None
    ) -> None:
        self.manifest = manifest
        heads = {name: QDDETR.load(manifest.path_of(name)) for name in manifest.heads}
        self.groups = group_heads(heads, device, dtype)
        name = manifest.rescorer
        self.rescorer = Rescorer.load(manifest.path_of(name)) if name else None
        versions = {head.config.evidence for head in heads.values()}
        versions |= {self.rescorer.config["evidence"]} if self.rescorer else set()
        if versions - {EVIDENCE_VERSION}:
            raise AmrError("This ensemble was trained by a newer release; upgrade to open it.")

    def answer(
        self,
        reading: Reading,
        encoder: str,
        plain: Reading | None = None,
        threshold: float | None = None,
        answers: HeadAnswers | None = None,
    ) -> Result:
        """From curves to moments. `plain` and `answers` are as in `members`."""
        query, recording, evidence = reading.evidence.query, reading.recording, reading.evidence
        usual = self.manifest.threshold
        result = Result(
            query=query.text,
            encoder=encoder,
            recording=recording,
            candidates=(),
            threshold=usual if threshold is None else threshold,
            members=(),
            relevance=evidence.relevance,
            interpretation=str(query),
        )
        if query.is_silence:
            members: tuple[Member, ...] = (rules.silences(evidence.relevance, recording.duration),)
            found = self.recombine(replace(result, members=members))
        else:
            members = self.members(reading, plain, answers)
            found = self.recombine(replace(result, members=members, reading=reading))
        if not query.negated:
            return found
        gaps = rules.absences(found.candidates, usual, found.relevance, recording.duration)
        return self.recombine(replace(result, members=(gaps,), relevance=1 - found.relevance))

    def recombine(
        self,
        result: Result,
        without: Collection[str] = (),
        iou: float | None = None,
        method: Method = "wbf",
    ) -> Result:
        """The moments of a result's members, less those named in `without`."""
        members = tuple(member for member in result.members if member.name not in without)
        if result.reading is None:
            moments = rules.moments_of(members, str(result.recording.path))
        else:
            fused = self.fuse(members, iou, method)
            moments = self._moments(fused, members, result.reading)
            result = replace(result, fusion=self.describe_fusion(iou, method))
        return replace(result, candidates=moments, members=members)

    def members(
        self, pooled: Reading, plain: Reading | None = None, answers: HeadAnswers | None = None
    ) -> tuple[Member, ...]:
        """`plain` is the query without its other wordings. `answers` spare running the heads."""
        specs = self.manifest.members
        readings = [pooled if spec.pooled else plain or pooled for spec in specs]
        answers = answers or self.head_answers(list(dict.fromkeys(readings)))
        return tuple(
            _member(spec, reading, answers[reading])
            for spec, reading in zip(specs, readings, strict=True)
        )

    def fuse(
        self, members: Sequence[Member], iou: float | None = None, method: Method = "wbf"
    ) -> Fused:
        iou = self.manifest.fusion_iou if iou is None else iou
        return fuse([m.spans for m in members], [m.weight for m in members], iou, method)

    def describe_fusion(self, iou: float | None = None, method: Method = "wbf") -> str:
        return f"{method} at IoU {self.manifest.fusion_iou if iou is None else iou:.2g}"

    def _moments(
        self, fused: Fused, members: Sequence[Member], reading: Reading
    ) -> tuple[Moment, ...]:
        """Each bout once, best first; none overlaps another."""
        if len(fused.spans) == 0:
            return ()
        spans, recording, evidence = fused.spans.copy(), reading.recording, reading.evidence
        if self.rescorer:
            spans[:, 2] = self.rescorer.probabilities(self.rescorer.merit(fused, members, evidence))
        sounding = (~evidence.acoustics.silent).astype(np.float32)
        spans[:, 2] *= means_between(sounding, spans[:, 0], spans[:, 1]) > 0.05

        saliency = mean_saliency(members, evidence.relevance)
        spans[:, :2] = extend_long(spans, saliency)
        rows = np.array(disjoint(spans)[0])
        spans[rows, :2] = refine_edges(spans[rows], recording).round(3).clip(0, recording.duration)
        kept, edges = disjoint(spans[rows])  # refined edges can overlap again
        rows = rows[kept]
        scores = spans[rows, 2]
        if reading.verify:
            scores = reading.verify(reading, np.column_stack([edges, scores]))
        scores = np.minimum(scores, maxima_between(self.ceiling(evidence.curves), *edges.T))

        groups = bouts(np.column_stack([edges, scores]), saliency, self.manifest.threshold)
        best = [group[0] for group in groups]
        starts, ends = edges.T.tolist()
        file, votes = str(recording.path), _votes(members, fused.votes[rows[best]])
        moments = (
            Moment(file, min(starts[i] for i in group), max(ends[i] for i in group), score, cast)
            for group, score, cast in zip(groups, scores[best].tolist(), votes, strict=True)
        )
        return tuple(by_score(moments))

    def ceiling(self, curves: Array) -> Array:
        """[steps]: a moment scores at most the highest value within it. `curves` as in Evidence.

        Where the encoder itself finds the query unlikely throughout a span, it is never a match.
        """
        margin = curves[[MEANING, WHOLE]].max(0) - logit(self.manifest.least_relevance)
        return np.where(margin < 0, expit(margin / 4), 1)

    def head_answers(self, readings: Sequence[Reading]) -> HeadAnswers:
        """The readings are of one recording."""
        answers: HeadAnswers = {reading: {} for reading in readings}
        for group in self.groups if readings else ():
            inputs = [head_input(reading, group.config) for reading in readings]
            found = group(inputs, readings[0].recording.duration)
            for reading, by_head in zip(readings, found, strict=True):
                answers[reading] |= by_head
        return answers


def _votes(members: Sequence[Member], rows: NDArray[np.int32]) -> list[tuple[Vote, ...]]:
    """Each moment's votes, from the row of each member's span or -1, [moments, members]."""
    votes: list[list[Vote]] = [[] for _ in rows]
    for member, column in zip(members, rows.T, strict=True):
        voted = np.flatnonzero(column >= 0)
        for moment, *span in zip(
            voted.tolist(), *member.spans[column[voted]].T.tolist(), strict=True
        ):
            votes[moment].append(Vote(member.name, *span))
    return [*map(tuple, votes)]


def _member(spec: MemberSpec, reading: Reading, answers: dict[str, Answer]) -> Member:
    curve = answers[spec.head].saliency if spec.head else reading.evidence.relevance
    if spec.cutter:
        spans = CUTTERS[spec.cutter](curve, reading.evidence.acoustics, spec.seconds)
    else:
        spans = answers[str(spec.head)].spans
    spans = top_spans(spans, reading.recording.duration)
    return Member(spec.name, spec.family, spec.weight, spans, curve, spec.kind)
