"""Encoders by name. To add one, write its file and add a line to ENCODERS."""

import logging
import pkgutil
import re
from pathlib import Path
from typing import TYPE_CHECKING

from amr_core.core.errors import AmrError, DownloadError
from amr_core.encoders.retired import retired, series

if TYPE_CHECKING:
    from amr_core.encoders.base import Encoder

log = logging.getLogger(__name__)

ENCODERS = {
    "flam": "amr_core.encoders.published.flam:Flam",
    "builtin": "amr_core.encoders.builtin.encoder:Builtin",
    "coarse": "amr_core.encoders.builtin.encoder:Coarse",
    "laion-clap": "amr_core.encoders.published.laion_clap:LaionClap",
    "ms-clap": "amr_core.encoders.published.ms_clap:MsClap",
    "m2d-clap": "amr_core.encoders.published.m2d_clap:M2dClap",
    "beats": "amr_core.encoders.published.beats:Beats",
    "pe-a-frame": "amr_core.encoders.published.pe_a_frame:PeAFrame",
}


def load_encoder(
    name: str | None = None, checkpoint: Path | None = None, device: str | None = None
) -> "Encoder":
    """The named encoder. With no name: FLAM, or the built-in one if FLAM cannot be downloaded."""
    from amr_core.runtime.devices import choose_device

    if name is None:
        try:
            return load_encoder("flam", checkpoint, device)
        except DownloadError as error:
            if checkpoint is not None:
                raise
            log.warning("%s Using the built-in encoder.", error)
            return load_encoder("builtin", None, device)
    if len(parts := re.split("[+/]", name)) > 1 and name.count("/") < 2:
        from amr_core.encoders.joined import Joined

        # "a+b" joins the audio and the text of both; "a/b" takes audio from a and text from b.
        loaded = {part: load_encoder(part, _entry(checkpoint, part), device) for part in parts}
        sides = [[loaded[part] for part in side.split("+")] for side in name.split("/", 1)]
        return Joined(name, sides[0], sides[-1])
    if name in (adapters := retired()):
        encoder = load_encoder(series(name), adapters[name], device)
        encoder.name = name
        return encoder
    if name not in ENCODERS:
        raise AmrError(f"There is no encoder '{name}'; choose from {', '.join(ENCODERS)}.")
    if checkpoint is not None and not checkpoint.exists():
        raise AmrError(f"The checkpoint {checkpoint} does not exist.")
    return pkgutil.resolve_name(ENCODERS[name])(checkpoint, choose_device(device))


def _entry(folder: Path | None, name: str) -> Path | None:
    """Joined encoders' checkpoints lie in one folder, each under its encoder's name."""
    return (
        next((path for path in sorted(folder.iterdir()) if path.stem == name), None)
        if folder
        else None
    )
