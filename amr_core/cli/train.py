"""`amr train`."""

import logging
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from amr_core.cli.options import Checkpoint, Device, EncoderName, Ray
from amr_core.core.errors import AmrError

log = logging.getLogger(__name__)


def train(
    recipes: Annotated[
        list[str], Argument(help="A recipe file or a shipped recipe's name; several are compared.")
    ],
    out: Annotated[Path, Option(help="The result's folder; a run resumes from it.")] = Path("runs"),
    data: Annotated[Path, Option(help="The folder that the recipe's paths start from.")] = Path(),
    encoder: EncoderName = None,
    checkpoint: Checkpoint = None,
    device: Device = None,
    ray: Ray = None,
) -> None:
    """Train an encoder, heads or a whole ensemble from a recipe."""
    from amr_core.training.comparison import check_comparison_output, compare
    from amr_core.training.recipe import load_recipe
    from amr_core.training.run import Run

    loaded = {Path(recipe).stem: load_recipe(recipe) for recipe in recipes}
    if len(loaded) < len(recipes):
        raise AmrError("Two of the recipes have the same name.")
    folders = {name: out / name if len(loaded) > 1 else out for name in loaded}
    runs = [
        Run(recipe, data, folders[name], out / "work", encoder, checkpoint, device, name)
        for name, recipe in loaded.items()
    ]
    for run in runs:
        run.check()
    if len(runs) > 1:
        check_comparison_output(out)
    while runs:  # each run's data is freed when it ends
        runs.pop(0).train(ray)
    log.info("The result is in %s.", out)
    if len(loaded) > 1:
        print(compare(folders, out), end="")
