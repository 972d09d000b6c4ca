"""What is in a recording: which sounds of a vocabulary occur, and when."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy.special import expit

from amr_core.core.curves import rolling_mean
from amr_core.core.errors import AmrError
from amr_core.core.recording import GRID_RATE, Recording
from amr_core.core.results import Moment
from amr_core.core.spans import Array, runs
from amr_core.encoders.base import TextFeatures
from amr_core.evidence.reading import relevance_logits
from amr_core.evidence.relevance import LOWEST
from amr_core.evidence.silence import is_digital_silence
from amr_core.formats.survey import FileResult, Survey
from amr_core.formats.vocabulary import VocabularySource, read_vocabulary
from amr_core.retriever import Retriever

_TEXTS_AT_ONCE = 64
_BLOCK = 300  # seconds; curves for a whole vocabulary over hours would fill the memory
_PAUSE = 1.0  # seconds that do not end a moment
_LEAST_PEAK = 1.0  # logits
_UNKNOWN = -3.0  # the logit under which no sound names a moment


@dataclass(frozen=True)
class DescribedSound:
    name: str
    moments: tuple[Moment, ...]  # by file and time; scores are the encoder's, at their peaks
    share: float  # of the time described, 0 to 1

    @property
    def seconds(self) -> float:
        return sum(moment.end - moment.start for moment in self.moments)


class Describer:
    """Names the sounds in recordings. It reads the encoder's curves, and runs no heads.

    vocabulary  a file with one sound a line, or a list of sounds; by default everyday sounds
    """

    def __init__(self, retriever: Retriever, vocabulary: VocabularySource = None) -> None:
        self.retriever, self.sounds = retriever, read_vocabulary(vocabulary)
        if not retriever.encoder.aligned:
            raise AmrError(f"The encoder {retriever.encoder.name} does not align audio with text.")
        starts = range(0, len(self.sounds), _TEXTS_AT_ONCE)
        with torch.inference_mode():
            parts = [
                retriever.encoder.embed_text(self.sounds[at : at + _TEXTS_AT_ONCE]) for at in starts
            ]
        joined = (
            torch.cat([getattr(part, name) for part in parts])
            for name in ("vectors", "scale", "bias")
        )
        vectors, scale, bias = joined
        self._text = TextFeatures(vectors, scale, bias, ())

    def describe(self, recordings: Recording | Iterable[Recording]) -> list[DescribedSound]:
        """The sounds that occur, the longest first."""
        found: dict[str, list[Moment]] = {}
        total = 0.0
        for recording in [recordings] if isinstance(recordings, Recording) else recordings:
            total += recording.duration
            for name, moment in self._moments(recording):
                found.setdefault(name, []).append(moment)
        sounds = [DescribedSound(name, tuple(moments), 0) for name, moments in found.items()]
        sounds = [replace(sound, share=sound.seconds / total) for sound in sounds]
        return sorted(sounds, key=lambda sound: -sound.share)

    def sounds_like(self, recording: Recording, moment: Moment) -> str:
        """The sound of the vocabulary that fits a moment best."""
        logits = self._logits(recording, moment.start, min(moment.end, moment.start + _BLOCK))
        means = logits.mean(1)
        return self.sounds[means.argmax()] if logits.max() > _UNKNOWN else "none of the vocabulary"

    def explained(self, survey: Survey) -> Survey:
        """The same results, with `sounds_like` filled in for each match."""

        def explain(result: FileResult) -> FileResult:
            if not result.moments:
                return result
            recording = result.recording
            named = [replace(m, sounds_like=self.sounds_like(recording, m)) for m in result.moments]
            return replace(result, candidates=(*named, *result.candidates[len(named) :]))

        return survey.map(explain)

    def _logits(self, recording: Recording, start: float, end: float) -> Array:
        """[sounds, steps]."""
        self.retriever.check(recording)
        last_frame = (len(recording.frames) - 1) / recording.frame_rate
        excerpt = recording.excerpt(min(start, last_frame), end)
        logits = relevance_logits(self.retriever.encoder, excerpt, self._text)
        logits[:, is_digital_silence(excerpt)] = LOWEST
        return logits

    def _moments(self, recording: Recording) -> Iterator[tuple[str, Moment]]:
        for start in range(0, int(np.ceil(recording.duration)), _BLOCK):
            logits = rolling_mean(self._logits(recording, start, start + _BLOCK), 0.5)
            for name, curve in zip(self.sounds, logits, strict=True):
                for first, stop in runs(curve > 0, round(_PAUSE * GRID_RATE)).tolist():
                    if (peak := curve[first:stop].max()) > _LEAST_PEAK:
                        times = start + first / GRID_RATE, start + stop / GRID_RATE
                        yield name, Moment(str(recording.path), *times, float(expit(peak)))
