"""Opening a file with FFmpeg, which is never allowed to open anything else."""

from pathlib import Path

import av
from av.audio.stream import AudioStream
from av.container import InputContainer

from amr_core.audio.parts import Part, PartReader
from amr_core.core.errors import RecordingError
from amr_core.core.recording import Track

# Formats that hold their own sound. Playlists and scripts (hls, concat, dash, ...) point at
# other files or addresses, and FFmpeg checks this list before it follows anything.
_FORMATS = (
    "aac,ac3,aiff,amr,ape,asf,au,avi,caf,dhav,dsf,dss,dts,dtshd,dv,eac3,flac,flv,iff,ilbc,ircam,"
    "loas,matroska,mlp,mov,mp3,mpc,mpc8,mpeg,mpegts,mxf,nistsphere,nut,ogg,oma,qcp,rm,shn,sox,tak,"
    "truehd,tta,voc,w64,wav,wtv,wv,xwma"
)
# Telephone formats have no header, so only the suffix tells them.
_HEADERLESS = {
    ".gsm": "gsm",
    ".g722": "g722",
    ".g729": "g729",
    ".sln": "sln",
    ".al": "alaw",
    ".alaw": "alaw",
    ".ul": "mulaw",
    ".ulaw": "mulaw",
}
# PyAV 18 refuses tags that are not UTF-8 without this argument; 19 takes them and has dropped it.
_ANY_METADATA: dict = {"metadata_errors": "replace"} if av.__version__ < "19" else {}
_DEEP_PROBE = {"probesize": str(2**28), "analyzeduration": str(3600 * 10**6)}


def require_file(path: Path) -> None:
    if not path.exists():
        raise RecordingError(f"{path} does not exist.")
    if not path.is_file():
        raise RecordingError(f"{path.name} is not a file.")
    if path.stat().st_size == 0:
        raise RecordingError(f"{path.name} is empty.")


def headerless_format(path: Path) -> str | None:
    if kind := _HEADERLESS.get(path.suffix.lower()):
        with path.open("rb") as file:
            return None if file.read(4) == b"RIFF" else kind
    return None


def open_part(path: Path, part: Part) -> InputContainer:
    # FFmpeg does not recognise an AU file whose header was never finished.
    kind = "au" if part.read(0, 4) == b".snd" else headerless_format(path)
    options = {"format_whitelist": kind or _FORMATS, "protocol_whitelist": "none"}
    if kind in ("alaw", "mulaw"):
        options["sample_rate"] = "8000"

    def opened(options: dict[str, str]) -> InputContainer:
        return av.open(PartReader(part), "r", kind, options, **_ANY_METADATA)

    try:
        container = opened(options)
        # These formats do not list their tracks, so sound that starts late must be looked for.
        if format_name(container) in ("mpeg", "flv") and not container.streams.audio:
            container.close()
            container = opened(options | _DEEP_PROBE)
    except av.FFmpegError as error:
        message = f"{path.name} is not an audio or video file that can be read."
        raise RecordingError(message) from error
    return container


def format_name(container: InputContainer) -> str:
    return container.format.name.split(",")[0]


def describe_track(stream: AudioStream) -> Track:
    title = stream.metadata.get("title") or stream.metadata.get("language", "").replace("und", "")
    title = title.encode(errors="replace").decode()[:80]
    if stream.codec_context is None:
        return Track(0, 0, title, decodable=False)
    return Track(stream.codec_context.channels, stream.codec_context.sample_rate, title)
