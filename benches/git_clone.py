#!/usr/bin/env python3
"""Locks a made-up repository of 50,000 commits, and clones it from its server and through the door.

Run it as `DOOR=target/release/door PYTHONPATH=tests/real benches/git_clone.py`.
"""

import os
import random
import shutil
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from forge import HOST, Forge

DOOR = Path(os.environ["DOOR"]).resolve()
COMMITS, FILES, LINES, ROUNDS = 50_000, 2_000, 60, 3


def history() -> str:
    """For `git fast-import`. Each commit changes a line of one file."""
    chance = random.Random(1)
    files = [[f"{chance.getrandbits(128):032x}\n" for _ in range(LINES)] for _ in range(FILES)]
    commits = []
    for number in range(COMMITS):
        which = chance.randrange(FILES)
        files[which][chance.randrange(LINES)] = f"change {number}\n"
        text = "".join(files[which])
        commits.append(
            f"commit refs/heads/main\ncommitter A <a@example.com> {1_500_000_000 + number * 600} +0000\ndata 0\n"
            f"M 644 inline part{which % 50}/file{which}.txt\ndata {len(text)}\n{text}\n"
        )
    return "".join(commits)


def seconds(*command: str | Path, folder: Path) -> float:
    start = time.monotonic()
    subprocess.run(command, cwd=folder, capture_output=True, check=True)
    return time.monotonic() - start


def one_round(forge: Forge, folder: Path) -> tuple[float, float, float]:
    folder.mkdir()
    (folder / "door.toml").write_text(f'upstream.git."{HOST}".url = "{forge.url}"\n')
    plain = seconds("git", "clone", f"{forge.url}o/large.git", "plain", folder=folder)
    lock = seconds(DOOR, "allow", f"git:{HOST}/o/large", folder=folder)
    through = seconds(DOOR, "run", "--", "git", "clone", f"https://{HOST}/o/large", "through", folder=folder)
    shutil.rmtree(folder)
    return plain, lock, through


def main() -> None:
    with tempfile.TemporaryDirectory() as root, Forge(Path(root, "forge")) as forge:
        forge.git("large", "fast-import", stdin=history())
        forge.git("large", "repack", "-adf")
        rounds = [one_round(forge, Path(root, "round")) for _ in range(ROUNDS)]
    for name, times in zip(
        ["a plain clone", "door allow", "door run -- git clone"], zip(*rounds, strict=True), strict=True
    ):
        ratio = statistics.median(own / plain for own, (plain, _, _) in zip(times, rounds, strict=True))
        print(f"{name}: {statistics.median(times):.2f} s, {ratio:.2f} of a plain clone")


if __name__ == "__main__":
    main()
