#!/usr/bin/env python3
"""Counts the instructions that the gate and the keeper spend on one request, for each binary given.

It needs valgrind, and leaves out the kernel's instructions.
Each figure is the difference between a door that answered N requests and one that answered 2N, divided by N, so
starting and stopping cancel out. The requests follow each other on one connection, so each has its own sync.
The keeper signs a checkpoint every second, so a busy machine raises its count: the least of several rounds is taken.
"""

import argparse
import hashlib
import http.client
import json
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import threading
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from subprocess import PIPE, STDOUT

PATIENCE = 120
VERSIONS = [f"1.{minor}" for minor in range(10)]
TARGETS = {"page": "/pypi/simple/small/", "wheel": "/pypi/packages/small/small-1.0-py3-none-any.whl"}
HEADERS = {"Accept": "application/vnd.pypi.simple.v1+json", "User-Agent": "instructions/1"}
# The keeper starts the gate as /proc/self/exe, which valgrind would take for itself.
LAUNCHER = """\
#!/bin/sh
for word; do
    shift
    if [ "$word" = /proc/self/exe ]; then word={door}; fi
    set -- "$@" "$word"
done
exec {valgrind} "$@"
"""
CONFIG = """\
listen = "127.0.0.1:0"
confine = false
upstream.pypi.default.url = "{index}"
"""


class QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, format: str, *args: object) -> None:
        pass


def write_wheel(folder: Path, version: str) -> Path:
    path, info = folder / f"small-{version}-py3-none-any.whl", f"small-{version}.dist-info"
    with zipfile.ZipFile(path, "w") as wheel:
        wheel.writestr("small.py", "VALUE = 1\n" * 1000)
        wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.2\nName: small\nVersion: {version}\n")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{info}/RECORD", "")
    return path


@contextmanager
def upstream() -> Iterator[str]:
    """Serves ten wheels of about 10 kB on loopback, and gives the index's URL."""
    with tempfile.TemporaryDirectory() as root:
        folder = Path(root, "simple/small")
        folder.mkdir(parents=True)
        links = []
        for version in VERSIONS:
            wheel = write_wheel(folder, version)
            digest = hashlib.sha256(wheel.read_bytes()).hexdigest()
            links.append(f'<a href="{wheel.name}#sha256={digest}">{wheel.name}</a>')
        (folder / "index.html").write_text("\n".join(links))
        with ThreadingHTTPServer(("127.0.0.1", 0), partial(QuietHandler, directory=root)) as server:
            threading.Thread(target=server.serve_forever, daemon=True).start()
            try:
                yield f"http://127.0.0.1:{server.server_port}/simple/"
            finally:
                server.shutdown()


def cachegrind(valgrind: str) -> str:
    """The program that valgrind's own launcher would start, and whose launcher can be chosen."""
    said = subprocess.run([valgrind, "-d", "--tool=cachegrind", "--version"], capture_output=True, text=True).stderr
    launched = re.search(r"launching (/.*)", said)
    if not launched:
        sys.exit(f"valgrind did not say where cachegrind is:\n{said}")
    return launched[1]


def run(door: Path, project: Path, *arguments: str) -> str:
    done = subprocess.run([door, *arguments], cwd=project, env={}, capture_output=True, text=True, timeout=PATIENCE)
    if done.returncode:
        sys.exit(f"door {' '.join(arguments)} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def lock(door: Path, project: Path, index: str) -> None:
    (project / "allowlists").mkdir(parents=True)
    (project / "door.toml").write_text(CONFIG.format(index=index))
    (project / "allowlists/default.toml").write_text('[pypi]\nsmall = { keep = "all" }\n')
    run(door, project, "lock")


def ask(address: str, target: str, requests: int) -> None:
    connection = http.client.HTTPConnection(address, timeout=PATIENCE)
    for _ in range(requests):
        connection.request("GET", target, headers=HEADERS)
        response = connection.getresponse()
        body = response.read()
        if response.status != 200 or response.will_close:
            sys.exit(f"{target} got {response.status}, or lost its connection: {body[:200]!r}")
    connection.close()


def total(report: Path) -> int:
    summary = re.search(r"^summary: (\d+)", report.read_text(), re.MULTILINE)
    if not summary:
        sys.exit(f"valgrind left no total in {report}")
    return int(summary[1])


def count(valgrind: str, door: Path, index: str, target: str, requests: int) -> tuple[int, int]:
    """All the instructions of the gate, and of the keeper, in the life of a new door."""
    with tempfile.TemporaryDirectory() as folder:
        project = Path(folder)
        lock(door, project, index)
        options = ["--tool=cachegrind", "--cache-sim=no", "--trace-children=yes", "--vgdb=no"]
        options += [f"--cachegrind-out-file={project}/counts.%p", f"--log-file={project}/valgrind.%p"]
        launcher = project / "launcher"
        launcher.write_text(LAUNCHER.format(door=shlex.quote(str(door)), valgrind=shlex.quote(valgrind)))
        launcher.chmod(0o700)
        command, env = [cachegrind(valgrind), *options, str(door), "serve"], {"VALGRIND_LAUNCHER": str(launcher)}
        with subprocess.Popen(command, cwd=project, env=env, stdout=PIPE, stderr=STDOUT) as keeper:
            try:
                ask(await_address(keeper), target, requests)
                gate = json.loads(run(door, project, "status", "--json"))["gate"]
            finally:
                keeper.terminate()
                keeper.communicate(timeout=PATIENCE)
        if gate["restarts"]:
            sys.exit("the gate was replaced while it was being counted")
        return total(project / f"counts.{gate['pid']}"), total(project / f"counts.{keeper.pid}")


def per_request(measure: Callable[[int], tuple[int, int]], requests: int, rounds: int) -> tuple[int, int]:
    def least(requests: int) -> tuple[int, int]:
        counts = [measure(requests) for _ in range(rounds)]
        return min(gate for gate, _ in counts), min(keeper for _, keeper in counts)

    once, twice = least(requests), least(2 * requests)
    return (twice[0] - once[0]) // requests, (twice[1] - once[1]) // requests


def await_address(keeper: subprocess.Popen[bytes]) -> str:
    printed = ""
    for line in keeper.stdout or []:
        printed += line.decode()
        if opened := re.search(r"door is open at http://(\S+)", printed):
            return opened[1]
    sys.exit(f"the door did not open:\n{printed}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "doors", metavar="DOOR", type=Path, nargs="+", help="a release build; the first is the baseline"
    )
    parser.add_argument("--requests", metavar="N", type=int, default=2000, help="default: %(default)s")
    parser.add_argument("--rounds", type=int, default=3, help="default: %(default)s")
    arguments = parser.parse_args()
    if min(arguments.requests, arguments.rounds) < 1:
        parser.error("--requests and --rounds must be at least 1")
    valgrind = shutil.which("valgrind") or sys.exit("valgrind is missing. Install it")

    print(f"{'request':8}{'gate':>9}{'keeper':>9}{'both':>9}{'change':>9}  binary")
    with upstream() as index:
        for name, target in TARGETS.items():
            baseline = 0
            for door in arguments.doors:
                measure = partial(count, valgrind, door.resolve(), index, target)
                gate, keeper = per_request(measure, arguments.requests, arguments.rounds)
                both = gate + keeper
                baseline = baseline or both
                print(f"{name:8}{gate:9,}{keeper:9,}{both:9,}{both / baseline - 1:+9.1%}  {door}", flush=True)


if __name__ == "__main__":
    main()
