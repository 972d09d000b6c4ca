"""`amr index`."""

import sys

from amr_core.cli.options import ChannelNumber, Engine, Paths, Ray, TrackNumber, engine_options


@engine_options
def index(
    engine: Engine,
    paths: Paths,
    ray: Ray = None,
    track: TrackNumber = None,
    channel: ChannelNumber = None,
) -> None:
    """Encode what is new or changed, and keep it for good, so that searches start at once."""
    from amr_core.archive import Archive

    count = Archive(engine.load(), paths, track, channel).index(ray)
    print(
        f"{count.encoded} encoded, {count.unchanged} unchanged, {len(count.skipped)} passed over."
    )
    if count.skipped and not count.encoded + count.unchanged:
        sys.exit(1)
