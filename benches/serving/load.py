"""Load from wrk, and the tables that compare two servers."""

import json
import os
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from catalogue import MANIFEST_TYPE
from rig import Rig, Server, run

T = TypeVar("T")

REPORT = """
done = function(summary, latency)
  local e = summary.errors
  io.write(string.format('\\n[%d,%d,%d,%d,%d,%d]\\n', summary.requests, summary.bytes, summary.duration,
    e.connect + e.read + e.write + e.status + e.timeout, latency:percentile(50), latency:percentile(99)))
end
"""
IN_TURN = """
local all, at = {}, 0
init = function() for path in io.lines("paths") do all[#all + 1] = wrk.format(nil, path) end end
request = function() at = at % #all + 1; return all[at] end
"""


@dataclass
class Result:
    per_second: float
    bytes_per_second: float
    p50_ms: float
    p99_ms: float
    cpu_us_per_request: float
    cpu_ms_per_gb: float


@dataclass
class Load:
    server: Server
    paths: Sequence[str]
    connections: int
    token: str = ""
    tls: bool = False
    # Peers answer a browser differently, or not at all.
    installer: bool = False

    def measure(self, rig: Rig, seconds: int | None = None) -> Result:
        """Fails if any answer was an error or, at a door, is missing from the log."""
        (rig.folder / "paths").write_text("\n".join(self.paths))
        (rig.folder / "load.lua").write_text(REPORT + (IN_TURN if len(self.paths) > 1 else ""))
        url = self.server.url.replace("http", "https" if self.tls else "http") + self.paths[0]
        header = ["-H", f"Authorization: Bearer {self.token}"] if self.token else []
        header += ["-H", "User-Agent: pip/25.0", "-H", f"Accept: text/html, {MANIFEST_TYPE}"] if self.installer else []
        wrk = f"wrk -t1 -c{self.connections} -d{seconds or rig.seconds}s --timeout 30s -s load.lua"
        # So that neither side pays for the other's unwritten log.
        os.sync()
        records, cpu = self.records(), self.server.cpu_seconds()
        output = run([*wrk.split(), *header, url], rig.folder)
        cpu = self.server.cpu_seconds() - cpu
        requests, size, microseconds, errors, p50, p99 = json.loads(output.splitlines()[-1])
        if errors or not requests:
            raise RuntimeError(f"{url} gave errors:\n{output}")
        if records is not None and (self.records() or 0) - records < requests:
            raise RuntimeError(f"the log lacks some of the {requests} answers")
        time = microseconds / 1e6
        return Result(requests / time, size / time, p50 / 1e3, p99 / 1e3, cpu / requests * 1e6, cpu / size * 1e12)

    def records(self) -> int | None:
        is_door = (self.server.folder / "door.toml").exists()
        return int(self.server.door("status")["log"]["records"]) if is_door else None


def in_pairs(rig: Rig, ours: Callable[[], T], theirs: Callable[[], T]) -> tuple[list[T], list[T]]:
    """Each side goes first in every other pair."""
    results: tuple[list[T], list[T]] = ([], [])
    for pair in range(rig.pairs):
        for side in (0, 1) if pair % 2 else (1, 0):
            results[side].append((ours, theirs)[side]())
    return results


def ratio(ours: Sequence[float], theirs: Sequence[float]) -> str:
    """The median of the pairs, with the lowest and the highest."""
    ratios = [a / b for a, b in zip(ours, theirs, strict=True)]
    return f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def heading(*cells: str) -> None:
    row(*cells)
    print("|---" * len(cells) + "|")
