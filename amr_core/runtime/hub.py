"""Finding model files: on this machine first, then on the Hugging Face hub."""

from pathlib import Path

import httpx2
from huggingface_hub import (
    get_hf_file_metadata,
    hf_hub_download,
    hf_hub_url,
    try_to_load_from_cache,
)
from huggingface_hub.errors import FileMetadataError, HfHubHTTPError, OfflineModeIsEnabled
from tenacity import (
    retry,
    retry_if_exception,
    retry_if_exception_type,
    stop_after_attempt,
    wait_exponential,
    wait_fixed,
)

from amr_core.core.errors import AmrError, DownloadError, RefusedError
from amr_core.runtime.settings import settings

MODEL_FILES = ("config.json", "model.safetensors")

# A change upstream would alter features under the same cache key, so each model is pinned.
# FLAM and PE-A-Frame follow their main branch; their cache keys are digests of their weights.
REVISIONS = {
    "FacebookAI/roberta-base": "e2da8e2f811d1448a5b465c236feacd80ffbac7b",
    "facebook/dinov2-small": "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    "google-bert/bert-base-uncased": "86b5e0934494bd15c9632b12f734a8a67f723594",
    "google-t5/t5-base": "a9723ea7f1b39c1eae772870f3b547bf6ef7e6c1",
    "laion/clap-htsat-unfused": "8fa0f1c6d0433df6e97c127f64b2a1d6c0dcda8a",
    "microsoft/msclap": "c47d441165daa21986ead0850660917636a81775",
    "microsoft/resnet-50": "34c2154c194f829b11125337b98c8f5f9965ff19",
    "openai-community/gpt2": "607a30d783dfa663caf39e06633721c8d4cfcd7e",
    "openai/whisper-base": "e37978b90ca9030d5170a5c07aadb050351a65bb",
    "openai/whisper-small": "973afd24965f72e36ca33b3055d56a652f456b4d",
    "openai/whisper-tiny": "169d4a4341b33bc18d8881c4b69c2e104e1cc0af",
    "sentence-transformers/all-MiniLM-L6-v2": "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
    "sentence-transformers/all-mpnet-base-v2": "e8c3b32edf5434bc2275fc9bab85f82640a19130",
}

CONNECT_SECONDS = 5
_REFUSED = "access is refused"
_FAULTS = (OSError, httpx2.HTTPError, RuntimeError)  # an interrupted Xet download raises the last
_NO_CONNECTION = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError)


def fetch(repository: str, *names: str) -> Path:
    """The folder that holds the named files of a model. Once there, they need no network.

    DownloadError means that the hub refuses the model or that this machine is offline, so another
    model may stand in. A fault that may pass is retried, and then raised as a plain AmrError.
    """
    revision = REVISIONS.get(repository)
    for name in names:
        path = try_to_load_from_cache(repository, name, revision=revision)
        if isinstance(path, str):
            continue
        failed = f"{repository} could not be downloaded from the Hugging Face hub"
        if obstacle := _obstacle(hf_hub_url(repository, name, revision=revision)):
            kind = RefusedError if obstacle == _REFUSED else DownloadError
            raise kind(f"{failed}: {obstacle}.")
        try:
            path = _download(repository, name, revision)
        except _FAULTS as error:
            if _refused(error):
                raise RefusedError(f"{failed}: {_REFUSED}.") from error
            cause = getattr(error, "strerror", None) or "it kept failing, so try again later"
            raise AmrError(f"{failed}: {cause}.") from error
    return Path(str(path)).parent


def _obstacle(url: str) -> str | None:
    """Why a download is hopeless. Offline, it would retry for half a minute before it told us."""
    try:
        _connect(url)
    except OfflineModeIsEnabled:
        return "HF_HUB_OFFLINE is set"
    except _NO_CONNECTION:
        # A Space runs on the hub, so there this fault will pass.
        return None if settings().space_id else "this machine cannot reach it"
    except _FAULTS as error:
        return _REFUSED if _refused(error) else None
    return None


@retry(
    retry=retry_if_exception_type(_NO_CONNECTION),
    stop=stop_after_attempt(2),
    wait=wait_fixed(0.3),
    reraise=True,
)
def _connect(url: str) -> None:
    get_hf_file_metadata(url, timeout=CONNECT_SECONDS)


def _refused(error: BaseException | None) -> bool:
    if isinstance(error, HfHubHTTPError):
        return error.response.is_client_error and error.response.status_code not in (408, 429)
    # Without the hub's headers, the answer is a firewall's. The library wraps both kinds.
    return isinstance(error, FileMetadataError) or (error is not None and _refused(error.__cause__))


@retry(
    retry=retry_if_exception(lambda error: isinstance(error, _FAULTS) and not _refused(error)),
    stop=stop_after_attempt(3),
    wait=wait_exponential(),
    reraise=True,
)
def _download(repository: str, name: str, revision: str | None) -> str:
    """The library itself waits out a busy or slow hub, but not a transfer that breaks."""
    return hf_hub_download(repository, name, revision=revision)
