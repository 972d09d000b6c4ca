"""python -m amr_core.training.matcher CLIPS.jsonl --out FOLDER [--only-whitening]"""

from pathlib import Path
from typing import Annotated

import typer
from tqdm import tqdm

from amr_core.encoders import load_encoder
from amr_core.evidence.matcher import MATCHER
from amr_core.evidence.whitening import WHITENING
from amr_core.features.encoding import encode_samples
from amr_core.runtime.files import check_output_folder
from amr_core.runtime.weights import save_weights
from amr_core.training.matcher.queries import Collection
from amr_core.training.matcher.soundscapes import collection, is_outdoors
from amr_core.training.matcher.train import fit_whitening, train_matcher, training_samples
from amr_core.training.soundscapes.bank import ClipBank
from amr_core.training.soundscapes.clip_list import read_manifest


def main(
    clips: Annotated[Path, typer.Argument(help="The list of clips that trained the encoder.")],
    out: Annotated[Path, typer.Option(help="Where to write the weights.")],
    work: Annotated[Path, typer.Option(help="Where to keep the decoded clips.")] = Path(
        "runs/work"
    ),
    only_whitening: Annotated[bool, typer.Option(help="Enough after a new adapter.")] = False,
    collections: Annotated[int, typer.Option(min=1)] = 48,
    encoder: str = "builtin",
    checkpoint: Path | None = None,
) -> None:
    """Fit the whitening and the matcher, on clips that the encoder never met."""
    check_output_folder(out)
    loaded, bank = load_encoder(encoder, checkpoint), ClipBank(read_manifest(clips), "heads", work)

    def encoded(numbers: list[int]) -> list[Collection]:
        return [
            [(encode_samples([samples], loaded), takes) for samples, takes in collection(bank, n)]
            for n in tqdm(numbers, "Encoding soundscapes", disable=None)
        ]

    first = [number for number in range(min(collections, 24)) if not is_outdoors(number)]
    whitening = fit_whitening(everyday := encoded(first))
    save_weights(out / WHITENING, "whitening", whitening.config, whitening.state_dict())
    if not only_whitening:
        rest = encoded([number for number in range(collections) if number not in first])
        matcher = train_matcher(training_samples(everyday + rest, whitening))
        save_weights(out / MATCHER, "matcher", matcher.config, matcher.state_dict())


if __name__ == "__main__":
    typer.run(main)
