#!/usr/bin/env python3
"""Locks real stacks, compares their versions with uv's, and installs each through a door with pip and with uv.

It fails if a stack locks without a warning and does not install, or if its versions differ from uv's and
stacks.toml does not say why.
"""

import argparse
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
import tomllib
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path

PATIENCE = 600
# Without this machine's indexes, wheel folders and settings, a client has nothing but the index that it is given.
CLEAN = {name: value for name, value in os.environ.items() if not name.startswith(("PIP_", "UV_", "PYTHON"))} | {
    "PIP_CONFIG_FILE": os.devnull,
    "UV_NO_CONFIG": "1",
    "UV_SYSTEM_CERTS": "1",
    "UV_PYTHON_DOWNLOADS": "never",
}

Versions = dict[str, str]


@dataclass
class Stack:
    name: str
    needs: list[str]
    as_of: str
    differs: dict[str, str] = field(default_factory=dict)
    """Why the door's versions are not uv's, under the names of the packages that differ."""


@dataclass
class Result:
    needs: list[str]
    as_of: str
    warnings: list[str] = field(default_factory=list)
    failures: dict[str, str] = field(default_factory=dict)
    """The output of each step that failed."""
    packages: int = 0
    differences: dict[str, str] = field(default_factory=dict)
    unshared: list[str] = field(default_factory=list)
    """The packages that only one side has, which must follow from a difference."""

    def faults(self, stack: Stack) -> list[str]:
        explained = {name for names in stack.differs for name in names.split()}
        excused = {"pip", "uv"} if self.warnings else set()
        failed = [f"{step} failed" for step in self.failures if step not in excused]
        return failed + [f"{name} differs" for name in self.differences or self.unshared if name not in explained]


class StepError(Exception):
    pass


def run(command: Sequence[str | Path], folder: Path, variables: dict[str, str] = CLEAN, text: str = "") -> str:
    try:
        done = subprocess.run(
            command, cwd=folder, env=variables, input=text, capture_output=True, text=True, timeout=PATIENCE
        )
    except subprocess.TimeoutExpired:
        raise StepError(f"{command[0]} took over {PATIENCE} seconds") from None
    if done.returncode:
        raise StepError(done.stdout + done.stderr)
    return done.stdout


def normal(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


@dataclass
class Bench:
    """One door, with a list and a pass for each stack."""

    folder: Path
    binary: Path
    python: str
    pip: str
    address: str = ""
    reloading: threading.Lock = field(default_factory=threading.Lock)

    def door(self, *arguments: str, folder: Path | None = None) -> str:
        return run([self.binary, "--json", *arguments], folder or self.folder, dict(os.environ))

    def python_version(self) -> str:
        return run([self.python, "--version"], self.folder).split()[1]

    @contextmanager
    def serving(self) -> Iterator[None]:
        if not (self.folder / "door.toml").exists():
            self.door("init")
        for old in (self.folder / "allowlists").glob("stack-*"):
            old.unlink()
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self.address = f"127.0.0.1:{probe.getsockname()[1]}"
        log = self.folder / "serve.log"
        command = [str(self.binary), "serve", "--listen", self.address]
        with log.open("w") as output, subprocess.Popen(command, cwd=self.folder, stdout=output, stderr=output) as door:
            try:
                deadline = time.monotonic() + PATIENCE
                while "door is open" not in log.read_text():
                    if door.poll() is not None or time.monotonic() > deadline:
                        sys.exit(f"the door did not open:\n{log.read_text()}")
                    time.sleep(0.1)
                yield
            finally:
                door.terminate()

    def lock(self, stack: Stack) -> tuple[list[str], str]:
        """The warnings of `door allow`, and the index of a sandbox that has the stack with its findings approved."""
        chosen = ["--list", f"stack-{stack.name}"]
        settings = ["--python", self.python_version().rsplit(".", 1)[0], "--as-of", stack.as_of]
        # Commands take turns in one folder of allowlists, so each stack is locked in its own, with the same state.
        with tempfile.TemporaryDirectory(dir=self.folder) as scratch:
            Path(scratch, "door.toml").write_text('state = "../.door"\n' + (self.folder / "door.toml").read_text())
            door = partial(self.door, folder=Path(scratch))
            report = json.loads(door("allow", *chosen, *settings, *(f"pypi:{need}" for need in stack.needs)))
            # An approved sdist brings build requirements, which may wait in their turn.
            waiting = report["lists"][0]["blocked"]
            while waiting:
                door("approve", *chosen, "--all", "--reason", "a benchmark")
                waiting = json.loads(door("lock", *chosen))["lists"][0]["blocked"]
            with self.reloading:
                shutil.copytree(Path(scratch, "allowlists"), self.folder / "allowlists", dirs_exist_ok=True)
                self.door("reload")
        token = json.loads(self.door("sandbox", "create", stack.name, *chosen))["token"]
        return report["lists"][0]["warnings"], f"http://door:{token}@{self.address}/pypi/simple/"

    def compile(self, stack: Stack) -> Versions:
        """What uv chooses from the door's own upstream."""
        index = tomllib.loads((self.folder / "door.toml").read_text())["upstream"]["pypi"]["default"]["url"]
        command = ["uv", "pip", "compile", "-", "--no-header", "--no-annotate", "--python", self.python]
        command += ["--index-url", index, "--exclude-newer", f"{stack.as_of}T00:00:00Z", "--cache-dir", "uv-cache"]
        pins = (line.split("==") for line in run(command, self.folder, text="\n".join(stack.needs)).split())
        return {normal(name): version for name, version in pins}

    def install(self, client: str, stack: Stack, index: str) -> Versions:
        """Into a new environment, with no cache."""
        with tempfile.TemporaryDirectory(dir=self.folder) as scratch:
            run([self.python, "-m", "venv", "--without-pip", "env"], Path(scratch))
            python = f"{scratch}/env/bin/python"
            command = {
                "pip": [self.pip, "--python", python, "install", "--no-compile", "--no-cache-dir"],
                "uv": ["uv", "pip", "install", "--python", python, "--cache-dir", "cache"],
            }[client]
            variables = CLEAN | {"PIP_DISABLE_PIP_VERSION_CHECK": "1"}
            run([*command, "--index-url", index, *stack.needs], Path(scratch), variables)
            found = (path.stem.rsplit("-", 1) for path in Path(scratch).glob("env/lib/*/site-packages/*.dist-info"))
            return {normal(name): version for name, version in found}

    def measure(self, stack: Stack) -> Result:
        result = Result(stack.needs, stack.as_of)
        try:
            result.warnings, index = self.lock(stack)
        except StepError as error:
            result.failures["door"] = str(error)
            return result
        versions: dict[str, Versions] = {}
        for step in ("compile", "uv", "pip"):
            try:
                versions[step] = self.compile(stack) if step == "compile" else self.install(step, stack, index)
            except StepError as error:
                result.failures[step] = str(error)
        # A lock also has pins for builds and for other patch releases, so what gets installed is what is compared.
        if "uv" in versions and "compile" in versions:
            ours, theirs = versions["uv"], versions["compile"]
            result.packages = len(ours)
            result.unshared = sorted(ours.keys() ^ theirs.keys())
            for name in sorted(ours.keys() & theirs.keys()):
                if ours[name] != theirs[name]:
                    result.differences[name] = f"{ours[name]} for uv's {theirs[name]}"
        return result

    def result(self, stack: Stack, resume: bool) -> Result:
        path = self.folder / "results" / f"{stack.name}.json"
        if resume and path.exists():
            earlier = Result(**json.loads(path.read_text()))
            if (earlier.needs, earlier.as_of) == (stack.needs, stack.as_of) and not earlier.faults(stack):
                return earlier
        result = self.measure(stack)
        path.write_text(json.dumps(asdict(result), indent=2))
        return result


def describe(stack: Stack, result: Result) -> str:
    lines = [f"{stack.name} ({stack.as_of}): {result.packages} packages, {', '.join(result.faults(stack)) or 'ok'}"]
    lines += [f"  warning: {warning}" for warning in result.warnings]
    lines += [f"  {name}: {difference}" for name, difference in result.differences.items()]
    if result.unshared:
        lines.append(f"  on one side only: {' '.join(result.unshared)}")
    lines += [f"  because {why}" for names, why in stack.differs.items() if result.differences.keys() & names.split()]
    for step, output in result.failures.items():
        lines += [f"  {step}: {line}" for line in output.splitlines()[-8:]]
    return "\n".join(lines)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="STACK", help="only these stacks of stacks.toml")
    parser.add_argument("--door", type=Path, default="target/debug/door", help="the binary")
    parser.add_argument("--python", default=sys.executable, help="the CPython 3.11 to install for")
    parser.add_argument("--pip", default="pip", help="pip 22.3 or later")
    parser.add_argument("--folder", type=Path, default="target/stacks", help="keeps the store and the results")
    parser.add_argument("--resume", action="store_true", help="keep the results of the stacks that have passed")
    parser.add_argument("--jobs", type=int, default=3, help="how many stacks at once")
    options = parser.parse_args()

    written = tomllib.loads(Path(__file__).with_suffix(".toml").read_text())
    known = {name: Stack(name, **{"as_of": written["as_of"]} | keys) for name, keys in written["stacks"].items()}
    if unknown := [name for name in options.names if name not in known]:
        parser.error(f"stacks.toml has no {', '.join(unknown)}")
    found = {program: shutil.which(program) for program in (str(options.door), options.python, options.pip, "uv")}
    if missing := [program for program, path in found.items() if path is None]:
        parser.error(f"cannot find {', '.join(missing)}")
    door, python, pip = (os.path.abspath(str(found[str(name)])) for name in (options.door, options.python, options.pip))
    stacks = [known[name] for name in dict.fromkeys(options.names or known)]
    (options.folder / "results").mkdir(parents=True, exist_ok=True)
    bench = Bench(options.folder.resolve(), Path(door), python, pip)

    results = []
    with bench.serving(), ThreadPoolExecutor(options.jobs) as pool:
        for stack, result in zip(stacks, pool.map(lambda one: bench.result(one, options.resume), stacks), strict=True):
            print(describe(stack, result), flush=True)
            results.append(result)
    faulty = [stack.name for stack, result in zip(stacks, results, strict=True) if result.faults(stack)]
    print(
        f"\n{len(results)} stacks on Python {bench.python_version()}:",
        f"{sum(not result.failures for result in results)} install with pip and with uv,",
        f"{sum(bool(result.warnings) for result in results)} have a warning,",
        f"{sum(bool(result.differences or result.unshared) for result in results)} differ from uv.",
        f"Faults: {', '.join(faulty) or 'none'}",
    )
    return 1 if faulty else 0


if __name__ == "__main__":
    sys.exit(main())
