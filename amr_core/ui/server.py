"""Start the page."""

import signal
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import gradio as gr
from starlette.middleware import Middleware

from amr_core.core.errors import AmrError
from amr_core.runtime.settings import settings
from amr_core.ui.bundle import STATIC
from amr_core.ui.guard import RelativeRoot, SameOriginOnly, SelfContained, is_loopback

Accounts = Sequence[tuple[str, str]]  # names and passwords


def gradio_options() -> dict[str, Any]:
    """Arguments for `Blocks.launch` and for `gradio.mount_gradio_app`."""
    theme = gr.themes.Base(font=["Inter", "system-ui", "sans-serif"], font_mono=["monospace"])
    return {
        "app_kwargs": {"middleware": [Middleware(SelfContained)]},
        "theme": theme.set(body_background_fill="#f4f5f8", body_background_fill_dark="#0f1116"),
        "max_file_size": settings().largest_upload,
        "footer_links": ["api"],
        "show_error": False,
        "ssr_mode": False,
        "mcp_server": False,
        "run_history": False,
        "enable_monitoring": False,
    }


def launch(
    demo: gr.Blocks,
    host: str = "127.0.0.1",
    port: int | None = None,
    allowed_hosts: Sequence[str] = (),
    accounts: Accounts = (),
) -> None:
    """Serve until interrupted."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that uploads are deleted
    with suppress(KeyboardInterrupt), serving(demo, host, port, allowed_hosts, accounts) as address:
        print(f"The page is at {address}", flush=True)
        while True:
            time.sleep(3600)


@contextmanager
def serving(
    demo: gr.Blocks,
    host: str = "127.0.0.1",
    port: int | None = None,
    allowed_hosts: Sequence[str] = (),
    accounts: Accounts = (),
) -> Iterator[str]:
    """Serve in the background for the length of the block, and yield the page's address.

    On loopback, or with `allowed_hosts`, requests that name any other host are refused.
    """
    options = gradio_options()
    middleware = options["app_kwargs"]["middleware"]
    middleware.append(Middleware(RelativeRoot))
    if is_loopback(host) or allowed_hosts:
        middleware.insert(0, Middleware(SameOriginOnly, hosts=allowed_hosts, bound=host))
    try:
        _, address, _ = demo.launch(
            server_name=host,
            server_port=port,
            auth=list(accounts) or None,
            favicon_path=STATIC / "icon.svg",
            state_session_capacity=100,  # we keep nothing there, but Gradio keeps the last answer
            prevent_thread_lock=True,
            quiet=True,
            share=False,
            **options,
        )
    except OSError as error:
        raise AmrError(f"Cannot listen on {host}; choose another host or port.") from error
    try:
        yield address
    finally:
        demo.close(verbose=False)
