"""What a file that was dropped on the page turns out to be. Its content decides."""

import mimetypes
from pathlib import Path

from amr_core.audio.decoding import check_recording
from amr_core.core.errors import AmrError
from amr_core.query.taught import is_taught_sound, read_sound
from amr_core.ui.sources import Source, Sources
from amr_core.ui.truth import read_truth
from amr_core.ui.views import View
from amr_core.ui.work import SourceName, read_review

_LARGEST_TEXT = 2**26  # bytes of a label file or a review


def identify(sources: Sources, named: SourceName, searched: SourceName | None) -> View:
    """`searched` is what the visitor has open. Only a recording or a taught sound is kept."""
    keep = False
    if named.kind != "upload":
        raise AmrError("Upload the file first.")
    try:
        dropped = _content(sources, sources.get(named), searched)
        keep = dropped["kind"] in ("recording", "sound")
        return dropped
    finally:
        if not keep:
            sources.close(named.token)


def _content(sources: Sources, source: Source, searched: SourceName | None) -> View:
    path = source.path
    if is_taught_sound(path):
        return {"kind": "sound", "name": read_sound(path)[0].name}
    try:
        check_recording(path)
    except AmrError:
        if not _may_be_text(path):
            raise
    else:
        return {"kind": "recording"}
    if review := read_review(source.name, path.read_bytes()):
        return {"kind": "review", "work": review.model_dump()}
    if not searched:
        raise AmrError(f"{source.name} is not a recording. If it holds labels, open theirs first.")
    is_archive = searched.kind == "archive" and not searched.name
    names = list(sources.archive.files()) if is_archive and sources.archive else [searched.name]
    return {"kind": "labels", "truth": read_truth(path, names, source.name).model_dump()}


def _may_be_text(path: Path) -> bool:
    """Decides only whose complaint is shown: the decoder's, or that of a reader of text."""
    kind = mimetypes.guess_type(path.name)[0] or ""
    is_media = kind.startswith(("audio/", "video/", "image/"))
    return not is_media and path.suffix != "" and path.stat().st_size <= _LARGEST_TEXT
