"""What is in a recording: which sounds of a vocabulary occur, and when."""

from collections.abc import Iterator
from dataclasses import replace
from math import ceil, floor

import numpy as np
import torch
from scipy.special import expit

from amr_core.archive.archive import Archive
from amr_core.core.curves import rolling_mean
from amr_core.core.errors import AmrError
from amr_core.core.recording import GRID_RATE, Recording
from amr_core.core.results import Moment, Result, by_score
from amr_core.core.spans import Array, runs
from amr_core.encoders.base import TextFeatures
from amr_core.evidence.likeness import stretch
from amr_core.evidence.reading import relevance_logits
from amr_core.evidence.relevance import LOWEST
from amr_core.evidence.silence import is_digital_silence
from amr_core.formats.descriptions import Description
from amr_core.formats.edits import merge_moments
from amr_core.formats.survey import FileInfo, FileResult, Skipped, Survey
from amr_core.formats.vocabulary import VocabularySource, read_vocabulary
from amr_core.retriever import Retriever

UNKNOWN = "none of the vocabulary"
_TEXTS_AT_ONCE = 64
_BLOCK = 300  # seconds; a whole vocabulary's curves over hours would fill the memory
_AROUND = 10  # seconds on either side of a moment that show its background
_PAUSE = 1.0  # seconds that do not end a moment
# In logits:
_SURE, _DOUBTFUL = 2.5, -0.5
_LEAST_RISE = 5.0  # above its median, for a sound to stand out
_LEAST_AREA = 3.0  # times seconds, for a sound to last
_LEAST_LIKENESS = -2.0  # for a sound to explain a moment


class Describer:
    """Names the sounds in recordings. It reads the encoder's curves, and runs no heads.

    vocabulary  a file with one sound a line, or a list of sounds; by default everyday sounds
    """

    def __init__(self, retriever: Retriever, vocabulary: VocabularySource = None) -> None:
        self.retriever, self.sounds = retriever, read_vocabulary(vocabulary)
        if not retriever.encoder.aligned:
            raise AmrError(f"The encoder {retriever.encoder.name} does not align audio with text.")
        with torch.inference_mode():
            parts = [
                retriever.encoder.embed_text(self.sounds[first : first + _TEXTS_AT_ONCE])
                for first in range(0, len(self.sounds), _TEXTS_AT_ONCE)
            ]
        columns = zip(*((part.vectors, part.scale, part.bias) for part in parts), strict=True)
        vectors, scale, bias = map(torch.cat, columns)
        self._text = TextFeatures(vectors, scale, bias, tokens=())

    def describe(self, source: Recording | Archive) -> Description:
        if not isinstance(source, Archive):
            return Description(Survey.of([self._result(source)]))
        results, skipped = [], list[Skipped]()
        for recording in source.recordings(skipped):
            info = FileInfo.of(recording, str(recording.path))
            result = FileResult.of(self._result(recording), info)
            results.append(source.released(result, self._result))
        return Description(Survey(results, skipped))

    def sounds_like(self, recording: Recording, moment: Moment) -> str:
        """The sound of the vocabulary that fits a moment best, or UNKNOWN.

        One that also fills the surroundings is named only if no other stands out.
        """
        self.retriever.check(recording)
        first, end = max(0, floor(moment.start - _AROUND)), min(moment.end, moment.start + _BLOCK)
        logits = self._logits(recording, first, end + _AROUND)
        steps = stretch(moment.start - first, end - first, GRID_RATE, logits.shape[1]).numpy()
        inside, outside = logits[:, steps], np.delete(logits, steps, axis=1)
        usual = np.median(outside, axis=1, keepdims=True) if outside.size else np.array(LOWEST)
        fit = _fit(inside, usual).mean(1)
        likely = np.flatnonzero(inside.max(1) > _LEAST_LIKENESS)
        return self.sounds[likely[fit[likely].argmax()]] if len(likely) else UNKNOWN

    def explained(self, survey: Survey) -> Survey:
        """The same results, with `sounds_like` filled in for each match."""

        def explain(result: FileResult) -> FileResult:
            if not result.moments:
                return result
            recording = result.recording
            named = [replace(m, sounds_like=self.sounds_like(recording, m)) for m in result.moments]
            return replace(result, candidates=(*named, *result.candidates[len(named) :]))

        return survey.map(explain)

    def _result(self, recording: Recording) -> Result:
        self.retriever.check(recording)
        found: dict[str, list[Moment]] = {}
        highest = []
        for offset in range(0, ceil(recording.duration), _BLOCK):
            logits = self._logits(recording, offset, offset + _BLOCK)
            highest.append(logits.max(0))
            for row, start, end, peak in _occurrences(logits):
                times = offset + start, min(offset + end, recording.duration)
                name, score = self.sounds[row], float(expit(peak))
                moment = Moment(str(recording.path), *times, score, sounds_like=name)
                found.setdefault(name, []).append(moment)
        moments = [moment for each in found.values() for moment in merge_moments(each, _PAUSE)]
        return Result(
            query="what is there",
            encoder=self.retriever.encoder.name,
            recording=recording,
            candidates=tuple(by_score(moments)),
            threshold=0,
            members=(),
            relevance=expit(np.concatenate(highest)),
        )

    def _logits(self, recording: Recording, start: float, end: float) -> Array:
        """[sounds, steps]."""
        last_frame = (len(recording.frames) - 1) / recording.frame_rate
        excerpt = recording.excerpt(min(start, last_frame), end)
        logits = relevance_logits(self.retriever.encoder, excerpt, self._text)
        logits[:, is_digital_silence(excerpt)] = LOWEST
        return logits


def _fit(logits: Array, usual: Array) -> Array:
    """[sounds, steps]: how well each name fits, less most of what it does at its `usual` logit."""
    return expit(logits / 2) - 0.9 * expit(usual / 2)


def _occurrences(logits: Array) -> Iterator[tuple[int, float, float, float]]:
    """From [sounds, steps]: the row, start, end and peak of each stretch that a sound holds.

    A doubtful sound counts if it lasts, or if it is the best name for something that stands out.
    """
    smooth = rolling_mean(logits, 0.3)
    usual = np.median(smooth, axis=1, keepdims=True)
    best = rolling_mean(_fit(smooth, usual), 0.7).argmax(0)
    for row in np.flatnonzero(smooth.max(1) > _DOUBTFUL).tolist():
        curve = smooth[row]
        stands_out = (best == row) & (curve > max(_DOUBTFUL, usual[row, 0] + _LEAST_RISE))
        for first, stop in runs(curve > _DOUBTFUL, round(_PAUSE * GRID_RATE)).tolist():
            peak, area = float(curve[first:stop].max()), curve[first:stop].clip(min=0).sum()
            if peak > _SURE or area > _LEAST_AREA * GRID_RATE or stands_out[first:stop].sum() > 2:
                yield row, first / GRID_RATE, stop / GRID_RATE, peak
