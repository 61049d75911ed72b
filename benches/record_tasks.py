"""Records each task, approves its code, and runs it again with no network. Start it with `benches/record`."""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
import threading
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from forge import HOST, Forge
from made_packages import Packages

DOOR = os.environ["DOOR"]
TOOLS = Path(os.environ["DOOR_TEST_TOOLS"])
TASKS = Path(__file__).resolve().with_name("tasks")
ROOTS = {"debian": "debian-12", "python": "debian-12-python", "compilers": "debian-12-compilers"}
# What the stock images of Python and Rust have.
SETTINGS = ["ENV PIP_BREAK_SYSTEM_PACKAGES=1", "ENV PATH=/rust/bin:/node/bin:/go/bin:/usr/local/bin:/usr/sbin:/usr/bin"]
INSTALLER = 'mkdir -p ~/.local/bin && curl -fsSL "$SITE/release/uv.tar" | tar -x -C ~/.local/bin\n'
HUB = os.environ.get("HF_ENDPOINT", "https://huggingface.co")
SIZES = {"1 MB": 10**6, "4 GB": 4 * 10**9}


class Site(SimpleHTTPRequestHandler):
    """Stands for a vendor's: every file is behind a link that is signed anew each time."""

    def do_GET(self) -> None:
        if "signature=" in self.path:
            return super().do_GET()
        self.send_response(302)
        self.send_header("Location", f"{self.path.split('?')[0]}?signature={time.time_ns()}")
        self.send_header("Content-Length", "0")
        return self.end_headers()

    def log_message(self, *_: object) -> None:
        pass


def run(*command: str | Path, folder: Path, check: bool = True) -> subprocess.CompletedProcess[str]:
    done = subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
    if check and done.returncode:
        raise RuntimeError(f"{command} exited with {done.returncode}:\n{done.stdout[-1500:]}{done.stderr[-3000:]}")
    return done


def open_site(root: Path) -> str:
    (root / "release").mkdir(parents=True)
    (root / "install.sh").write_text(INSTALLER)
    (root / "data.csv").write_text("n\n1\n2\n3\n")
    with tarfile.open(root / "release/uv.tar", "w") as archive:
        for name in ["uv", "uvx"]:
            archive.add(TOOLS / "uv/bin" / name, name)
    with zipfile.ZipFile(root / "release/tool.zip", "w") as tool:
        tool.writestr("tool.yaml", "ready: true\n")
    # 127.0.0.1 is each sandbox's own.
    server = ThreadingHTTPServer(("127.0.0.2", 0), partial(Site, directory=str(root)))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"127.0.0.2:{server.server_port}"


def open_forge(root: Path) -> str:
    forge = Forge(root)
    project = '[project]\nname = "calc"\nversion = "1"\ndependencies = ["attrs"]\n'
    files = {"pyproject.toml": project, "calc/__init__.py": "", "test_calc.py": "def test_it(): import calc\n"}
    forge.git("calc", "tag", "v1", forge.commit("calc", "2024-01-01", files))
    forge.commit("calc", "2024-02-01", {"test_calc.py": "def test_it(): assert False\n"})
    return forge.url


def new_door(folder: Path, site: str) -> Path:
    folder.mkdir()
    run("env", f"HF_ENDPOINT={HUB}", DOOR, "init", folder=folder)
    with (folder / "door.toml").open("a") as configuration:
        configuration.write(f'\n[upstream.file]\ntrusted_hosts = ["{site}"]\n')
    return folder


def use_made_packages(folder: Path, packages: Packages) -> None:
    """In place of whatever `door init` adopted for npm and Go."""
    path = folder / "door.toml"
    tables = re.split(r"(?m)^(?=\[)", path.read_text())
    path.write_text("".join(it for it in tables if not re.match(r"\[upstream\.(npm|go)\.", it)) + packages.upstreams())


def rehearse(root: Path, site: str, forge: str, packages: Packages, task: Path) -> str:
    folder, (image,) = new_door(root / task.stem, site), re.findall(r"^# Image: (\w+)", task.read_text(), re.MULTILINE)
    rust = run("rustc", "--print=sysroot", folder=folder).stdout.strip()
    flags = [f"--image=door-task-{image}", f"--env=SITE=http://{site}", f"--volume={TASKS}:/tasks:ro"]
    flags += [f"--volume={TOOLS / name}:/{name}:ro" for name in ["node", "go"]]
    flags += [f"--volume={shutil.which('micromamba')}:/usr/local/bin/micromamba:ro"]
    use_made_packages(folder, packages)
    script = [*flags, f"--volume={rust}:/rust:ro", "--", "bash", f"/tasks/{task.name}"]
    with (folder / "door.toml").open("a") as configuration:
        configuration.write(f'\n[upstream.git."{HOST}"]\nurl = "{forge}"\n')
    try:
        # A recording cannot see which commit a script uses.
        for package in re.findall(r"^# Allow: (.+)", task.read_text(), re.MULTILINE):
            run(DOOR, "allow", package, folder=folder)
        report = json.loads(run(DOOR, "record", "--json", *script, folder=folder).stderr.splitlines()[-1])
        run(DOOR, "approve", "--all", "--unneeded", "--reason=a benchmark", folder=folder)
        run("unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "-", DOOR, "run", *script, folder=folder)
    except RuntimeError as error:
        print(error, file=sys.stderr)
        return f"| {task.stem} | | | FAILED |"
    finally:
        shutil.rmtree(folder)
    return f"| {task.stem} | {len(report['added'])} | {len(report['blocked'])} | passes |"


def measure_memory(root: Path, site: str) -> None:
    for name, size in SIZES.items():
        with (root / "site/large").open("wb") as file:
            file.truncate(size)
        folder, fetch = new_door(root / name, site), ["curl", "-fsSo", "/dev/null", f"http://{site}/large"]
        timed = run("/usr/bin/time", "--format=%e %M", DOOR, "record", "--", *fetch, folder=folder)
        seconds, kib = timed.stderr.split()[-2:]
        print(f"Recording a file of {name}: {seconds} s, {int(kib) >> 10} MiB")
        shutil.rmtree(folder)


def main() -> None:
    parser = argparse.ArgumentParser(prog="benches/record", description=__doc__)
    parser.add_argument("names", nargs="*", help="parts of the names of some tasks, or `memory` [default: all]")
    names = parser.parse_args().names
    tasks = [task for task in sorted(TASKS.glob("*.sh")) if not names or any(name in task.stem for name in names)]
    with tempfile.TemporaryDirectory(prefix="door-bench-") as folder:
        root = Path(folder)
        site, rows = open_site(root / "site"), []
        if not names or "memory" in names:
            measure_memory(root, site)
        try:
            for image, archive in ROOTS.items():
                changes = [f"--change={setting}" for setting in SETTINGS]
                run("docker", "import", *changes, TOOLS / f"{archive}.tar", f"door-task-{image}", folder=root)
            print("| Task | Rules | Approvals | Behind the door |\n|---|---|---|---|")
            with ThreadPoolExecutor(2) as pool, Packages() as packages:
                packages.add_samples()
                for row in pool.map(partial(rehearse, root, site, open_forge(root / "forge"), packages), tasks):
                    rows.append(row)
                    print(row, flush=True)
        finally:
            run("docker", "rmi", "--force", *(f"door-task-{image}" for image in ROOTS), folder=root, check=False)
    passed = sum("FAILED" not in row for row in rows)
    print(f"\n{passed} of {len(rows)} pass unchanged")
    sys.exit(passed < len(rows))


if __name__ == "__main__":
    main()
