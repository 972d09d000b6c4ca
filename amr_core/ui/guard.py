"""Middleware for what Gradio leaves open."""

import json
import re
from collections.abc import Collection
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path
from urllib.parse import urlsplit

from gradio.utils import get_upload_folder
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from amr_core.runtime.settings import settings
from amr_core.ui.sources import IN_USE, mark_upload

UPLOADS_ON_DISK = 20  # of the largest size
_LEAST_BYTES = 2**20  # what even an empty file counts for, which bounds their number
# Gradio's routes that fetch an address, or that store or convert something the page never sends.
_UNUSED = re.compile(r"/gradio_api/(file[=/]https?:|proxy=|process_recording|deep_link)", re.I)
_AFTER_CONFIG = b"<script data-gradio-mode>"
_SET_ROOT = b"gradio_config.root = new URL('.', location).href.slice(0, -1);"
_HEADERS = {
    # Gradio needs inline scripts. The browser still refuses anything from another host.
    "Content-Security-Policy": "default-src 'self' 'unsafe-inline' 'unsafe-eval' data: blob:",
    "X-Accel-Buffering": "no",  # or nginx would hold progress back until the end
}
_NO_ROOM = "The server has no room for another file; try again later."
_REFUSAL = "This server answers only its own page. To reach it by another name, use --allow-host."


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host == "localhost"


class SelfContained:
    """Nothing is fetched from another host, and uploads cannot fill the disk or stay on it."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        app, path = self.app, scope.get("path", "")
        if _UNUSED.search(path):
            app = PlainTextResponse("Not found.", 404)
        elif path.endswith("/gradio_api/upload"):
            is_full = await run_in_threadpool(_is_full)
            app = PlainTextResponse(_NO_ROOM, 507) if is_full else self._upload
        await app(scope, receive, send_with_headers)

    async def _upload(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Gradio answers with the paths of the files that it has stored, or with an error."""

        async def mark_and_send(message: Message) -> None:
            if (body := message.get("body", b"")).startswith(b"["):
                for path in json.loads(body):
                    mark_upload(Path(path))
            await send(message)

        await self.app(scope, receive, mark_and_send)


def _is_full() -> bool:
    """By the bytes that have arrived, so that a stalled upload holds no room."""
    sizes, folder = {}, Path(get_upload_folder())
    no_uploads = {*folder.glob("plotly-*"), *folder.glob(f"amr-*/{IN_USE}")}
    with suppress(FileNotFoundError):
        for path in folder.rglob("*"):
            with suppress(FileNotFoundError):
                if path.is_file() and path not in no_uploads:
                    sizes[path.stat().st_ino] = max(path.stat().st_size, _LEAST_BYTES)
    return sum(sizes.values()) >= UPLOADS_ON_DISK * settings().largest_upload


class RelativeRoot:
    """Has Gradio's client call the address at which the browser found the page.

    Gradio would give it the one that reached the server, which behind a proxy leads nowhere.
    """

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_root(message: Message) -> None:
            if message["type"] == "http.response.start":
                del MutableHeaders(scope=message)["content-length"]
            elif body := message.get("body"):
                message["body"] = body.replace(_AFTER_CONFIG, _AFTER_CONFIG + _SET_ROOT, 1)
            await send(message)

        await self.app(scope, receive, send_with_root if scope.get("path") == "/" else send)


class SameOriginOnly:
    """Keeps other sites' pages away. `hosts` are names that the server has besides `bound`.

    A site can make its own name resolve to 127.0.0.1, or post to that address from its script. The
    browser then names the site in the Host or the Origin header.
    """

    def __init__(self, app: ASGIApp, hosts: Collection[str], bound: str) -> None:
        self.app, self.bound = app, bound.strip("[]").lower()
        self.hosts = {_hostname(f"//{host}") for host in hosts} - {""}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_allowed = scope["type"] == "lifespan" or self._allows(Headers(scope=scope))
        await (self.app if is_allowed else PlainTextResponse(_REFUSAL, 403))(scope, receive, send)

    def _allows(self, headers: Headers) -> bool:
        host, origin = headers.get("host", ""), headers.get("origin")
        name = _hostname(f"//{host}")
        return (is_loopback(name) or name in {self.bound, *self.hosts}) and (
            origin in (None, f"http://{host}", f"https://{host}") or _hostname(origin) in self.hosts
        )


def _hostname(address: str | None) -> str:
    try:
        return urlsplit(address or "").hostname or ""
    except ValueError:
        return ""
