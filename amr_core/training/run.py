"""A recipe carried out step by step. Each finished step is kept, and not done again."""

import json
import logging
import shutil
from dataclasses import dataclass, fields
from functools import cached_property, partial
from pathlib import Path

import torch

from amr_core.core.errors import AmrError
from amr_core.core.results import Member
from amr_core.encoders import load_encoder
from amr_core.encoders.base import Encoder
from amr_core.ensemble.manifest import Manifest, MemberSpec
from amr_core.ensemble.members import Ensemble
from amr_core.evaluation.metrics import score
from amr_core.evidence.reading import read
from amr_core.formats.predictions import Prediction, ranked_spans, write_predictions
from amr_core.heads.config import HeadConfig
from amr_core.heads.model import QDDETR
from amr_core.query.paraphrases import Paraphraser
from amr_core.query.pooling import pool
from amr_core.runtime.cluster import cluster_map
from amr_core.runtime.devices import choose_device
from amr_core.runtime.digests import file_digest, text_digest
from amr_core.runtime.files import replacing, write_text
from amr_core.training.adapter.train import train_adapter
from amr_core.training.corpus import Example
from amr_core.training.data import Corpora
from amr_core.training.heads.stage import sized_for, train_stage
from amr_core.training.recipe import Recipe
from amr_core.training.tuning import calibrate, candidate_lists, survivors, train_rescorer

log = logging.getLogger(__name__)

RESCORER = "rescorer.safetensors"


@dataclass
class Run:
    """The result lands in `out`; `work` holds data, logs and unfinished steps."""

    recipe: Recipe
    data: Path
    out: Path
    work: Path
    encoder_name: str | None = None
    checkpoint: Path | None = None
    device_name: str | None = None

    def __post_init__(self) -> None:
        self.data, self.work = self.data.absolute(), self.work.absolute()
        if self.checkpoint:
            self.checkpoint = self.checkpoint.absolute()
        elif self.recipe.checkpoint:
            self.checkpoint = self.data / self.recipe.checkpoint
        self.device = choose_device(self.device_name)
        self.corpora = Corpora(self.recipe, self.data, self.work, lambda: self.encoder)

    def train(self, ray_address: str | None = None) -> None:
        recipe = self.recipe
        if recipe.adapter and not self.checkpoint:
            banks = self.corpora.bank("encoder"), self.corpora.bank("heads")
            trained = train_adapter(recipe.adapter, *banks, self.work, self.device)
            self.encoder_name, self.checkpoint = "builtin", trained
            _copy(trained, self.out / "encoder.safetensors")
        if recipe.families or recipe.base or recipe.curve_members:
            if ray_address:
                self._share_out_seeds(ray_address)
            everyone = self._rescored(self._assembled())
            manifest = self._tuned(everyone)
            if manifest.members != everyone.members:
                everyone.threshold = manifest.threshold
                everyone.save(self.out / "unpruned.json", replace=True)
            manifest.save(self.out, replace=True)
            self._test(manifest)

    @cached_property
    def encoder(self) -> Encoder:
        name = self.encoder_name or self.recipe.encoder
        if self.base:
            name, self.checkpoint = self.base.encoder_to_load(name, self.checkpoint)
        return load_encoder(name, self.checkpoint, self.device_name)

    @cached_property
    def base(self) -> Manifest | None:
        name = self.recipe.base
        return Manifest.load(None if name == "shipped" else self.data / name) if name else None

    def head(self, stage_name: str, seed: int, start: Path | None = None) -> Path:
        """The weights after a stage, trained now unless they already were."""
        recipe, stage = self.recipe, self.recipe.stages[stage_name]
        if stage.after:
            start = self.head(stage.after, seed, start)
        sources = [self.corpora.identity(name) for name in stage.data]
        key = text_digest(stage, recipe.head, recipe.loss, sources, start and file_digest(start))
        folder = self.work / f"{stage_name}-{seed}-{key[:8]}"
        trained = folder / "head.safetensors"
        if not trained.exists():
            log.info("Training %s, seed %d.", stage_name, seed)
            corpora = {name: self.corpora[name] for name in stage.data}
            teacher = QDDETR.load(start) if start else None
            config = HeadConfig(
                **(teacher.config if teacher else recipe.head).model_dump() | stage.head
            )
            torch.manual_seed(seed)
            head = QDDETR(sized_for(config, next(iter(corpora.values()))[0]))
            if teacher:
                try:
                    head.load_state_dict(teacher.state_dict())
                except RuntimeError as error:
                    raise AmrError(
                        f"The head of {stage_name} differs in size from the one it follows."
                    ) from error
            train_stage(head, corpora, stage, recipe.loss, seed, folder, self.device)
            head.save(trained)
        return trained

    def _share_out_seeds(self, address: str) -> None:
        """Workers share the work folder, in which the data is prepared for them first."""
        self.corpora.joined({name for stage in self.recipe.stages.values() for name in stage.data})
        seeds = sorted({seed for family in self.recipe.families.values() for seed in family.seeds})
        plan = {field.name: getattr(self, field.name) for field in fields(self)}
        list(cluster_map(partial(_train_seed, plan), seeds, address))

    def _assembled(self) -> Manifest:
        """Every member of the recipe, with its weights gathered in one folder."""
        recipe, base = self.recipe, self.base
        folder = self.work / "assembled"
        members = [*recipe.curve_members, *(base.members if base else ())]
        for seed, name in enumerate(base.heads if base else ()):
            assert base is not None
            start = base.path_of(name)
            _copy(
                self.head(recipe.base_stage, seed, start) if recipe.base_stage else start,
                folder / name,
            )
        if base and base.rescorer:
            _copy(base.path_of(base.rescorer), folder / RESCORER)

        for name, family in recipe.families.items():
            for seed in family.seeds:
                file = f"{name}-{seed}.safetensors"
                _copy(self.head(family.stage, seed), folder / file)
                members += [_member(name, seed, file, given) for given in family.members]

        manifest = Manifest(
            members=list({member.name: member for member in members}.values()),
            fusion_iou=recipe.fusion_iou,
            rescorer=RESCORER if base and base.rescorer else None,
        ).at(folder)
        if any(QDDETR.load(folder / name).config.inputs != "portable" for name in manifest.heads):
            manifest.encoder = self.corpora.trained_on()
        if base:
            manifest.threshold = base.threshold
        return manifest

    def _rescored(self, manifest: Manifest) -> Manifest:
        recipe = self.recipe
        if step := recipe.rescoring:
            ensemble = Ensemble(manifest, self.device)
            files = [file_digest(manifest.path_of(name)) for name in manifest.heads]
            key = text_digest(
                step, manifest, files, [self.corpora.identity(name) for name in step.data]
            )
            trained = self.work / f"rescorer-{key[:8]}" / RESCORER
            if not trained.exists():
                log.info("Training the rescorer.")
                lists = candidate_lists(ensemble, self.corpora.joined(step.data), step)
                train_rescorer(lists, step, ensemble.rescorer, trained.parent).save(trained)
            _copy(trained, manifest.path_of(RESCORER))
            manifest.rescorer = RESCORER
        return manifest

    def _tuned(self, manifest: Manifest) -> Manifest:
        recipe = self.recipe
        if not recipe.tuning:
            return manifest
        ensemble, examples = (
            Ensemble(manifest, self.device),
            self.corpora.joined(recipe.tuning.data),
        )
        proposed = [self._members(ensemble, example) for example in examples]
        if recipe.tuning.prune:
            kept = survivors(ensemble, examples, proposed, recipe.tuning.most_heads)
            log.info("Pruning kept %d of %d members.", len(kept), len(manifest.members))
            manifest = manifest.keeping(kept)
            proposed = [tuple(member for member in own if member.name in kept) for own in proposed]
        if ensemble.rescorer:
            manifest.threshold = calibrate(ensemble, examples, proposed)
            ensemble.rescorer.save(manifest.path_of(RESCORER))
        return manifest

    def _members(self, ensemble: Ensemble, example: Example) -> tuple[Member, ...]:
        if not self._paraphraser:
            return ensemble.members(example.reading)
        text = pool(self.encoder.embed_text, example.query, self._paraphraser(example.query.text))
        return ensemble.members(
            read(self.encoder, example.recording, example.query, text), example.reading
        )

    @cached_property
    def _paraphraser(self) -> Paraphraser | None:
        return (
            Paraphraser(self.recipe.paraphraser, self.encoder) if self.recipe.paraphraser else None
        )

    def _test(self, manifest: Manifest) -> None:
        """Predictions for each test set, and scores for those that have true windows."""
        ensemble, scores = Ensemble(manifest, self.device), {}
        for name in self.recipe.test:
            examples, predictions = self.corpora[name], []
            for example in examples:
                label, moments = example.label, ensemble.answer(example.reading, "").candidates
                spans = ranked_spans(moments, example.recording)
                predictions.append(Prediction(label.qid, label.query, label.vid, spans))
            write_predictions(self.out / f"{name}.predictions.jsonl", predictions)
            truths = [example.label.windows for example in examples]
            if any(map(len, truths)):
                scores[name] = score([prediction.spans for prediction in predictions], truths)
                log.info("%s: %s", name, ", ".join(f"{k} {v:.2f}" for k, v in scores[name].items()))
        if scores:
            write_text(self.out / "scores.json", json.dumps(scores, indent=1) + "\n")


def _train_seed(plan: dict, seed: int) -> None:
    run = Run(**plan)
    for family in run.recipe.families.values():
        if seed in family.seeds:
            run.head(family.stage, seed)


def _member(family: str, seed: int, file: str, given: dict) -> MemberSpec:
    spec = MemberSpec(name="member", family=family, head=file, **given)
    cut = f"{spec.cutter}-{spec.seconds:g}s" if spec.cutter else "spans"
    return spec.model_copy(
        update={"name": f"{family}-{seed}-{cut}{'' if spec.pooled else '-plain'}"}
    )


def _copy(source: Path, destination: Path) -> None:
    with replacing(destination) as scratch:
        shutil.copyfile(source, scratch)
