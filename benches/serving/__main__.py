"""Runs the parts of the serving benchmark, and prints a table for each."""

import argparse
import os
import statistics
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import crowd
import installs
import neighbour
import sandboxed
import scale
import steady
import throughput
from rig import Rig, run

PARTS = {
    "nginx": throughput.against_nginx,
    "loops": throughput.with_more_loops,
    "peers": throughput.against_peers,
    "steady": steady.at_a_steady_rate,
    "crowd": crowd.all_at_once,
    "installs": installs.through_real_clients,
    "fill": installs.cold_fill,
    "delay": installs.with_delay,
    "start": sandboxed.start_of_a_run,
    "relay": sandboxed.large_file,
    "neighbour": neighbour.beside_a_neighbour,
    "switches": neighbour.switches,
    "pins": scale.many_pins,
    "passes": scale.many_passes,
    "log": scale.long_log,
    "memory": scale.memory,
}
# It takes about as long as all the others together.
ONLY_BY_NAME = "crowd"


def sync_microseconds(folder: Path) -> list[float]:
    """What a response waits for: a quiet door syncs an append, and a busy one bytes written over others."""
    medians = []
    with (folder / "sync").open("wb", buffering=0) as file:
        for _ in ("append", "overwrite"):
            file.seek(0)
            times = []
            for _ in range(500):
                start = time.perf_counter()
                file.write(b"x" * 4096)
                os.fdatasync(file.fileno())
                times.append(time.perf_counter() - start)
            medians.append(statistics.median(times) * 1e6)
    return medians


def main() -> None:
    parser = argparse.ArgumentParser(prog="benches/run", description=__doc__)
    parser.add_argument(
        "parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)} (default: all but {ONLY_BY_NAME})"
    )
    parser.add_argument("--pairs", type=int, default=5, help="runs of each side, taken in turn (default: 5)")
    parser.add_argument("--seconds", type=int, default=2, help="length of each run (default: 2)")
    parser.add_argument("--only", default="", help="only the rows of `nginx` or `loops` whose name has this text")
    parser.add_argument("--size", type=int, help="requests a second of `steady` (200), or sandboxes of `crowd` (50)")
    options = parser.parse_args()
    if options.size is not None and options.size < 1:
        parser.error("--size must be at least 1")
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(unknown)}")
    with tempfile.TemporaryDirectory(prefix="door-bench-") as folder, ExitStack() as running:
        rig = Rig(Path(folder), running, options.pairs, options.seconds, options.only, options.size)
        if run(["stat", "--file-system", "--format=%T", folder]).strip() in ("tmpfs", "ramfs"):
            parser.error(f"{folder} is in memory, where a sync costs nothing. Set TMPDIR to a folder on a disk")
        append, overwrite = sync_microseconds(rig.folder)
        print(
            f"{os.cpu_count()} cores; fdatasync takes {append:.0f} µs for an append, {overwrite:.0f} for an overwrite"
        )
        for part in options.parts or [part for part in PARTS if part != ONLY_BY_NAME]:
            print(f"\n## {part}\n", flush=True)
            PARTS[part](rig)


main()
