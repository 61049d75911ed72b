"""What `door run` and its relay cost. `start` needs a Docker engine."""

import os
import re
import shutil
import statistics
import subprocess
import tarfile
import time
import uuid
from collections.abc import Callable, Sequence

import catalogue
from rig import DOOR, Rig, run

LARGE = 512 << 20
DOWNLOADS = 8


def medians(rig: Rig, sides: dict[str, Callable[[], float]]) -> dict[str, float]:
    """Takes the sides in turn, after one round that does not count."""
    rounds = [[measure() for measure in sides.values()] for _ in range(rig.pairs + 1)]
    return dict(zip(sides, map(statistics.median, zip(*rounds[1:], strict=True)), strict=True))


def image_of_true(rig: Rig) -> str:
    program, archive, tag = shutil.which("true") or "", rig.folder / "true.tar", f"door-bench-{uuid.uuid4().hex[:8]}"
    with tarfile.open(archive, "w", dereference=True) as files:
        files.add(program, "true")
        for library in re.findall(r"(/\S+) \(0x", run(["ldd", program])):
            files.add(library, library[1:])
    run(["docker", "import", archive, tag])
    rig.running.callback(run, ["docker", "rmi", "--force", tag])
    return tag


def start_of_a_run(rig: Rig) -> None:
    running, stopped, image = rig.project("running", ""), rig.project("stopped", ""), image_of_true(rig)
    rig.serve(running)

    def seconds(*command: str, is_running: bool = True) -> Callable[[], float]:
        def measure() -> float:
            # The last run's relay is removed after it has returned.
            time.sleep(1)
            start = time.perf_counter()
            run(command, running if is_running else stopped)
            return time.perf_counter() - start

        return measure

    plain, in_image = "docker run --network none", (DOOR, "run", "--image", image, "--", "/true")
    times = medians(
        rig,
        {
            plain: seconds("docker", "run", "--rm", "--network=none", image, "/true"),
            "door run --image": seconds(*in_image),
            "the same, starting a door": seconds(*in_image, is_running=False),
            "door run, with no image": seconds(DOOR, "run", "--", "true"),
        },
    )
    print("| Running `true` | Seconds |\n|---|---|")
    for name, time_taken in times.items():
        print(f"| {name} | {time_taken:.3f} |")
    print(f"\n`door run --image` adds {times['door run --image'] - times[plain]:.3f} s")


def large_file(rig: Rig) -> None:
    catalogue.write(rig.root / "relayed.bin", os.urandom(1 << 20) * (LARGE >> 20))
    host = f"127.0.0.1:{rig.upstream.port}"
    trusted = f'[upstream.file]\ntrusted_hosts = ["{host}"]'
    project = rig.project("relayed", f'files = ["http://{host}/relayed.bin"]', trusted)
    door, path = rig.serve(project), f"/files/{host}/relayed.bin"

    def rate(before: Sequence[str], url: str) -> Callable[[], float]:
        def measure() -> float:
            curl = ["curl", "--silent", "--fail", "--noproxy", "*", "--write-out", "%{size_download} %{time_total}\n"]
            command = [*before, *curl, *(["--output", os.devnull, url + path] * DOWNLOADS)]
            lines = subprocess.run(command, cwd=project, capture_output=True, text=True, check=True).stdout.splitlines()
            sizes, times = zip(*(map(float, line.split()) for line in lines), strict=True)
            if sum(sizes) != LARGE * DOWNLOADS:
                raise RuntimeError(f"only {sum(sizes)} bytes arrived")
            return float(sum(sizes) / sum(times) / 1e9)

        return measure

    rates = medians(rig, {"direct": rate([], door.url), "relay": rate([DOOR, "run", "--"], "http://127.0.0.1:8417")})
    print("| One curl, 512 MiB | GB/s | Of direct |\n|---|---|---|")
    for name, gigabytes in rates.items():
        print(f"| {name} | {gigabytes:.2f} | {gigabytes / rates['direct']:.2f} |")
