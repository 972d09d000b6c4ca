"""Finding model files: on this machine first, then on the Hugging Face hub."""

from pathlib import Path
from typing import Any

import httpx2
from huggingface_hub import (
    get_hf_file_metadata,
    hf_hub_download,
    hf_hub_url,
    try_to_load_from_cache,
)

from amr_core.core.errors import DownloadError

MODEL_FILES = ("config.json", "model.safetensors")


def fetch(repository: str, *names: str) -> Path:
    """The folder that holds the named files of a model. Once there, they need no network."""
    for name in names:
        path = try_to_load_from_cache(repository, name)
        if not isinstance(path, str):
            try:
                # Offline, a download retries for half a minute; this request fails at once.
                get_hf_file_metadata(hf_hub_url(repository, name), timeout=10)
                path = hf_hub_download(repository, name)
            except (OSError, httpx2.HTTPError) as error:
                cause = getattr(error, "strerror", None) or "it is refused or out of reach"
                raise DownloadError(
                    f"{repository} could not be downloaded from the Hugging Face hub: {cause}."
                ) from error
    return Path(str(path)).parent


def pretrained(kind: Any, folder: Path, **options: object) -> Any:
    """A transformers model, without the progress bar that it would draw before every search."""
    from transformers.utils.logging import set_tqdm_hook

    previous = set_tqdm_hook(lambda bar, args, own: bar(*args, **own | {"disable": True}))
    try:
        return kind.from_pretrained(folder, **options)
    finally:
        set_tqdm_hook(previous)
