"""The size and kind of a head. The defaults are lighthouse's QD-DETR for audio."""

from typing import Literal

from pydantic import BaseModel, NonNegativeInt, PositiveFloat, PositiveInt


class HeadConfig(BaseModel, extra="forbid", frozen=True):
    # What it reads: portable evidence, or the encoder's frames with its text tokens or vector.
    inputs: Literal["portable", "tokens", "vector"] = "tokens"
    evidence: PositiveInt = 1  # the EVIDENCE_VERSION that it learnt from, if portable
    audio_width: PositiveInt = 770  # training sets both widths from the data
    text_width: PositiveInt = 768
    rate: PositiveFloat = 1.0  # input steps a second
    patch: PositiveInt = 1  # steps joined into one token
    window: PositiveInt = 300  # steps; longer recordings are searched in overlapping windows

    width: PositiveInt = 256
    feed_forward: PositiveInt = 1024
    attention_heads: PositiveInt = 8
    local_layers: NonNegativeInt = 0  # convolutions over time, before the text is read
    cross_layers: PositiveInt = 2
    self_layers: PositiveInt = 2
    decoder_layers: PositiveInt = 2
    slots: PositiveInt = 10
    # Anchors are proposed by the audio tokens, not learnt. This needs far less training.
    proposals: bool = False
    # Upper bounds in seconds of all length classes but the last; slots are shared out among them.
    length_bounds: tuple[PositiveFloat, ...] = ()
    dropout: float = 0.1
    input_dropout: float = 0.5

    @property
    def token_seconds(self) -> float:
        return self.patch / self.rate

    @property
    def slot_classes(self) -> list[int]:
        return [slot * (len(self.length_bounds) + 1) // self.slots for slot in range(self.slots)]
