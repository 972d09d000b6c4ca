"""Encoders by name. To add one, write its file and add a line to ENCODERS."""

import logging
import pkgutil
import re
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from amr_core.core.errors import AmrError, DownloadError
from amr_core.encoders.retired import retired, series

if TYPE_CHECKING:
    import torch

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
    """The named encoder, on the fastest path that gives right results on this machine.

    With no name: FLAM, or the built-in one if FLAM is refused or the machine is offline.
    """
    from amr_core.encoders.sample import verified_encoder
    from amr_core.runtime.refusal import forget_refusal, remembering_refusal

    if name is None and checkpoint is None:
        try:
            with remembering_refusal():
                return load_encoder("flam", None, device)
        except DownloadError as error:
            log.warning("%s Using the built-in encoder.", error)
            return load_encoder("builtin", None, device)
    if name == "flam" and checkpoint is None:
        forget_refusal()
    return verified_encoder(partial(build_encoder, name or "flam", checkpoint), device)


def build_encoder(
    name: str, checkpoint: Path | None, device: "torch.device", dtype: "torch.dtype"
) -> "Encoder":
    """The named encoder on exactly this path. It reads no published weights yet."""
    if len(names := re.split("[+/]", name)) > 1 and name.count("/") < 2:
        from amr_core.encoders.joined import Joined

        # "a+b" joins the audio and the text of both; "a/b" takes audio from a and text from b.
        parts = {n: build_encoder(n, _part_checkpoint(checkpoint, n), device, dtype) for n in names}
        sides = [[parts[part] for part in side.split("+")] for side in name.split("/", 1)]
        return Joined(name, sides[0], sides[-1])
    if name in (adapters := retired()):
        encoder = build_encoder(series(name), adapters[name], device, dtype)
        encoder.name = name
        return encoder
    if name not in ENCODERS:
        raise AmrError(f"There is no encoder '{name}'; choose from {', '.join(ENCODERS)}.")
    if checkpoint is not None and not checkpoint.exists():
        raise AmrError(f"The checkpoint {checkpoint} does not exist.")
    return pkgutil.resolve_name(ENCODERS[name])(checkpoint, device, dtype)


def _part_checkpoint(folder: Path | None, name: str) -> Path | None:
    """Joined encoders' checkpoints lie in one folder, each under its encoder's name."""
    paths = sorted(folder.iterdir()) if folder else []
    return next((path for path in paths if path.stem == name), None)
