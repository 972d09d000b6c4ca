"""A run's result folder, in which no earlier result is ever lost."""

import filecmp
import json
import logging
from itertools import count
from pathlib import Path

from amr_core.core.errors import AmrError
from amr_core.runtime.files import check_output_folder, copy_file, write_text

log = logging.getLogger(__name__)

RECORD = "run.json"  # which run wrote the folder's result, and its files
VERSION = 1
_RESULTS = ("ensemble.json", "*.safetensors", "scores.json", "*.predictions.jsonl")


def check_result_folder(out: Path, origin: str) -> None:
    """Refuse a folder that holds the result of another run than `origin`."""
    check_output_folder(out)
    if _record(out).get("origin") != origin and any(any(out.glob(name)) for name in _RESULTS):
        raise AmrError(f"{out} holds the result of another run; give another --out.")


def publish(result: Path, out: Path, origin: str) -> None:
    """Copy the files of `result` into `out`. What they would replace moves to `out/earlier`."""
    names = sorted(path.name for path in result.iterdir())
    before = [name for name in {*_record(out).get("files", ()), *names} if (out / name).exists()]
    if len(filecmp.cmpfiles(result, out, before, shallow=False)[0]) < len(before):
        earlier = next(path for n in count(1) if not (path := out / "earlier" / str(n)).exists())
        earlier.mkdir(parents=True)
        for name in before:
            (out / name).rename(earlier / name)
        log.info("The earlier result has moved to %s.", earlier)
    write_text(out / RECORD, json.dumps({"version": VERSION, "origin": origin, "files": names}))
    for name in names:
        copy_file(result / name, out / name)


def _record(out: Path) -> dict:
    try:
        return json.loads((out / RECORD).read_bytes())
    except FileNotFoundError:
        return {}
    except ValueError as error:
        raise AmrError(f"{out / RECORD} is not the record of a run; give another --out.") from error
