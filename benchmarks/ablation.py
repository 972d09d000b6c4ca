"""What each part of the ensemble is worth, as R1@0.7 on every set in a folder.

python -m benchmarks.ablation FOLDER [--paraphraser MODEL] [--encoder NAME] [--checkpoint PATH]
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import typer

from amr_core import Retriever
from amr_core.cli.options import Engine, engine_options
from amr_core.core.results import Member, Result
from amr_core.core.spans import Array
from amr_core.ensemble.candidates import saliency, top_spans
from amr_core.ensemble.fusion import DEFAULT_IOU
from amr_core.ensemble.manifest import Manifest
from amr_core.formats.predictions import ranked_spans
from amr_core.query.paraphrases import Paraphraser
from amr_core.runtime.files import WEIGHTS
from benchmarks.sets import print_table, recall, sets_in

STUDENTS = ("momentmix", "length-aware")
Variant = tuple[str, int, Array]  # a row's name, how many members it fuses, and its answer


def papers_members(result: Result) -> list[Member]:
    """Each head's spans, and the paper's cut of its saliency."""
    assert result.reading is not None
    acoustics, members = result.reading.evidence.acoustics, []
    for member in result.members:
        if member.kind == "spans" and member.curve is not None:
            cut = top_spans(saliency(member.curve, acoustics, 0.3), acoustics.duration)
            members += [member, replace(member, spans=cut)]
    return members


def variants(retriever: Retriever, result: Result, kept: Collection[str]) -> Iterator[Variant]:
    fuse, everyone = retriever.ensemble.fuse, result.members

    def rescored(name: str, members: Sequence[Member]) -> Variant:
        without = [member.name for member in everyone if member not in members]
        return name, len(members), ranked_spans(retriever.recombine(result, without))

    curves = [member for member in everyone if member.kind == "curve"]
    teachers = [member for member in everyone if member.family not in STUDENTS]
    survivors = [member for member in everyone if member.name in kept]
    paper = papers_members(result)
    yield "The paper's pipeline on our heads", len(paper), fuse(paper, DEFAULT_IOU).spans
    yield "Curve members, WBF", len(curves), fuse(curves).spans
    yield rescored("Curve members, rescored", curves)
    yield "Curves and heads, NMS", len(teachers), fuse(teachers, method="nms").spans
    yield "Curves and heads, WBF", len(teachers), fuse(teachers).spans
    yield "With students", len(everyone), fuse(everyone).spans
    yield "After pruning", len(survivors), fuse(survivors).spans
    yield rescored("Rescored, before pruning", everyone)
    yield rescored("Rescored, after pruning: the default", survivors)


@engine_options
def main(engine: Engine, folder: Path) -> None:
    ensemble, paraphraser = engine.ensemble or WEIGHTS, engine.paraphraser
    kept = {member.name for member in Manifest.load(ensemble).members}
    unpruned = ensemble / "unpruned.json"
    everyone = unpruned if unpruned.exists() else ensemble
    retriever = replace(engine, ensemble=everyone, paraphraser=None).load()
    reword = Paraphraser(paraphraser, retriever.encoder) if paraphraser else None
    sets = sets_in(folder)
    rows: dict[tuple[str, int], list[float]] = defaultdict(list)
    for bench in sets.values():
        answers, by_rule = defaultdict(list), []
        for label, result in bench.answers(retriever, bench.labels):
            if result.reading is None:  # such as "silence": the same in every row
                by_rule.append((label, ranked_spans(result)))
                continue
            found = [(f"Member {member.name}", 1, member.spans) for member in result.members]
            found += variants(retriever, result, kept)
            if reword:
                if wordings := reword(result.query):
                    result = retriever.search(result.recording, result.query, wordings)
                dropped = [member.name for member in result.members if member.name not in kept]
                spans = ranked_spans(retriever.recombine(result, dropped))
                found.append(("The default, with paraphrases", len(kept), spans))
            for name, count, spans in found:
                answers[name, count].append((label, spans))
        for key, pairs in answers.items():
            rows[key].append(recall(pairs + by_rule))

    alone = [key for key in rows if key[1] == 1]
    best = max(alone, key=lambda key: np.mean(rows[key]))  # chosen on these very sets
    shown = [best, *(key for key in rows if key not in alone)]
    print_table(
        [f"R1@0.7 under {retriever.encoder.name}", "Members", *sets, "Mean"],
        (
            [key[0].replace("Member", "Best member,"), key[1], *rows[key], np.mean(rows[key])]
            for key in shown
        ),
    )


if __name__ == "__main__":
    typer.run(main)
