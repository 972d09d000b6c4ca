"""Ours beside the references in one run: times, ratios, peak memory and agreement. Needs Linux.

python -m benchmarks.speed [--device cuda] [--no-flam] [--hours 10]
"""

import os
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
import typer

from amr_core.cli.options import Device
from amr_core.runtime.devices import choose_device, fast_dtype
from benchmarks import encoder_speed, fusion_speed
from benchmarks.search_speed import paper_heads, whole_job, write_recording
from benchmarks.sets import print_table


def _row(name: str, ours: float, reference: float, agreement: str) -> list[object]:
    return [
        name,
        f"{1000 * ours:.4g} ms",
        f"{1000 * reference:.4g} ms",
        reference / ours,
        agreement,
    ]


def main(device: Device = None, flam: bool = True, hours: float = 10) -> None:
    chosen, threads = choose_device(device), torch.get_num_threads()
    print(f"{chosen}, {threads} threads, {fast_dtype(chosen)}\n")
    rows, agree = [], []
    if flam:
        found = encoder_speed.measure(device=str(chosen), threads=threads)
        note = (
            f"frames within {found.difference:.0e}; "
            f"{found.peak_megabytes:.0f} MB against {found.reference_peak_megabytes:.0f}"
        )
        name = f"FLAM on {found.audio_seconds:.0f} s, against `openflam`"
        rows.append(_row(name, found.seconds, found.reference_seconds, note))
        agree.append(found.difference < 0.01)

    heads = paper_heads(chosen)
    note = f"edges within {heads['edges_differ']:.2f} s, scores {heads['scores_differ']:.3f}"
    name = "16 paper-size heads, 2 texts, 300 s, against a float32 loop"
    rows.append(_row(name, heads["seconds"], heads["reference_seconds"], note))
    agree.append(heads["edges_differ"] < 3 and heads["scores_differ"] < 0.02)

    fusion = fusion_speed.measure()
    name = "Fusing 51 members, against `ensemble-boxes`"
    note = f"within {fusion['largest_difference']:.0e}"
    rows.append(_row(name, fusion["seconds"], fusion["reference_seconds"], note))
    agree.append(bool(fusion["agrees"]))
    print_table(["Task", "Ours", "Reference", "Ratio", "Agreement"], rows)

    two_passes, rows = heads["reference_seconds"] / 16, []
    with TemporaryDirectory() as scratch:
        os.environ["AMR_CACHE_DIR"] = scratch
        for duration in sorted({300, 3600, 3600 * hours}):
            path = write_recording(Path(scratch, "recording.flac"), duration)
            job = whole_job(path, "builtin", device)
            times = (f"{job[key]:.3g} s" for key in ("encode", "first_query", "query"))
            peak = f"{job['megabytes']:.0f} MB"
            rows.append([f"{duration / 60:g} min", *times, job["query"] / two_passes, peak])
    columns = ["Encoding", "First query", "Later query", "In pairs of plain passes", "Peak memory"]
    print_table(["Shipped weights on", *columns], rows)
    if not all(agree):
        raise SystemExit("An answer differs from its reference.")


if __name__ == "__main__":
    typer.run(main)
