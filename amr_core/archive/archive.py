"""Many recordings searched as one."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache, partial
from os import PathLike
from pathlib import Path

from tqdm import tqdm

from amr_core.archive.screening import search_file
from amr_core.audio.folders import recordings_in
from amr_core.core.errors import AmrError, RecordingError
from amr_core.core.recording import Recording, Selection
from amr_core.core.results import Result
from amr_core.encoders import load_encoder
from amr_core.encoders.base import Encoder
from amr_core.encoders.joined import Joined
from amr_core.encoders.retired import retired
from amr_core.encoders.sample import verified_encoder
from amr_core.features.encoding import Progress, encode_file
from amr_core.formats.survey import FileResult, Skipped, Survey
from amr_core.query.examples import AnyQuery
from amr_core.retriever import AnyPath, Retriever
from amr_core.runtime.cluster import cluster_map, worker_device
from amr_core.runtime.devices import explain_memory_errors

log = logging.getLogger(__name__)

# An archive's first seconds are searched in full. That is quick, and a small one keeps its guesses.
UNSCREENED = 1800


@dataclass
class IndexCount:
    encoded: int = 0
    unchanged: int = 0
    skipped: list[Skipped] = field(default_factory=list)


class Archive:
    """Files and folders. A file that cannot be read is passed over, and the result says so.

    track, channel  search only this one, counted from 1; by default all
    follow_links    whether to follow links that lead out of the folders
    progress        called with the files done, which may be a fraction, and the files in all
    """

    def __init__(
        self,
        retriever: Retriever,
        paths: AnyPath | Iterable[AnyPath],
        track: int | None = None,
        channel: int | None = None,
        follow_links: bool = True,
        progress: Progress | None = None,
    ) -> None:
        self.retriever = retriever
        self.paths = [Path(paths)] if isinstance(paths, str | PathLike) else [*map(Path, paths)]
        self.selection = Selection(track, channel)
        self.follow_links = follow_links
        self.progress = progress or (lambda done, total: None)

    def index(self, ray_address: str | None = None) -> IndexCount:
        """Encode what is new or changed, and keep it beyond the cache's size bound."""
        count, encoder, device = IndexCount(), self.retriever.encoder, self.retriever.device_name
        load: Callable[[], Encoder] = lambda: encoder  # noqa: E731
        if ray_address:  # a worker loads its own copy, once
            choice = type(encoder), encoder.name, self.retriever.checkpoint, worker_device(device)
            load = partial(_worker_encoder, *choice)
        encode = partial(_encode, load, self.selection)
        files = tqdm(self._files(count.skipped), "Indexing", unit="file", disable=None)
        for path, outcome in self.retriever.cache.index(
            (path.absolute() for path in files),
            encoder,
            lambda missing: cluster_map(encode, missing, ray_address, device),
            self.selection,
        ):
            if isinstance(outcome, Exception):
                _skip(count.skipped, path, outcome)
            elif outcome:
                count.encoded += 1
            else:
                count.unchanged += 1
        return count

    def search(
        self,
        query: AnyQuery,
        wordings: Sequence[str] = (),
        threshold: float | None = None,
        exhaustive: bool = False,
    ) -> Survey:
        """A result for each file."""
        return self.survey([query], wordings, threshold, exhaustive)

    @explain_memory_errors()
    def survey(
        self,
        queries: Sequence[AnyQuery],
        wordings: Sequence[str] = (),
        threshold: float | None = None,
        exhaustive: bool = False,
    ) -> Survey:
        """A result for each file and query. Each file is read once.

        Unless `exhaustive`, the stretches of a large archive that cannot match are left out.
        """
        if isinstance(queries, AnyQuery):
            raise TypeError("survey takes a list of queries; search takes one.")
        if wordings and len(queries) > 1:
            raise AmrError("Other wordings belong to one query; search for each query by itself.")
        # This also refuses a bad query before any encoding.
        prepared = self.retriever.prepare(queries, wordings, threshold)
        searches = list({search.query.text: search for search in prepared}.values())
        results, skipped, seconds = [], list[Skipped](), 0.0
        for recording in self.recordings(skipped):
            seconds += recording.duration
            is_alone = self._is_only(recording.path)
            found = search_file(searches, recording, not exhaustive and seconds > UNSCREENED)
            for search, result in zip(searches, found, strict=True):
                results.append(result if is_alone else self.released(result, search))
        return Survey(results, skipped)

    def recordings(self, skipped: list[Skipped]) -> Iterator[Recording]:
        """Each file's features in turn. What cannot be read is added to `skipped`."""
        files, is_empty = self._files(skipped), True
        bar = tqdm(files, "Reading", unit="file", leave=False, delay=1, disable=None)
        for number, path in enumerate(bar):
            report = partial(self._report, number, len(files))
            report(0)
            try:
                with _progress_bar(path.name, report) as progress:
                    recording = self._encode(path, progress)
            except (RecordingError, OSError) as error:
                if self._is_only(path):
                    raise
                _skip(skipped, path, error)
            else:
                is_empty = False
                yield recording
        if skipped and is_empty:
            raise AmrError("None of the files could be read.")

    def _report(self, done: int, total: int, share: float) -> None:
        self.progress(done + share, total)

    def _is_only(self, path: Path) -> bool:
        return self.paths == [path]

    def _files(self, skipped: list[Skipped]) -> list[Path]:
        return recordings_in(self.paths, partial(_skip, skipped), self.follow_links)

    def _encode(self, path: Path, progress: Progress | None = None) -> Recording:
        return self.retriever.encode(path, progress, **vars(self.selection))

    def released(self, result: FileResult, search: Callable[[Recording], Result]) -> FileResult:
        """The same result without a hold on the features, which would fill the memory."""
        load = partial(self._encode, result.info.path)
        return replace(result, _load=load, _search=lambda: search(load()))


@cache
def _worker_encoder(
    kind: Callable[..., Encoder], name: str, checkpoint: Path | None, device: str | None
) -> Encoder:
    """By class where that is possible, since a worker does not know the names that users add."""
    if kind is Joined or name in retired():
        return load_encoder(name, checkpoint, device)
    return verified_encoder(partial(kind, checkpoint), device)


@explain_memory_errors()
def _encode(load: Callable[[], Encoder], selection: Selection, path: Path) -> Recording | Exception:
    encoder = load()
    try:
        return encode_file(path, encoder, selection=selection)
    except (RecordingError, OSError) as error:
        return error


def _skip(skipped: list[Skipped], path: Path, cause: Exception | str) -> None:
    skipped.append(Skipped.of(path, cause))
    log.warning("%s", skipped[-1])


@contextmanager
def _progress_bar(title: str, report_share: Callable[[float], None]) -> Iterator[Progress]:
    with tqdm(desc=title, unit="s", leave=False, delay=1, disable=None) as bar:

        def progress(done: float, expected: float) -> None:
            bar.total = round(max(done, expected)) if expected else None
            bar.update(round(done) - bar.n)
            report_share(min(done / expected, 1) if expected else 0)

        yield progress
