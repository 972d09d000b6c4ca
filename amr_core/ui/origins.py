"""Keep other sites' pages away from a server on this machine.

A site can make its own name resolve to 127.0.0.1, or post to that address from its script. The
browser then names the site in the Host or the Origin header.
"""

from collections.abc import Collection
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

_REFUSAL = "This server answers only its own page. To reach it by another name, use --allow-host."


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host == "localhost"


class SameOriginOnly:
    """Middleware. `hosts` are names that the server has besides `bound`, such as a proxy's."""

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
