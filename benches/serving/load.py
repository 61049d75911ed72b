"""Load from wrk, and the tables that compare two servers."""

import http.client
import json
import os
import ssl
import statistics
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from catalogue import MANIFEST_TYPE
from rig import Rig, Server, run

T = TypeVar("T")

CHECKED_PATHS = 50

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
    stolen_percent: float


def stolen_seconds() -> float:
    """How long the average core of a virtual machine has waited for its host."""
    ticks = int(Path("/proc/stat").read_text().split()[8])
    return ticks / os.sysconf("SC_CLK_TCK") / (os.cpu_count() or 1)


@dataclass
class Load:
    server: Server
    paths: Sequence[str]
    connections: int
    token: str = ""
    tls: bool = False
    # Peers answer a browser differently, or not at all.
    installer: bool = False
    threads: int = 1

    def measure(self, rig: Rig, seconds: int | None = None) -> Result:
        """Fails if any answer was an error, or if they were shorter than their bodies, as redirects would be."""
        (rig.folder / "paths").write_text("\n".join(self.paths))
        (rig.folder / "load.lua").write_text(REPORT + (IN_TURN if len(self.paths) > 1 else ""))
        url = self.server.url.replace("http", "https" if self.tls else "http") + self.paths[0]
        header = [word for name, value in self.headers().items() for word in ("-H", f"{name}: {value}")]
        smallest = min(self.body_size(rig, path) for path in self.paths[:CHECKED_PATHS])
        wrk = f"wrk -t{self.threads} -c{self.connections} -d{seconds or rig.seconds}s --timeout 30s -s load.lua"
        # So that neither side pays for the other's unwritten log.
        os.sync()
        cpu, stolen = self.server.cpu_seconds(), stolen_seconds()
        output = run([*wrk.split(), *header, url], rig.folder)
        cpu, stolen = self.server.cpu_seconds() - cpu, stolen_seconds() - stolen
        requests, size, microseconds, errors, p50, p99 = json.loads(output.splitlines()[-1])
        if errors or not requests or size < requests * smallest:
            raise RuntimeError(f"{url} gave errors:\n{output}")
        self.server.answered += requests
        time = microseconds / 1e6
        costs = cpu / requests * 1e6, cpu / size * 1e12, stolen / time * 100
        return Result(requests / time, size / time, p50 / 1e3, p99 / 1e3, *costs)

    def headers(self) -> dict[str, str]:
        installer = {"User-Agent": "pip/25.0", "Accept": f"text/html, {MANIFEST_TYPE}"} if self.installer else {}
        return installer | ({"Authorization": f"Bearer {self.token}"} if self.token else {})

    def body_size(self, rig: Rig, path: str) -> int:
        client = http.client.HTTPConnection("127.0.0.1", self.server.port)
        if self.tls:
            context = ssl.create_default_context(cafile=rig.certificate[0])
            client = http.client.HTTPSConnection("127.0.0.1", self.server.port, context=context)
        with closing(client):
            client.request("GET", path, headers=self.headers())
            response = client.getresponse()
            if response.status != 200:
                raise RuntimeError(f"{self.server.url}{path} gave {response.status}")
            return len(response.read())


def in_pairs(rig: Rig, ours: Callable[[], T], theirs: Callable[[], T]) -> tuple[list[T], list[T]]:
    """Each side goes first in every other pair."""
    results: tuple[list[T], list[T]] = ([], [])
    for pair in range(rig.pairs):
        for side in (0, 1) if pair % 2 else (1, 0):
            results[side].append((ours, theirs)[side]())
    return results


def ratio(ours: Sequence[float], theirs: Sequence[float], *, least: float = 0, most: float = 0) -> str:
    """The median of the pairs, with the lowest and the highest, and whether it keeps to its bound."""
    ratios = [a / b for a, b in zip(ours, theirs, strict=True)]
    middle = statistics.median(ratios)
    return f"{middle:.2f} ({min(ratios):.2f} to {max(ratios):.2f}){verdict(middle, least=least, most=most)}"


def verdict(value: float, *, least: float = 0, most: float = 0) -> str:
    if least:
        return f"; at least {least:g}: {'met' if value >= least else 'MISSED'}"
    return f"; at most {most:g}: {'met' if value <= most else 'MISSED'}" if most else ""


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def heading(*cells: str) -> None:
    row(*cells)
    print("|---" * len(cells) + "|")
