"""Starts the servers of a benchmark on loopback, and ends them."""

import json
import os
import socket
import subprocess
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import catalogue

DOOR = os.environ["DOOR"]
PATIENCE = 120
REPOSITORY = Path(__file__).parents[2]


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def wait_until(what: str, condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + PATIENCE
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting until {what}")
        time.sleep(0.005)


def run(command: Sequence[str | Path], folder: Path | None = None, **variables: str) -> str:
    done = subprocess.run(command, cwd=folder, env=os.environ | variables, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{command[0]} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


@dataclass
class Server:
    process: subprocess.Popen[bytes]
    port: int
    folder: Path
    answered: int = 0
    """The allowed requests that its clients have counted."""

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    def is_listening(self) -> bool:
        if self.process.poll() is not None:
            raise RuntimeError(f"a server has ended:\n{(self.folder / 'output').read_text()}")
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def pids(self) -> list[int]:
        pids = [self.process.pid]
        for pid in pids:
            for children in Path(f"/proc/{pid}/task").glob("*/children"):
                pids.extend(map(int, children.read_text().split()))
        return pids

    def cpu_seconds(self) -> float:
        fields = [Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split() for pid in self.pids()]
        return sum(int(stat[11]) + int(stat[12]) for stat in fields) / os.sysconf("SC_CLK_TCK")

    def mebibytes(self, field: str = "VmRSS") -> float:
        """Of all its processes together. `VmHWM` is each one's peak; only `Pss` counts shared pages once."""
        source = "smaps_rollup" if field == "Pss" else "status"
        statuses = [Path(f"/proc/{pid}/{source}").read_text() for pid in self.pids()]
        return sum(int(status.split(f"\n{field}:")[1].split()[0]) for status in statuses) / 1024

    def door(self, *arguments: str) -> Any:
        return json.loads(run([DOOR, "--json", *arguments], self.folder))

    def stop(self) -> None:
        self.process.terminate()
        self.process.wait(PATIENCE)

    def stop_and_audit(self, *, refusals: bool = False) -> None:
        """Fails unless the log verifies, holds every answer, and holds no error."""
        self.stop()
        self.door("audit", "verify", "--strict")
        decisions = Counter[str]()
        for segment in self.folder.glob(".door/audit/*.jsonl"):
            text = segment.read_bytes()
            decisions.update({word: text.count(f'"decision":"{word}"'.encode()) for word in ("allow", "deny", "error")})
        if decisions["allow"] < self.answered or decisions["error"] or (decisions["deny"] and not refusals):
            raise RuntimeError(f"after {self.answered} answers the log holds {decisions}")


@dataclass
class Rig:
    folder: Path
    running: ExitStack
    pairs: int
    seconds: int
    only: str
    size: int | None

    def sizes(self, default: int) -> list[int]:
        """A tenth of the size, and the size, so that growth shows."""
        size = self.size or default
        return sorted({max(size // 10, 1), size})

    def start(self, name: str, port: int, command: Sequence[str | Path], **variables: str) -> Server:
        folder = self.folder / name
        folder.mkdir(exist_ok=True)
        with (folder / "output").open("ab") as output:
            process = subprocess.Popen(command, cwd=folder, env=os.environ | variables, stdout=output, stderr=output)
        server = Server(process, port, folder)
        self.running.callback(server.stop)
        wait_until(f"{name} listens", server.is_listening)
        return server

    @property
    def root(self) -> Path:
        return self.folder / "root"

    @cached_property
    def upstream(self) -> Server:
        catalogue.add_project(self.root, "bench", [catalogue.wheel("bench", f"1.{n}", 60_000) for n in range(5)])
        manifests = f"location ~ /manifests/ {{ default_type {catalogue.MANIFEST_TYPE}; }}"
        return self.nginx("upstream", "access_log off;", f"root {self.root}; index index.html index.json; {manifests}")

    def cache(self, name: str, tls: bool = False, of: Server | None = None) -> Server:
        """nginx as a plain cache, by default of the upstream."""
        http = "access_log access.log; proxy_cache_path cache keys_zone=all:20m inactive=1d;"
        keep = "proxy_cache all; proxy_cache_valid 200 1d; proxy_ignore_headers Cache-Control;"
        proxy = f"location / {{ proxy_pass {(of or self.upstream).url}; {keep} }}"
        keys = "ssl_protocols TLSv1.3; ssl_certificate {}; ssl_certificate_key {};".format(*self.certificate[1:])
        return self.nginx(name, http, proxy + (keys if tls else ""), "ssl http2" if tls else "")

    def nginx(self, name: str, http: str, server: str, listen: str = "", port: int = 0) -> Server:
        port, folder = port or free_port(), self.folder / name
        config = "/cargo/index/config.json"
        catalogue.write(
            folder / "nginx.conf",
            f"""user root; daemon off; pid nginx.pid; error_log stderr; worker_processes auto;
            worker_rlimit_nofile 16384; events {{ worker_connections 8192; }}
            http {{
                sendfile on; tcp_nopush on; keepalive_requests 10000000; proxy_temp_path temporary;
                types {{ text/html html; {catalogue.JSON_PAGE} json; }} default_type application/octet-stream;
                {http}
                server {{
                    listen 127.0.0.1:{port} {listen}; {server}
                    location = {config} {{ return 200 '{{"dl": "$scheme://$http_host/cargo/crates"}}'; }}
                }}
            }}""",
        )
        return self.start(name, port, ["nginx", "-p", folder, "-c", "nginx.conf"])

    @cached_property
    def certificate(self) -> tuple[Path, Path, Path]:
        """An authority, and a certificate and key for 127.0.0.1."""
        ca, ca_key, cert, key = (self.folder / f"{name}.pem" for name in ("ca", "ca-key", "cert", "key"))
        new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
        leaf = "-subj /CN=door -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
        run([*new.split(), "-subj", "/CN=bench", "-out", ca, "-keyout", ca_key])
        run([*new.split(), *leaf.split(), "-CA", ca, "-CAkey", ca_key, "-out", cert, "-keyout", key])
        return ca, cert, key

    def project(self, name: str, allowlist: str, settings: str = "", tls: bool = False) -> Path:
        """A folder with a locked list, whose upstreams are the local one."""
        folder, url = self.folder / name, self.upstream.url
        keys = 'tls = {{ cert = "{}", key = "{}" }}'.format(*self.certificate[1:]) if tls else ""
        upstreams = f"""[upstream]
            pypi.default.url = "{url}/pypi/simple/"
            cargo.default.url = "{url}/cargo/index/"
            oci."docker.io".url = "{url}"
        """
        catalogue.write(folder / "door.toml", "\n".join([settings, keys, upstreams]))
        catalogue.write(folder / "allowlists/default.toml", allowlist)
        run([DOOR, "lock"], folder)
        return folder

    def serve(self, project: Path) -> Server:
        port = free_port()
        door = self.start(project.name, port, [DOOR, "serve", "--listen", f"127.0.0.1:{port}"])
        wait_until("the door is ready", lambda: bool(door.door("status")["ready"]))
        if len(door.door("status")["gate"]["confinement"]) < 5:
            raise RuntimeError("the gate is not confined here, so the figures would flatter it")
        return door
