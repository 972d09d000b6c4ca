"""The page's routes: its files, uploads, sound and downloads."""

from collections.abc import Mapping
from typing import Annotated

from fastapi import FastAPI, Query, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import FileResponse, HTMLResponse, PlainTextResponse, Response
from fastapi.staticfiles import StaticFiles
from starlette.datastructures import UploadFile

from amr_core.core.errors import AmrError
from amr_core.core.recording import Selection
from amr_core.runtime.settings import settings
from amr_core.ui import views
from amr_core.ui.service import EXPORTS, QUERIES, Service

# The browser itself refuses anything from another host, and any script that is not our file.
_POLICY = "default-src 'self'; img-src 'self' data:; style-src 'self' 'unsafe-inline'"
_PRIVATE = {"Cache-Control": "no-store"}
_FORM_BYTES = 2**12  # what a form adds around its file
_LONGEST_SOUND = 20  # seconds


def page_routes(service: Service, jobs: Mapping[str, int]) -> FastAPI:
    """`jobs` numbers the queue's functions by name."""
    app = FastAPI(openapi_url=None)
    app.mount("/static", StaticFiles(directory=views.STATIC))
    app.mount("/plotly", StaticFiles(packages=[("plotly", "package_data")]))
    sources = service.sources

    @app.exception_handler(AmrError)
    def explain(request: Request, error: AmrError) -> Response:
        return PlainTextResponse(str(error), 400)

    @app.exception_handler(OSError)
    def explain_disk(request: Request, error: OSError) -> Response:
        return PlainTextResponse(f"The server could not use a file: {error.strerror}.", 500)

    @app.api_route("/", methods=["GET", "HEAD"])
    def index() -> Response:
        html = views.page("page.html", _host_data(service) | {"jobs": jobs})
        return HTMLResponse(html, headers={"Content-Security-Policy": _POLICY})

    @app.post("/gradio_api/upload")
    async def upload(request: Request) -> list[str]:
        """Where gradio_client uploads too. It gets a token in place of Gradio's path."""
        size, most = int(request.headers.get("content-length", 0)), settings().largest_upload
        if not size or "transfer-encoding" in request.headers:
            raise AmrError("An upload must state its length.")
        if size > most + _FORM_BYTES:
            raise AmrError(f"The file is larger than the limit of {most // 2**20} MB.")
        source = sources.add(size)
        try:
            async with request.form(max_files=1, max_fields=0) as form:
                if not isinstance(file := form.get("files"), UploadFile):
                    raise AmrError("The upload holds no file.")
                await run_in_threadpool(source.receive, file.filename or "", file.file)
        except BaseException:
            sources.close(source.token)
            raise
        return [source.token]

    @app.post("/hosted/{collection}")
    def open_hosted(collection: str, name: str = "") -> str:
        return service.open_hosted(collection, name).token

    @app.put("/sources/{token}")
    def keep_alive(token: str) -> None:
        sources.get(token)

    @app.delete("/sources/{token}")
    def close(token: str) -> None:
        sources.close(token)

    @app.get("/sources/{token}/sound")
    def sound(
        token: str,
        start: float,
        seconds: Annotated[float, Query(le=_LONGEST_SOUND)],
        track: int | None = None,
        channel: int | None = None,
    ) -> Response:
        flac = service.sound(token, Selection(track, channel), start, start + seconds)
        return Response(flac, media_type="audio/flac", headers=_PRIVATE)

    @app.get("/sources/{token}/exports/{kind}")
    def download(token: str, kind: str) -> Response:
        path = service.exported(token, kind)
        if not path.exists():
            raise AmrError("Nothing of this kind has been exported.")
        headers = _PRIVATE | {"Content-Disposition": "attachment"}
        return FileResponse(path, media_type="application/octet-stream", headers=headers)

    return app


def _host_data(service: Service) -> views.View:
    """What this host offers, and its limits."""
    return {
        "encoders": [
            {
                "name": name,
                "terms": retriever.encoder.terms,
                "threshold": retriever.ensemble.manifest.threshold,
                "iou": retriever.ensemble.manifest.fusion_iou,
                "members": len(retriever.ensemble.manifest.members),
            }
            for name, retriever in service.retrievers.items()
        ],
        "examples": service.examples,
        "archive": service.archive.folder.name if service.archive else None,
        "exports": EXPORTS,
        "queries": QUERIES,
        "bytes": settings().largest_upload,
        "hours": settings().longest_recording / 3600,
    }
