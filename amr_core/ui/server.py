"""Start the page: Gradio's queue and API, filtered, beside the page's routes."""

import json
import re
import signal
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from amr_core.core.errors import AmrError
from amr_core.retriever import Retriever
from amr_core.runtime.settings import settings
from amr_core.ui.hosted import HostedArchive
from amr_core.ui.jobs import queued_jobs
from amr_core.ui.origins import SameOriginOnly, is_loopback
from amr_core.ui.routes import page_routes
from amr_core.ui.service import Service
from amr_core.ui.sources import Sources

_SWEEP_SECONDS = 60
_JOIN = "/gradio_api/queue/join"
_LARGEST_JOB = 2**17  # bytes
# All that gradio_client needs. Among the rest are routes that serve files and fetch addresses.
_GRADIO = re.compile(
    r"/config|/gradio_api/(info|startup-events|queue/data|cancel|reset|heartbeat/[\w-]+)/?"
)


def launch(
    retrievers: Sequence[Retriever],
    host: str = "127.0.0.1",
    port: int | None = None,
    archive: HostedArchive | None = None,
    allowed_hosts: Sequence[str] = (),
) -> None:
    """Serve until interrupted. The first retriever is the default; `archive` may be searched."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that uploads are deleted
    with (
        suppress(KeyboardInterrupt),
        serving(retrievers, host, port, archive, allowed_hosts) as address,
    ):
        print(f"The page is at {address}", flush=True)
        while True:
            time.sleep(3600)


@contextmanager
def serving(
    retrievers: Sequence[Retriever],
    host: str,
    port: int | None,
    archive: HostedArchive | None,
    allowed_hosts: Sequence[str] = (),
) -> Iterator[str]:
    """Serve in the background for the length of the block, and yield the page's address.

    On loopback, or with `allowed_hosts`, requests that name any other host are refused.
    """
    with TemporaryDirectory(prefix="amr-uploads-", ignore_cleanup_errors=True) as root:
        sources = Sources(Path(root))
        is_private = is_loopback(host) and not allowed_hosts
        service = Service(retrievers, sources, archive, keep_features=is_private)
        blocks = queued_jobs(service)
        page = page_routes(service, {str(job.api_name): n for n, job in blocks.fns.items()})
        middleware = [Middleware(GradioFilter, page=page)]
        if is_loopback(host) or allowed_hosts:
            middleware.insert(0, Middleware(SameOriginOnly, hosts=allowed_hosts, bound=host))
        try:
            _, address, _ = blocks.launch(
                server_name=host,
                server_port=port,
                app_kwargs={"middleware": middleware},
                max_file_size=settings().largest_upload,
                state_session_capacity=100,  # we keep nothing there, but Gradio does
                prevent_thread_lock=True,
                quiet=True,
                share=False,
                ssr_mode=False,
                mcp_server=False,
                run_history=False,
                enable_monitoring=False,
            )
        except OSError as error:
            raise AmrError(f"Cannot listen on {host}; choose another host or port.") from error
        stopped = threading.Event()

        def sweep() -> None:
            while not stopped.wait(_SWEEP_SECONDS):
                sources.expire()

        threading.Thread(target=sweep, daemon=True).start()
        try:
            yield address
        finally:
            stopped.set()
            blocks.close(verbose=False)


class GradioFilter:
    """Lets through to Gradio only what its client needs, and sends the rest to the page."""

    def __init__(self, app: ASGIApp, page: ASGIApp) -> None:
        self.gradio, self.page = app, page

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan" or _GRADIO.fullmatch(scope["path"]):
            await self.gradio(scope, receive, send)
        elif scope["path"] == _JOIN:
            await self._join(scope, receive, send)
        else:
            await self.page(scope, receive, send)

    async def _join(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Gradio would fetch or copy whatever a file object names, before any function of ours
        runs. So each is reduced to the string in its `path`, which can only be a token."""
        body = b""
        try:
            async for chunk in Request(scope, receive).stream():
                if len(body := body + chunk) > _LARGEST_JOB:
                    raise ValueError("too large")
            job = json.loads(body, object_hook=lambda fields: fields.get("path", fields))
        except (ValueError, RecursionError):
            return await PlainTextResponse("The request cannot be read.", 400)(scope, receive, send)
        unread: list[Message] = [{"type": "http.request", "body": json.dumps(job).encode()}]

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        await self.gradio(scope, replay, send)
