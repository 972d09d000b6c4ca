"""The work that waits in Gradio's queue: the page's calls, and the public search endpoint."""

import json
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any

import gradio as gr
from pydantic import Field, ValidationError, validate_call

from amr_core.core.errors import AmrError
from amr_core.formats.exports import FORMATS
from amr_core.ui import views
from amr_core.ui.service import QUERIES, Options, Service
from amr_core.ui.zerogpu import ZERO_GPU

QUEUE_SIZE = 64
# Jobs at once in each group. The groups are apart so that no search waits for a long upload.
_CONCURRENCY = {"encode": 4 if ZERO_GPU else 2, "search": 2, "bulk": 1}
_SPECTROGRAM_COLUMNS = 1600
Seconds = Annotated[float, Field(ge=0, le=1e7)]


def queued_jobs(service: Service) -> gr.Blocks:
    def search(
        file: str,
        query: str,
        threshold: float | None = None,
        top: int = 10,
        encoder: str = "",
        track: int | None = None,
        channel: int | None = None,
    ) -> dict:
        """Find the moments of an audio or video file that match a description, best first.

        Pass the file as handle_file(path). Times are in seconds and scores are probabilities.
        """
        try:
            if not file.isalnum():
                raise AmrError("Upload the file; the server opens no address and no path.")
            if top < 1:
                raise AmrError("Ask for at least one moment.")
            options = Options(
                token=file, encoder=encoder, threshold=threshold, track=track, channel=channel
            )
            return json.loads(FORMATS["json"](service.survey(options, [query]).best(top)))
        finally:
            service.sources.close(file)

    def encode(options: Options) -> views.View:
        bar = gr.Progress()
        recording = service.recording(options, lambda done, total: bar((int(done), int(total))))
        return views.overview(recording, service.file(options.token, options.selection))

    def answer(options: Options, text: str, proposals: bool) -> views.View:
        view = views.consensus(service.fused(options, text))
        return view | views.proposals(service.searched(options, text)) if proposals else view

    def spectrogram(options: Options, start: Seconds, end: Seconds) -> views.View:
        return views.spectrogram(service.recording(options), start, end, _SPECTROGRAM_COLUMNS)

    def rank(options: Options, text: str) -> views.View:
        return views.ranking(service.survey(options, [text]))

    def export(
        options: Options,
        texts: Annotated[list[str], Field(min_length=1, max_length=QUERIES)],
        kind: str,
    ) -> str:
        return service.export(options, texts, kind)

    with gr.Blocks(title="Audio moment retrieval", analytics_enabled=False) as blocks:
        _add(_explaining(search), "search", "encode", api_visibility="public")
        _add(_in_json(encode), "encode", "encode")
        _add(_in_json(answer), "answer", "search")
        _add(_in_json(spectrogram), "spectrogram", "search")
        _add(_in_json(rank), "rank", "bulk")
        _add(_in_json(export), "export", "bulk")
    return blocks.queue(max_size=QUEUE_SIZE, api_open=False)


def _add(job: Callable, name: str, group: str, api_visibility: Any = "private") -> None:
    gr.api(
        job,
        api_name=name,
        api_visibility=api_visibility,
        concurrency_id=group,
        concurrency_limit=_CONCURRENCY[group],
    )


def _explaining(job: Callable) -> Callable:
    """Check the arguments, which Gradio does not, and hand the visitor one sentence on failure."""
    checked = validate_call(job)

    @wraps(job)
    def explained(*arguments: Any, **named: Any) -> Any:
        try:
            return checked(*arguments, **named)
        except ValidationError as error:
            message = str(AmrError.invalid("The request", error))
        except AmrError as error:
            message = str(error)
        except OSError as error:
            message = f"The server could not use a file: {error.strerror}."
        raise gr.Error(message, print_exception=False)

    return explained


def _in_json(job: Callable) -> Callable[[str], str]:
    """Gradio walks every value of an answer in search of files; one string spares it that."""
    explained = _explaining(job)

    def call(arguments: str) -> str:
        return json.dumps(explained(**json.loads(arguments)), separators=(",", ":"))

    return call
