"""A recipe carried out step by step. Each finished step is kept, and not done again."""

import json
import logging
from dataclasses import dataclass, fields
from functools import cached_property, partial
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from amr_core.core.errors import AmrError
from amr_core.core.results import Result
from amr_core.encoders import load_encoder
from amr_core.encoders.base import Encoder
from amr_core.encoders.builtin.encoder import Builtin
from amr_core.ensemble.manifest import Manifest, MemberSpec
from amr_core.ensemble.members import Ensemble
from amr_core.evaluation.metrics import score
from amr_core.evidence.reading import read
from amr_core.formats.predictions import Prediction, ranked_spans, write_predictions
from amr_core.heads.config import HeadConfig
from amr_core.heads.model import QDDETR
from amr_core.query.paraphrases import Paraphraser
from amr_core.query.pooling import pool
from amr_core.runtime.cluster import cluster_map, worker_device
from amr_core.runtime.devices import choose_device, explain_memory_errors
from amr_core.runtime.digests import file_digest, text_digest
from amr_core.runtime.files import ADAPTER, copy_file, write_text
from amr_core.training.adapter.train import train_adapter
from amr_core.training.corpus import LabelledQuery
from amr_core.training.data import Corpora
from amr_core.training.heads.stage import sized_for, train_stage
from amr_core.training.matcher.steps import train_example_search
from amr_core.training.recipe import Recipe
from amr_core.training.rescorer import candidate_lists, train_rescorer
from amr_core.training.result_folder import check_result_folder, publish
from amr_core.training.tuning import MATCH, calibrate, report, survivors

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
    name: str = ""  # the recipe's

    def __post_init__(self) -> None:
        self.data, self.work = self.data.absolute(), self.work.absolute()
        if self.checkpoint:
            self.checkpoint = self.checkpoint.absolute()
        elif self.recipe.checkpoint:
            self.checkpoint = self.data / self.recipe.checkpoint
        self.device = choose_device(self.device_name)
        self.origin = text_digest(self.name, str(self.data.resolve()), self.encoder_name)[:16]
        self.corpora = Corpora(self.recipe, self.data, self.work, lambda: self.encoder)

    def check(self) -> None:
        """Refuse what can be refused now, not after hours of training."""
        self.corpora.check()
        check_result_folder(self.out, self.origin)

    @explain_memory_errors()
    def train(self, ray_address: str | None = None) -> None:
        recipe = self.recipe
        self.work.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=self.work) as scratch:
            result = Path(scratch)
            if recipe.adapter and not self.checkpoint:
                copy_file(self.adapter(), result / ADAPTER)
            if recipe.families or recipe.base or recipe.curve_members:
                if ray_address:
                    self._share_out_seeds(ray_address)
                everyone = self._rescored(self._assembled())
                manifest = self._tuned(everyone)
                if manifest.members != everyone.members:
                    everyone.save(result / "unpruned.json", replace=True)
                manifest.save(result, replace=True)
                self._test(manifest, result)
                if recipe.examples:
                    ensemble, bank = Ensemble(manifest, self.device), self.corpora.bank
                    train_example_search(
                        recipe.examples, bank, self.encoder, ensemble, self.work, result
                    )
            publish(result, self.out, self.origin)

    def adapter(self) -> Path:
        """The recipe's adapter, trained now unless it already was. Later steps use it."""
        assert self.recipe.adapter
        banks = self.corpora.bank("encoder"), self.corpora.bank("heads")
        self.checkpoint = train_adapter(self.recipe.adapter, *banks, self.work, self.device)
        self.encoder_name = "builtin"
        self.corpora.release_banks()
        return self.checkpoint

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
            corpora = {name: self.corpora.for_training([name]) for name in stage.data}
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
        self.corpora.for_training(
            {name for stage in self.recipe.stages.values() for name in stage.data}
        )
        seeds = sorted({seed for family in self.recipe.families.values() for seed in family.seeds})
        plan = {field.name: getattr(self, field.name) for field in fields(self)}
        plan["device_name"] = worker_device(self.device_name)
        list(cluster_map(partial(_train_seed, plan), seeds, address, self.device_name))

    def _assembled(self) -> Manifest:
        """Every member of the recipe, with its weights gathered in one folder."""
        recipe, base = self.recipe, self.base
        folder = self.work / "assembled"
        members = [*recipe.curve_members, *(base.members if base else ())]
        for seed, name in enumerate(base.heads if base else ()):
            assert base is not None
            start = base.path_of(name)
            copy_file(
                self.head(recipe.base_stage, seed, start) if recipe.base_stage else start,
                folder / name,
            )
        if base and base.rescorer:
            copy_file(base.path_of(base.rescorer), folder / RESCORER)

        for name, family in recipe.families.items():
            for seed in family.seeds:
                file = f"{name}-{seed}.safetensors"
                copy_file(self.head(family.stage, seed), folder / file)
                members += [_member(name, seed, file, given) for given in family.members]

        manifest = Manifest(
            members=list({member.name: member for member in members}.values()),
            fusion_iou=recipe.fusion_iou,
            least_relevance=recipe.least_relevance,
            rescorer=RESCORER if base and base.rescorer else None,
        ).at(folder)
        if any(QDDETR.load(folder / name).config.inputs != "portable" for name in manifest.heads):
            manifest.encoder = self.corpora.trained_on()
        if self.checkpoint and isinstance(self.encoder, Builtin) and not recipe.any_encoder:
            copy_file(self.encoder.file, folder / ADAPTER)
            manifest.adapter = ADAPTER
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
                lists = candidate_lists(ensemble, self.corpora.for_training(step.data), step)
                train_rescorer(lists, step, ensemble.rescorer, trained.parent).save(trained)
            copy_file(trained, manifest.path_of(RESCORER))
            manifest.rescorer = RESCORER
        return manifest

    def _tuned(self, everyone: Manifest) -> Manifest:
        """The pruned manifest. The rescorer, which both share, is calibrated for it."""
        tuning, manifest = self.recipe.tuning, everyone
        if not tuning:
            return manifest
        ensemble, examples = Ensemble(everyone, self.device), self.corpora.for_tuning(tuning.data)
        if not examples:
            log.warning("Too few labels to keep some back, so the scores are not calibrated.")
            return manifest
        if ensemble.rescorer:
            everyone.threshold = MATCH
        results = [self._answer(ensemble, example) for example in examples]
        truths = [example.windows for example in examples]
        if tuning.prune:
            kept = survivors(ensemble, results, truths, tuning.most_heads)
            log.info("Pruning kept %d of %d members.", len(kept), len(everyone.members))
            manifest = everyone.keeping(kept)
            dropped = {member.name for member in everyone.members} - kept
            results = [ensemble.recombine(result, dropped) for result in results]
        if ensemble.rescorer:
            calibrate(ensemble, results, truths)
            ensemble.rescorer.save(manifest.path_of(RESCORER))
            report("Tuning data", list(map(ensemble.recombine, results)), truths, MATCH)
        return manifest

    def _answer(self, ensemble: Ensemble, example: LabelledQuery) -> Result:
        reading, plain = example.reading, None
        if self._paraphraser:
            wordings = self._paraphraser(example.query.text)
            text = pool(self.encoder.embed_text, example.query, wordings)
            reading, plain = read(self.encoder, example.recording, example.query, text), reading
        return ensemble.answer(reading, example.recording.encoder, plain)

    @cached_property
    def _paraphraser(self) -> Paraphraser | None:
        return (
            Paraphraser(self.recipe.paraphraser, self.encoder) if self.recipe.paraphraser else None
        )

    def _test(self, manifest: Manifest, folder: Path) -> None:
        """Predictions for each test set, and scores for those that have true windows."""
        ensemble, scores = Ensemble(manifest, self.device), {}
        for name in self.recipe.test:
            examples = self.corpora[name]
            results = [self._answer(ensemble, example) for example in examples]
            found, truths = (
                [*map(ranked_spans, results)],
                [example.label.windows for example in examples],
            )
            predictions = (
                Prediction(e.label.qid, e.label.query, e.label.vid, spans, e.recording.duration)
                for e, spans in zip(examples, found, strict=True)
            )
            write_predictions(folder / f"{name}.predictions.jsonl", predictions)
            if any(map(len, truths)):
                scores[name] = score(found, truths)
                log.info("%s: %s", name, ", ".join(f"{k} {v:.2f}" for k, v in scores[name].items()))
                report(name, results, truths, manifest.threshold)
        if scores:
            write_text(folder / "scores.json", json.dumps(scores, indent=1) + "\n")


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
