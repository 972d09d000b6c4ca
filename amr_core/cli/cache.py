"""`amr cache`."""

from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from tqdm import tqdm
from typer import Argument, Option

from amr_core.core.errors import AmrError

if TYPE_CHECKING:
    from amr_core.features.storage import StoredEntry


def cache(
    paths: Annotated[
        list[Path] | None, Argument(help="Only the entries of these files and folders.")
    ] = None,
    encoder: Annotated[
        str | None, Option(metavar="ID", help="Only those whose encoder's identity starts so.")
    ] = None,
    stale: Annotated[
        bool, Option("--stale", help="Only those whose files have changed or gone.")
    ] = False,
    everything: Annotated[bool, Option("--all", help="Every entry.")] = False,
    remove: Annotated[bool, Option("--remove", help="Remove the chosen entries.")] = False,
) -> None:
    """Show what the cache and the index hold, or remove entries. Recordings are never touched."""
    from amr_core.features import storage
    from amr_core.runtime.settings import settings

    folder, is_choice = settings().cache_dir, bool(paths or encoder or stale or everything)
    if remove and not is_choice:
        raise AmrError("Say what to remove: files or folders, --encoder, --stale or --all.")
    entries = storage.stored_entries(folder)
    if encoder:
        entries = [
            each for each in entries if each.header and each.header.encoder.startswith(encoder)
        ]
    if paths:
        entries = storage.entries_of(paths, entries)
    if stale:
        entries = [entry for entry in entries if entry.is_stale()]

    for entry in entries if is_choice else ():
        print(_line([entry]), _sources(entry), sep="  ")
    if remove:
        for entry in entries:
            entry.remove()
        if everything and not (paths or encoder or stale):
            storage.remove_digests(folder)
    elif not is_choice:
        groups = defaultdict(list)
        for entry in entries:
            groups[entry.area, entry.header and entry.header.encoder].append(entry)
        for group in groups.values():
            print(_line(group), _count(group), sep="  ")
    total = f"{_count(entries)}, {_size(entries)}"
    print(f"Removed {total}, from {folder}." if remove else f"{total}, in {folder}.")


def _line(entries: list["StoredEntry"]) -> str:
    """The entries share their area and their encoder."""
    area, header = entries[0].area.replace("features", "cache"), entries[0].header
    hours = sum(entry.header.duration for entry in entries if entry.header) / 3600
    return f"{area}  {_size(entries):>7}  {hours:8.2f} h  {header.encoder if header else 'damaged'}"


def _sources(entry: "StoredEntry") -> str:
    names = ", ".join(map(str, entry.sources)).encode(errors="replace").decode() or "(unknown file)"
    selection = str(entry.header.selection) if entry.header else ""
    return f"{names} ({selection})" if selection else names


def _size(entries: list["StoredEntry"]) -> str:
    return tqdm.format_sizeof(sum(entry.size for entry in entries), "B")


def _count(entries: list["StoredEntry"]) -> str:
    return "1 entry" if len(entries) == 1 else f"{len(entries)} entries"
