"""A recipe: the TOML file that says what `amr train` makes, and from what."""

import tomllib
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BaseModel, Field, NonNegativeInt, PositiveInt, ValidationError, model_validator

from amr_core.core.errors import AmrError
from amr_core.ensemble.fusion import DEFAULT_IOU
from amr_core.ensemble.manifest import MemberSpec, Name, Share
from amr_core.formats.rows import read_text
from amr_core.heads.config import HeadConfig
from amr_core.training.adapter.train import EncoderRecipe
from amr_core.training.heads.augmentation import MomentMix
from amr_core.training.heads.losses import LossWeights
from amr_core.training.loop import Schedule
from amr_core.training.matcher.steps import ExamplesRecipe
from amr_core.training.soundscapes.clip_list import ClipPart
from amr_core.training.soundscapes.scenes import KINDS

SHIPPED = Path(__file__).with_name("recipes")


class Data(BaseModel, extra="forbid"):
    """Soundscapes to synthesise, or labels with their audio or their published features."""

    synthesise: str | None = None
    recordings: PositiveInt = 100
    clips: Path | None = None  # a manifest or, with `audio`, a caption table; else the recipe's
    part: ClipPart = "heads"
    seed: int = 0

    labels: Path | None = None
    audio: Path | None = None
    audio_features: list[Path] = []
    text_features: list[Path] = []

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if self.synthesise and self.synthesise not in KINDS:
            raise ValueError(f"synthesise must be one of {', '.join(KINDS)}")
        if not self.synthesise and not (
            self.labels and (self.audio or (self.audio_features and self.text_features))
        ):
            raise ValueError("give synthesise, or labels with audio or with both kinds of features")
        return self


class Stage(Schedule):
    data: dict[str, Annotated[float, Field(gt=0)]] = Field(min_length=1)  # passes per epoch
    after: str | None = None  # the stage whose weights this one starts from
    holdout: NonNegativeInt = 0  # queries kept back, to pick the checkpoint by mAP
    head: dict[str, Any] = Field({})  # changes to the recipe's head, such as length_bounds
    rebalance_lengths: bool = False
    moment_mix: MomentMix | None = None
    frame_masking: Share = 0
    curve_changes: Share = 0  # how often curves are made to look like another encoder's


class Family(BaseModel, extra="forbid"):
    stage: str
    seeds: list[int] = [2023]
    members: list[dict[str, Any]] = [{}]  # for each head: cutter, seconds, pooled, weight


class Rescoring(Schedule):
    data: list[str]
    curve_changes: Share = 0
    dropout: Share = 0.3  # of the features
    presence_weight: Share = 0.5  # in the target, beside the fit of the edges
    # See Rescorer. Without these, it keeps its defaults or those of the ensemble `base`.
    level_weight: float | None = None
    sure_level: float | None = None
    sure_fit: float | None = None
    passes: PositiveInt = 1  # over the data, each with other changes


class Tuning(BaseModel, extra="forbid"):
    data: list[str]
    keep_back: bool = False  # a set that training uses too is divided between them
    prune: bool = True
    most_heads: PositiveInt | None = None


class Recipe(BaseModel, extra="forbid"):
    encoder: str | None = None
    checkpoint: Path | None = None
    clips: Path | None = None
    debian: bool = False  # adds the clips of soundscapes/debian.toml
    adapter: EncoderRecipe | None = None  # trains a built-in encoder, which the rest then uses
    data: dict[Name, Data] = {}
    head: HeadConfig = HeadConfig()
    loss: LossWeights = LossWeights()
    stages: dict[Name, Stage] = {}
    families: dict[Name, Family] = {}
    curve_members: list[MemberSpec] = []
    base: str | None = None  # an ensemble to carry on from, or "shipped"
    base_stage: str | None = None  # fine-tunes each of its heads
    fusion_iou: Share = DEFAULT_IOU
    least_relevance: Share = 0  # see Manifest
    any_encoder: bool = False  # portable heads then do not carry the adapter that they learnt with
    paraphraser: str | None = None  # for the pooled members, when pruning and testing
    rescoring: Rescoring | None = None
    tuning: Tuning | None = None
    examples: ExamplesRecipe | None = None  # trains the networks of search by example
    test: list[str] = []  # data to predict and score at the end

    @model_validator(mode="after")
    def _names_exist(self) -> Self:
        steps: list[Any] = [*self.stages.values(), self.rescoring, self.tuning]
        for name in [*self.test, *(name for step in steps if step for name in step.data)]:
            if name not in self.data:
                raise ValueError(f"there is no data named {name}")
        known: set[str | None] = {None, ""}
        for name, stage in self.stages.items():
            if stage.after not in known:
                raise ValueError(f"the stage {stage.after} must stand before {name}")
            HeadConfig(**self.head.model_dump() | stage.head)
            known.add(name)
        for used in (self.base_stage, *(family.stage for family in self.families.values())):
            if used not in known:
                raise ValueError(f"there is no stage named {used}")
        for family in self.families.values():
            for fields in family.members:
                MemberSpec(name="member", family="family", head="head", **fields)
        if not (self.adapter or self.families or self.base or self.curve_members):
            raise ValueError("it has nothing to train")
        needs_clips = any(data.synthesise and not data.clips for data in self.data.values())
        if (self.adapter or self.examples or needs_clips) and not self.clips:
            raise ValueError("it needs clips, the path of a manifest")
        return self


def load_recipe(name: str) -> Recipe:
    """From a file, or by the name of a shipped recipe."""
    path = _locate(name, Path())
    try:
        return Recipe(**_fields(path))
    except ValidationError as error:
        raise AmrError.invalid(path, error) from error


def _locate(name: str, folder: Path) -> Path:
    for path in (folder / name, SHIPPED / f"{name}.toml"):
        if path.is_file():
            return path
    shipped = ", ".join(sorted(path.stem for path in SHIPPED.glob("*.toml")))
    raise AmrError(f"There is no recipe {name}; give a file, or one of {shipped}.")


def _fields(path: Path, children: tuple[Path, ...] = ()) -> dict[str, Any]:
    """A recipe that `extends` another changes only the values that it gives."""
    if path.resolve() in children:
        raise AmrError(f"{path} extends itself.")
    try:
        fields = tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise AmrError(f"{path} is not valid TOML: {error}.") from error
    if parent := fields.pop("extends", None):
        return _merged(_fields(_locate(parent, path.parent), (*children, path.resolve())), fields)
    return fields


def _merged(old: Any, new: Any) -> Any:
    if isinstance(old, dict) and isinstance(new, dict):
        return old | {key: _merged(old.get(key), value) for key, value in new.items()}
    return new
