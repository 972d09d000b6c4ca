"""Finding model files: on this machine first, then on the Hugging Face hub."""

from pathlib import Path

import httpx2
from huggingface_hub import hf_hub_download, try_to_load_from_cache

from amr_core.errors import DownloadError


def fetch(repository: str, *names: str) -> Path:
    """The folder that holds the named files of a model. Once there, they need no network."""
    for name in names:
        path = try_to_load_from_cache(repository, name)
        if not isinstance(path, str):
            try:
                path = hf_hub_download(repository, name)
            except (OSError, httpx2.HTTPError) as error:
                raise DownloadError(
                    f"{repository} could not be downloaded from the Hugging Face hub "
                    f"({type(error).__name__})."
                ) from error
    return Path(str(path)).parent
