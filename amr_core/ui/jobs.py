"""The functions behind the page's events and the public endpoint, and how they fail."""

import json
import re
from base64 import b64encode
from collections.abc import Callable, Generator, Iterator
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import gradio as gr
from pydantic import BaseModel, Field, ValidationError, validate_call

from amr_core.core.errors import AmrError
from amr_core.formats.exports import FORMATS
from amr_core.ui import dropped
from amr_core.ui.answers import PARTS, Answers, Need
from amr_core.ui.bundle import script_json
from amr_core.ui.service import NotSurveyedError, Service
from amr_core.ui.tasks import StoppedError, Tasks
from amr_core.ui.views import View
from amr_core.ui.work import Query, Seconds, SourceName, Work
from amr_core.ui.zerogpu import ZERO_GPU

# Jobs at once for each event. They are apart so that none waits for another's long work.
CONCURRENCY = {"encode": 4 if ZERO_GPU else 2, "survey": 2, "answer": 2, "export": 2}
# What long work depends on.
_TASK_FIELDS: Any = dict.fromkeys(["sources", "encoder", "track", "channel"], True) | {
    "queries": {"__all__": {"name", "text", "like", "unlike", "sound", "threshold"}}
}
_EXPLAINED = (AmrError, OSError, ValidationError, gr.Error)


class Job(BaseModel):
    id: str
    visitor: str  # lasts through a reload
    work: Work
    needs: dict[str, Need] = Field(max_length=32)


class Jobs:
    def __init__(self, service: Service) -> None:
        self.service = service
        self._tasks = {event: Tasks(CONCURRENCY[event]) for event in ("encode", "survey")}

    def handler(self, event: str) -> Callable[[gr.EventData], Iterator[str]]:
        """Its messages are JSON text, since Gradio would walk every value in search of files."""

        def handle(data: gr.EventData) -> Iterator[str]:
            fields, answers = json.loads(data.job), {}
            try:
                job = Job.model_validate(fields)
            except ValidationError as error:
                answers = dict.fromkeys(fields["needs"], self._failure(error))
            else:
                for key, need in job.needs.items():
                    answers[key] = yield from self._answer(event, job, need)
            yield script_json({"id": fields["id"], "answers": answers})

        return handle

    def _answer(self, event: str, job: Job, need: Need) -> Generator[str, None, View]:
        def compute(report: Callable[[Any], None]) -> View:
            try:
                parts = {part.__name__: part for part in PARTS[event]}
                if need.part not in parts:
                    raise AmrError("The page is out of date; reload it.")
                return {"value": parts[need.part](Answers(self.service, job.work, need, report))}
            except _EXPLAINED as error:
                return self._failure(error)

        if event not in self._tasks:
            return compute(lambda progress: None)
        key = job.work.model_dump_json(include=_TASK_FIELDS), need.file
        following = self._tasks[event].follow(key, compute, job.visitor, job.id)
        try:
            while True:
                yield script_json({"id": job.id, "progress": next(following)})
        except StopIteration as end:
            return end.value
        except StoppedError:
            return {"error": "It was stopped."}

    def server_functions(self) -> list[Callable[[dict], View]]:
        """Brief calls, which bypass the queue."""
        sources = self.service.sources

        def receive(path: Path, name: str, begun: SourceName | None = None) -> View:
            """A piece of a file, which Gradio has uploaded."""
            return (
                sources.extend(begun, path) if begun else sources.adopt(path, name)
            ).model_dump()

        def identify(source: SourceName, searched: SourceName | None = None) -> View:
            return dropped.identify(sources, source, searched)

        def keep_alive(tokens: list[str]) -> list[str]:
            """Returns those that are gone."""
            return [token for token in tokens if not sources.keep_alive(token)]

        def close(tokens: list[str]) -> None:
            for token in tokens:
                sources.close(token)

        def stop(job: str) -> None:
            for tasks in self._tasks.values():
                tasks.stop(job)

        def sound(
            work: Work, file: str, start: Seconds, seconds: Annotated[float, Field(gt=0, le=20)]
        ) -> str:
            return b64encode(self.service.sound(work, file, start, start + seconds)).decode()

        functions: list[Callable] = [receive, identify, keep_alive, close, stop, sound]
        functions.append(self.service.prepare)
        return [*map(self._server_function, functions)]

    def _server_function(self, function: Callable) -> Callable[[dict], View]:
        checked = validate_call(function)

        def call(arguments: dict) -> View:
            try:
                return {"value": checked(**arguments)}
            except _EXPLAINED as error:
                return self._failure(error)

        call.__name__ = function.__name__
        return call

    def search(
        self,
        file: gr.FileData,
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
        settings = {"encoder": encoder, "track": track, "channel": channel}
        try:
            return validate_call(partial(self._search, settings))(file, query, threshold, top)
        except _EXPLAINED as error:
            raise gr.Error(self._failure(error)["error"], print_exception=False) from error

    def _search(
        self, settings: dict, file: gr.FileData, query: str, threshold: float | None, top: int
    ) -> dict:
        if top < 1:
            raise AmrError("Ask for at least one moment.")
        # Gradio gives equal uploads one path, so the file must stay for other callers.
        source = self.service.sources.adopt(Path(file.path), file.orig_name or file.path, keep=True)
        try:
            work = Work(sources=[source], **settings)
            survey = self.service.found(work, Query(id=0, name="", text=query, threshold=threshold))
            return json.loads(FORMATS["json"](survey.best(top)))
        finally:
            self.service.sources.close(source.token)

    def _failure(self, error: Exception) -> View:
        """One sentence for the visitor, with no path of the server's in it."""
        if isinstance(error, ValidationError):
            message = str(AmrError.invalid("The request", error))
        elif isinstance(error, OSError):
            message = f"The server could not use a file: {error.strerror}."
        elif isinstance(error, gr.Error):  # such as ZeroGPU's on a spent quota, which has markup
            message = re.sub("<[^>]*>", "", error.message)
        else:
            message = self.service.sources.without_paths(str(error))
        return {"error": message, "again": isinstance(error, NotSurveyedError)}
