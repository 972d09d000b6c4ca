"""Ours beside the references, as ratios from one run. Needs Linux.

python -m benchmarks.speed [--device cuda] [--no-flam] [--hours 10]

`--no-flam` leaves out what needs `openflam`. `--hours` adds a table of long recordings.
"""

import os
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
import typer

from amr_core.cli.options import Device
from amr_core.runtime.devices import choose_device, device_name
from benchmarks import encoder_speed, fusion_speed, search_speed, start_speed
from benchmarks.ratios import Ratio, print_ratios
from benchmarks.sets import print_table


def _fusion_row() -> Ratio:
    fusion = fusion_speed.measure()
    return Ratio(
        "Fusing 51 members, against `ensemble-boxes`",
        fusion["reference_seconds"] / fusion["seconds"],
        "",
        f"{1000 * fusion['seconds']:.2f} ms; within {fusion['largest_difference']:.0e}",
        bool(fusion["agrees"]),
    )


def _print_long_recordings(hours: float, device: str, scratch: Path) -> None:
    rows = []
    for duration in sorted({300, 3600, 3600 * hours}):
        path = search_speed.write_recording(scratch / "recording.flac", duration)
        job = search_speed.whole_job(path, "builtin", device)
        times = (f"{job[key]:.3g} s" for key in ("encode", "first_query", "query"))
        rows.append([f"{duration / 60:g} min", *times, f"{job['megabytes']:.0f} MB"])
    columns = ["Shipped weights on", "Encoding", "First query", "Later query", "Peak memory"]
    print_table(columns, rows)


def main(device: Device = None, flam: bool = True, hours: float | None = None) -> None:
    chosen = choose_device(device)
    print(f"{chosen} ({device_name(chosen)}), {torch.get_num_threads()} threads\n", flush=True)
    with TemporaryDirectory() as scratch:
        os.environ["AMR_CACHE_DIR"] = scratch
        rows = start_speed.rows(str(chosen), flam)
        if flam:
            rows += encoder_speed.rows(str(chosen))
        if flam and chosen.type == "cpu" and torch.backends.cpu.get_cpu_capability() == "AVX512":
            rows += encoder_speed.rows("cpu", avx2=True)
        print_ratios([*rows, *search_speed.rows(chosen), _fusion_row()])
        if hours:
            _print_long_recordings(hours, str(chosen), Path(scratch))


if __name__ == "__main__":
    typer.run(main)
