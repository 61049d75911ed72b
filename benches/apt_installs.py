"""Compares installs through the door with what apt picks from the whole mirror. Start it with `benches/apt`."""

import argparse
import os
import re
import subprocess
import sys
import tarfile
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

DOOR = os.environ["DOOR"]
TOOLS = Path(os.environ["DOOR_TEST_TOOLS"])
BASES = ["debian-12", "debian-12-compilers"]
PACKAGES = [
    *["jq", "curl", "wget", "git", "tmux", "vim-tiny", "openssh-client", "sqlite3", "gcc", "cmake", "python3-venv"],
    *["libssl-dev", "libpq-dev", "libxml2-dev", "libpng-dev", "libz-dev", "libjpeg-dev", "bsd-mailx"],
    *["postgresql", "default-jre-headless"],
]
VERSIONS = "dpkg-query --show --showformat='has ${db:Status-Status} ${Package}=${Version}\\n'"


def run(*command: str | Path, folder: Path) -> str:
    done = subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(f"{command} exited with {done.returncode}:\n{(done.stdout + done.stderr)[-3000:]}")
    return done.stdout + done.stderr


def image(base: str) -> str:
    return f"door-bench-{base}"


def direct(base: str, package: str, folder: Path) -> tuple[set[str], set[str]]:
    """What this machine's apt would install and remove, given the base's status and the whole mirror."""
    options = [f"Dir::State::status={folder / base}", "Dir::State::extended_states=/dev/null", "Dir::Cache::pkgcache="]
    plan = run("apt-get", *(f"-o{option}" for option in options), "--simulate", "install", package, folder=folder)
    installs = re.findall(r"^Inst (\S+) (?:\[\S+\] )?\((\S+)", plan, re.MULTILINE)
    return {f"{name}={version}" for name, version in installs}, set(re.findall(r"^Remv (\S+)", plan, re.MULTILINE))


def through_the_door(base: str, package: str, folder: Path) -> tuple[set[str], set[str]]:
    script = f"{VERSIONS} && apt-get update && apt-get install -y {package} && echo AFTER && {VERSIONS}"
    flags = [f"--list={package}", f"--image={image(base)}", "--env=DEBIAN_FRONTEND=noninteractive"]
    output = run(DOOR, "run", *flags, "--", "sh", "-c", script, folder=folder)
    before, after = (set(re.findall(r"^has installed (\S+)", it, re.MULTILINE)) for it in output.split("\nAFTER"))
    return after - before, {it.split("=")[0] for it in before} - {it.split("=")[0] for it in after}


def compare(base: str, package: str, folder: Path) -> str:
    expected, expected_removals = direct(base, package, folder)
    try:
        installed, removed = through_the_door(base, package, folder)
    except RuntimeError as error:
        print(error, file=sys.stderr)
        return "FAILED"
    differences = [f"+{it}" for it in sorted(installed - expected)] + [f"-{it}" for it in sorted(expected - installed)]
    differences += [f"REMOVED {it}{' as apt would' * (it in expected_removals)}" for it in sorted(removed)]
    return f"{len(installed)} installed, {' '.join(differences) or 'same'}"


def time_locking(folder: Path) -> None:
    """After the lists above, so the indexes are cached. The deb is not."""
    base = f"--base=allowlists/bases/{image(BASES[0])}.base"
    command = [DOOR, "allow", "apt:tree", "--list=timed", base]
    seconds, kib = run("/usr/bin/time", "--format=%e %M", *command, folder=folder).split()[-2:]
    print(f"\nLocking one package: {seconds} s, {int(kib) >> 10} MiB")


def main() -> None:
    parser = argparse.ArgumentParser(prog="benches/apt", description=__doc__)
    parser.add_argument("packages", nargs="*", default=PACKAGES)
    packages = parser.parse_args().packages
    with tempfile.TemporaryDirectory(prefix="door-bench-") as name:
        folder = Path(name)
        run("apt-get", "update", folder=folder)
        for base in BASES:
            run("docker", "import", TOOLS / f"{base}.tar", image(base), folder=folder)
            with tarfile.open(TOOLS / f"{base}.tar") as root:
                status = root.extractfile("./var/lib/dpkg/status")
                (folder / base).write_bytes(status.read() if status else b"")
        try:
            for package in packages:
                bases = [f"--base={image(base)}" for base in BASES]
                run(DOOR, "allow", f"apt:{package}", f"--list={package}", *bases, folder=folder)
            time_locking(folder)
            approvals = run(DOOR, "approve", "--all", "--all-lists", "--reason=a benchmark", folder=folder)
            print(f"{approvals.count('Approved ')} debs needed approval\n")
            print(f"| Package | {' | '.join(BASES)} |\n|---|---|---|")
            with ThreadPoolExecutor(2) as pool:
                for package in packages:
                    cells = pool.map(compare, BASES, [package] * len(BASES), [folder] * len(BASES))
                    print(f"| {package} | {' | '.join(cells)} |", flush=True)
        finally:
            run("docker", "rmi", "--force", *map(image, BASES), folder=folder)


if __name__ == "__main__":
    main()
