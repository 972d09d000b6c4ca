"""The clips that soundscapes are mixed from: a manifest's, and synthetic ones."""

import logging
import re
import zlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import numpy as np
from numpy.random import Generator
from tqdm import tqdm

from amr_core.audio.decoding import read_audio
from amr_core.core.errors import AmrError
from amr_core.core.spans import Array
from amr_core.encoders.builtin.backbones import SAMPLE_RATE
from amr_core.runtime.digests import file_digest, memoised, text_digest
from amr_core.runtime.files import replacing
from amr_core.runtime.threads import thread_map
from amr_core.training.soundscapes import voices
from amr_core.training.soundscapes.clip_list import ClipPart, ManifestRow
from amr_core.training.soundscapes.synthesis import SYNTHESISERS
from amr_core.training.soundscapes.vocabulary import certain, sounds_named, vocabulary

log = logging.getLogger(__name__)

SYNTHETIC_SHARE = 0.004  # clips per synthesiser, as a share of the real ones
LONGEST_CLIP = 60 * SAMPLE_RATE  # of a longer one, the middle is kept
LEVEL_STEP = SAMPLE_RATE // 50


@dataclass(frozen=True, eq=False)
class Clip:
    samples: Array  # float16, peak 1, without leading or trailing silence
    sounds: frozenset[str]  # names in the vocabulary
    texts: tuple[str, ...]  # its labels, title and captions
    background: bool = False
    doubtful: frozenset[str] = frozenset()  # somewhere in the clip, but not throughout
    captions: tuple[str, ...] = ()
    source: str = ""  # the recording that it was cut from; empty if synthetic


def step_levels(samples: Array) -> Array:
    """Level in dB of each 20 ms."""
    steps = np.pad(samples, (0, -len(samples) % LEVEL_STEP)).reshape(-1, LEVEL_STEP)
    return 10 * np.log10(np.square(steps, dtype=np.float32).mean(axis=1) + 1e-12)


def trim(samples: Array) -> Array:
    """Trim what lies 35 dB under the loudest step, and set the peak to 1."""
    levels = step_levels(samples)
    loud = np.flatnonzero(levels > levels.max() - 35)
    samples = samples[loud[0] * LEVEL_STEP : (loud[-1] + 1) * LEVEL_STEP]
    return (samples / max(np.abs(samples).max(), 1e-9)).astype(np.float16)


def clips_digest(rows: Sequence[ManifestRow], cache: Path) -> str:
    """Changes with the clips' audio and labels, but not with their place on disk."""
    audio = [memoised(Path(row.path), file_digest, cache) for row in rows]
    return text_digest(audio, [row.model_dump(exclude={"path"}) for row in rows])


def _decode(path: Path) -> Array:
    samples = read_audio(path, SAMPLE_RATE)
    first = max(0, len(samples) - LONGEST_CLIP) // 2
    return trim(samples[first : first + LONGEST_CLIP])


class ClipBank:
    """One part of a manifest. Draws favour rare sounds, so that common ones do not swamp them."""

    def __init__(self, rows: Sequence[ManifestRow], part: ClipPart, work: Path) -> None:
        rows = [row for row in rows if part in ("all", row.part)]
        if not rows:
            raise AmrError(f"There are too few clips: none falls in the part kept for {part}.")
        stored = work / f"clips-{part}-{clips_digest(rows, work)[:12]}.npz"
        self.identity = stored.stem
        if not stored.exists():
            log.info("Decoding %d clips.", len(rows))
            decoding = thread_map(_decode, (Path(row.path) for row in rows))
            decoded = list(tqdm(decoding, "Decoding clips", len(rows), disable=None))
            with replacing(stored) as scratch, scratch.open("wb") as file:
                np.savez(
                    file, samples=np.concatenate(decoded), ends=np.cumsum(list(map(len, decoded)))
                )
        with np.load(stored) as arrays:
            decoded = np.split(arrays["samples"], arrays["ends"][:-1])
        clips = map(_labelled_clip, rows, decoded)
        self.clips = [clip for clip in clips if len(clip.samples) > 800 and clip.samples.any()]
        self.clips += self._synthesise(np.random.default_rng(zlib.crc32(part.encode())))
        self.events = [clip for clip in self.clips if not clip.background]
        self.backgrounds = [clip for clip in self.clips if clip.background]
        self._pools: dict[str, tuple[list[Clip], Array]] = {}

    def draw(self, rng: Generator) -> Clip:
        return self.events[np.searchsorted(self._cumulative_odds, rng.random())]

    def draw_sound(self, sound: str, rng: Generator) -> Clip:
        """A clip of that sound or a narrower one, by length; any clip if there is none."""
        if sound not in self._pools:
            clips = [clip for clip in self.events if sound in certain(clip.sounds)] or self.events
            odds = np.cumsum([min(len(clip.samples), 30 * SAMPLE_RATE) for clip in clips])
            self._pools[sound] = clips, odds / odds[-1]
        clips, cumulative = self._pools[sound]
        return clips[np.searchsorted(cumulative, rng.random())]

    @cached_property
    def by_sound(self) -> dict[frozenset[str], list[Clip]]:
        groups: dict[frozenset[str], list[Clip]] = {}
        for clip in self.events:
            groups.setdefault(clip.sounds, []).append(clip)
        return groups

    @cached_property
    def _cumulative_odds(self) -> Array:
        counts = Counter(clip.sounds for clip in self.events)
        odds = np.cumsum(
            [
                max((vocabulary()[name].weight for name in clip.sounds), default=1)
                * min(1, len(clip.samples) / SAMPLE_RATE + 0.3)
                / (counts[clip.sounds] + 0.002 * len(self.events)) ** 0.6
                for clip in self.events
            ]
        )
        return odds / odds[-1]

    def _synthesise(self, rng: Generator) -> list[Clip]:
        @cache
        def clips_of(sound: str) -> list[Clip]:
            return [clip for clip in self.clips if sound in certain(clip.sounds)]

        def draw(sound: str) -> Array:
            if not (pool := clips_of(sound)):
                raise KeyError(sound)
            return pool[rng.integers(len(pool))].samples.astype(np.float32)

        made = []
        for name, synthesise in (SYNTHESISERS | voices.SYNTHESISERS).items():
            share = SYNTHETIC_SHARE * (12 if name == "singing" else 1)  # real singing is scarce
            for _ in range(max(2, round(share * len(self.clips)))):
                try:
                    made.append(Clip(trim(synthesise(rng, draw)), frozenset({name}), ()))
                except KeyError:  # the manifest lacks the sound that this one is made from
                    continue
        return made


def _labelled_clip(row: ManifestRow, samples: Array) -> Clip:
    title = " ".join(re.findall(r"[A-Z]?[a-z]{2,}|[A-Z]{3,}", row.title))
    texts = [*row.labels, *row.captions] + [title] * (" " in title or not row.labels)
    names: Sequence[str] = row.labels or row.captions[:1] or [row.title]
    sounds = sounds_named(names)
    # Tags such as "Speech" beside "Fire alarm" hold for a part of the clip that nobody marked.
    doubtful = sounds & {"speech", "music"} if len(sounds) > 1 else frozenset()
    if "thunder" in sounds:  # most recordings of it hold rain too
        doubtful |= {"rain"} - sounds
    if row.kind == "background":
        doubtful |= {name for name in sounds if vocabulary()[name].sporadic}
    texts = [text.lower() for text in texts if text and not sounds_named([text]) & doubtful]
    return Clip(
        samples,
        sounds - doubtful,
        tuple(dict.fromkeys(texts)),
        row.kind == "background",
        doubtful,
        tuple(row.captions),
        row.group,
    )
