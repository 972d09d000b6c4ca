"""The page as a `gradio.Blocks`."""

import threading
import time
import weakref
from collections.abc import Sequence
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path

import gradio as gr
from gradio.utils import get_upload_folder

from amr_core.core import limits
from amr_core.retriever import Retriever
from amr_core.runtime.files import copy_file
from amr_core.runtime.settings import settings
from amr_core.ui import views
from amr_core.ui.bundle import script, script_json
from amr_core.ui.downloads import EXPORTS
from amr_core.ui.hosted import HostedArchive
from amr_core.ui.jobs import CONCURRENCY, Jobs
from amr_core.ui.service import Service
from amr_core.ui.sources import EXAMPLES, LIFETIME, Sources
from amr_core.ui.work import QUERIES, VERSION

QUEUE_SIZE = 64
_SWEEP_SECONDS = 60
_PARTS = "base.css", "page.css", "panel.css", "timeline.css", "page.html"
# The component fills the window, and says itself what has gone wrong.
_HEAD = """<style>
  .gradio-container .app.app { padding: 0; max-width: none; }
  .gradio-container .html-container.html-container { padding: 0; }
  .gradio-container .toast-wrap.toast-wrap { display: none; }
  .gradio-container footer { margin: 0 0 12px; }
  .gradio-container footer .divider { display: none; }
</style>"""


def build_page(
    retrievers: Sequence[Retriever],
    archive: HostedArchive | None = None,
    keep_features: bool = False,
) -> gr.Blocks:
    """The first retriever is the default, and visitors may search `archive`.

    With `keep_features`, the features of uploads go to the usual cache and outlast them.
    """
    sources = Sources(Path(get_upload_folder()), archive)
    jobs = Jobs(Service(retrievers, sources, keep_features))
    threading.Thread(target=_sweep, args=[weakref.ref(sources)], daemon=True).start()
    host = script_json(_host_data(jobs.service))
    start = f"{script('page', *_PARTS)}(element, {host}, {{trigger, props, server, upload, watch}})"
    with gr.Blocks(
        title="Audio moment retrieval",
        analytics_enabled=False,
        fill_width=True,
        delete_cache=(_SWEEP_SECONDS, LIFETIME),
    ) as demo:
        page = gr.HTML(
            html_template="",
            head=_HEAD,
            js_on_load=start,
            apply_default_css=False,
            server_functions=jobs.server_functions(),
        )
        private = {"api_visibility": "private", "show_progress": "hidden"}
        for event, count in CONCURRENCY.items():
            handling = getattr(page, event)(
                jobs.handler(event),
                outputs=page,
                api_name=event,
                trigger_mode="multiple",
                concurrency_id=event,
                concurrency_limit=count,
                **private,
            )
            failed = (
                f"() => {{ dispatchEvent(new CustomEvent('amr-failed', {{detail: '{event}'}})) }}"
            )
            handling.failure(None, js=failed, **private)
        page.wake(lambda: None, api_name="wake", concurrency_limit=None, **private)
        gr.api(jobs.search, api_name="search", concurrency_id="encode", concurrency_limit=None)
    for function in demo.fns.values():
        for block in function.inputs:
            block.async_move_resource_to_block_cache = _unfetched
    return demo.queue(max_size=QUEUE_SIZE, api_open=False)


async def _unfetched(url_or_file_path: str | Path | None) -> str:
    """Gradio would download any address that an argument names, before our function sees it."""
    return str(url_or_file_path)


def _sweep(reference: "weakref.ref[Sources]") -> None:
    while sources := reference():
        sources.expire()
        del sources
        time.sleep(_SWEEP_SECONDS)


def _host_data(service: Service) -> views.View:
    """What this host offers, and its limits."""
    # Served from Gradio's folder, its address tells nothing of where Python is installed.
    plotly = service.sources.gradio_folder / f"plotly-{version('plotly')}.js"
    copy_file(Path(str(files("plotly") / "package_data" / "plotly.min.js")), plotly)
    archive = service.sources.archive
    return {
        "encoders": [
            {
                "name": name,
                "terms": retriever.encoder.terms,
                "threshold": retriever.ensemble.manifest.threshold,
                "iou": retriever.ensemble.manifest.fusion_iou,
            }
            for name, retriever in service.retrievers.items()
        ],
        "examples": EXAMPLES,
        "archive": archive.folder.name if archive else None,
        "exports": EXPORTS,
        "ticks": views.FREQUENCY_TICKS,
        "plotly": str(plotly),
        "version": VERSION,
        "queries": QUERIES,
        "clips": limits.EXAMPLES,
        "bytes": settings().largest_upload,
        "hours": settings().longest_recording / 3600,
    }
