"""The command that makes weights."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from amr_core.cli.options import Checkpoint, Device, EncoderName, Ray


def train(
    recipe: Annotated[str, Argument(help="A recipe file, or the name of a shipped one.")],
    out: Annotated[Path, Option(help="The folder for the result; a run resumes from it.")] = Path(
        "runs"
    ),
    data: Annotated[Path, Option(help="The folder that the recipe's paths start from.")] = Path(),
    encoder: EncoderName = None,
    checkpoint: Checkpoint = None,
    device: Device = None,
    ray: Ray = None,
) -> None:
    """Train an encoder, heads or a whole ensemble from a recipe."""
    from amr_core.training.recipe import load_recipe
    from amr_core.training.run import Run

    print(Run(load_recipe(recipe), data, out, encoder, checkpoint, device, ray).train())
