"""Relevance for the CLAP models, which were trained to rank clips and give no probability."""

import math

from torch import Tensor
from torch.nn import functional as F

from amr_core.encoders.base import TextFeatures
from amr_core.encoders.published.common import Published
from amr_core.runtime.loading import loaded_once

# A spread of everyday sounds, to stand for all that a query might have been.
DISTRACTORS = (
    "silence", "faint background noise", "static and hiss", "an electrical hum",
    "a man speaks", "a woman speaks", "a crowd chatters", "children play",
    "someone laughs", "someone coughs", "people applaud", "footsteps",
    "music plays", "someone sings", "a bell rings", "an alarm beeps",
    "birds chirp", "a dog barks", "farm animals call", "insects buzz",
    "wind blows", "rain falls", "water runs and splashes", "a loud bang",
    "traffic passes", "an engine runs", "a siren wails", "a power tool whirs",
    "a door closes", "dishes clatter", "tapping and clicking", "something rustles",
)  # fmt: skip


class Clap(Published):
    """An encoder that embeds each second separately, as one clip."""

    @loaded_once
    def distractors(self) -> TextFeatures:
        return self.embed_text(DISTRACTORS)

    def relevance(self, frames: Tensor, texts: TextFeatures) -> Tensor:
        """Odds of a text against the average distractor: 0.5 if it fits a frame no better.

        This needs no threshold on cosines, whose range differs from one model to the next.
        """
        frames = F.normalize(frames, dim=-1)
        average = self.distractors.logits(frames).logsumexp(0) - math.log(len(DISTRACTORS))
        return (texts.logits(frames) - average).sigmoid()
