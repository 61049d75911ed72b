"""Warm requests a second, beside nginx and beside other package proxies."""

import os
import random
import re
import urllib.request
from statistics import median
from urllib.parse import urljoin, urlsplit

import catalogue
from load import Load, Result, heading, in_pairs, ratio, row
from rig import Rig, Server, free_port, run

PAGE = "/pypi/simple/bench/"
WHEEL = "/pypi/packages/bench/bench-1.0-py3-none-any.whl"
RULE = '[pypi]\nbench = { version = "*", keep = "all" }\n'
SPREAD = 2000
AS_PIP = {"Accept": "text/html", "User-Agent": "pip/25.0"}


def table() -> None:
    heading("Work", "Ratio (spread)", "Rate: door, other", "p50 ms", "p99 ms", "CPU", "Shared once, MiB", "Stolen")


def compare(rig: Rig, name: str, ours: Load, theirs: Load, least: float, *, by_bytes: bool = False) -> None:
    if rig.only not in name:
        return
    for warming in (ours, theirs):
        warming.measure(rig, seconds=1)
    sides = in_pairs(rig, lambda: ours.measure(rig), lambda: theirs.measure(rig))

    def both(field: str, scale: float, form: str) -> str:
        return ", ".join(format(median(getattr(result, field) for result in side) / scale, form) for side in sides)

    def rates(side: list[Result]) -> list[float]:
        return [result.bytes_per_second if by_bytes else result.per_second for result in side]

    our_cpu, their_cpu = ([result.cpu_ms_per_gb for result in side] for side in sides)
    cpu_ratio = ratio(our_cpu, their_cpu, most=1.5) if by_bytes else ""
    row(
        name,
        ratio(rates(sides[0]), rates(sides[1]), least=least),
        both("bytes_per_second", 1e6, ".0f") + " MB/s" if by_bytes else both("per_second", 1, ".0f") + " a second",
        both("p50_ms", 1, ".1f"),
        both("p99_ms", 1, ".1f"),
        both("cpu_ms_per_gb", 1, ".0f") + f" ms/GB; {cpu_ratio}"
        if by_bytes
        else both("cpu_us_per_request", 1, ".0f") + " µs",
        f"{ours.server.mebibytes('Pss'):.0f}, {theirs.server.mebibytes('Pss'):.0f}",
        both("stolen_percent", 1, ".0f") + "%",
    )


def against_nginx(rig: Rig) -> None:
    catalogue.write(rig.root / "large.bin", random.Random(0).randbytes(1 << 20) * 200)
    names = [f"spread{number}" for number in range(SPREAD)]
    for name in names:
        catalogue.add_project(rig.root, name, [catalogue.wheel(name, "1.0", 60_000)])
    rules = "".join(f'{name} = {{ version = "*", dependencies = false }}\n' for name in names)
    large = f"{rig.upstream.url}/large.bin"
    door = rig.serve(rig.project("door", f'files = ["{large}"]\nresolve = "each"\n{RULE}{rules}'))
    secure = rig.serve(rig.project("door-tls", RULE, tls=True))
    nginx, secure_nginx = rig.cache("nginx"), rig.cache("nginx-tls", tls=True)
    run(["curl", "-fsS", "-o", "/dev/null", f"{nginx.url}/large.bin"])
    token = door.door("sandbox", "create", "bench", "--max-requests", "1000000000")["token"]

    table()
    for name, path, connections, least in [
        ("2 KB page", PAGE, 512, 1),
        ("2 KB page", PAGE, 64, 0.75),
        ("60 KB wheel", WHEEL, 64, 0.7),
    ]:
        ours, theirs = (Load(server, [path], connections) for server in (door, nginx))
        compare(rig, f"{name}, {connections} connections", ours, theirs, least)
    ours = Load(door, [large.replace("http://", "/files/")], 4)
    compare(rig, "200 MB file, 4 connections", ours, Load(nginx, ["/large.bin"], 4), 0.9, by_bytes=True)
    for name, path in [("2 KB page", PAGE), ("60 KB wheel", WHEEL)]:
        ours, theirs = (Load(server, [path], 64, tls=True) for server in (secure, secure_nginx))
        compare(rig, f"HTTPS, {name}, 64", ours, theirs, 0.7)
    spread = Load(door, [f"/pypi/packages/{name}/{name}-1.0-py3-none-any.whl" for name in names], 64, token)
    # The same script on both sides, so that wrk does the same work.
    compare(rig, "A pass and 2,000 wheels, against anonymous and one", spread, Load(door, [WHEEL] * SPREAD, 64), 0.85)
    # What the spread costs any server: 120 MB of files no longer fit the processor's cache.
    Load(nginx, spread.paths, 64).measure(rig)
    compare(
        rig, "nginx: 2,000 wheels, against one", Load(nginx, spread.paths, 64), Load(nginx, [WHEEL] * SPREAD, 64), 0
    )
    for server in (door, secure):
        server.stop_and_audit()


def with_more_loops(rig: Rig) -> None:
    """HTTPS with an event loop for each core, against one. The clients share those cores."""
    many = rig.serve(rig.project("door-loops", RULE, tls=True))
    one = rig.serve(rig.project("door-one-loop", RULE, "event_loops = 1", tls=True))
    loops = many.door("status")["gate"]["event_loops"]
    table()
    for name, path in [("2 KB page", PAGE), ("60 KB wheel", WHEEL)]:
        # With one thread, wrk would be the limit.
        ours, theirs = (Load(server, [path], 64, tls=True, threads=loops) for server in (many, one))
        compare(rig, f"HTTPS, {name}, 64: {loops} loops against one", ours, theirs, 0)
    for server in (many, one):
        server.stop_and_audit()


def first_link(server: Server, page: str) -> str:
    with urllib.request.urlopen(urllib.request.Request(server.url + page, headers=AS_PIP)) as response:
        links = re.findall(r'href="([^"#]+\.whl)', response.read().decode())
    url = urljoin(server.url + page, links[0])
    urllib.request.urlopen(url).read()
    return urlsplit(url).path


def against_peers(rig: Rig) -> None:
    index, image = f"{rig.upstream.url}/pypi/simple/", "/v2/library/bench"
    layer = catalogue.add_image(rig.root)
    # devpi believes in no project that the root page lacks.
    catalogue.write(rig.root / "pypi/simple/index.html", '<a href="bench/">bench</a>')
    door = rig.serve(rig.project("door-peers", f'{RULE}[oci]\nbench = "1"\n'))

    def start_proxpi(name: str, options: str) -> Server:
        port = free_port()
        gunicorn = f"gunicorn --bind 127.0.0.1:{port} {options} proxpi.server:app"
        return rig.start(name, port, gunicorn.split(), PROXPI_INDEX_URL=index, PROXPI_INDEX_TTL="86400")

    # Its own image runs one worker with two threads.
    proxpi = start_proxpi("proxpi", "--threads 2")
    tuned = start_proxpi("proxpi-tuned", f"--workers {os.cpu_count()} --threads 4")

    port, data, client = free_port(), rig.folder / "devpi-data", rig.folder / "devpi-client"
    run(["devpi-init", "--serverdir", data, "--no-root-pypi"])
    devpi = rig.start("devpi", port, ["devpi-server", "--serverdir", data, "--host=127.0.0.1", f"--port={port}"])
    mirror = f"index -c mirror type=mirror mirror_url={index}"
    for command in (f"use {devpi.url}", "login root --password=", mirror):
        run(["devpi", "--clientdir", client, *command.split()])

    port = free_port()
    settings = f"version: 0.1\nlog: {{level: error}}\nhttp: {{addr: '127.0.0.1:{port}'}}\n"
    storage = "storage: {filesystem: {rootdirectory: data}, cache: {blobdescriptor: inmemory}}\n"
    catalogue.write(
        rig.folder / "registry/config.yml", f"{settings}{storage}proxy: {{remoteurl: '{rig.upstream.url}'}}"
    )
    registry = rig.start("registry", port, ["docker-registry", "serve", "config.yml"])
    manifest = urllib.request.Request(f"{door.url}{image}/manifests/1", headers={"Accept": catalogue.MANIFEST_TYPE})
    by_digest = f"{image}/manifests/{urllib.request.urlopen(manifest).headers['Docker-Content-Digest']}"

    table()
    for name, peer, page, least in [
        ("proxpi as it ships", proxpi, "/index/bench/", 20),
        # Shown without a target: twenty times this one is about nginx's own rate, or more.
        ("proxpi with a worker for each core", tuned, "/index/bench/", 0),
        ("devpi", devpi, "/root/mirror/+simple/bench/", 20),
    ]:
        wheel = first_link(peer, page)
        compare(rig, f"Page, against {name}", Load(door, [PAGE], 64), Load(peer, [page], 64, installer=True), least)
        compare(rig, f"Wheel, against {name}", Load(door, [WHEEL], 64), Load(peer, [wheel], 64, installer=True), least)
    for name, path in [("Manifest", by_digest), ("60 KB layer", f"{image}/blobs/{layer}")]:
        ours, theirs = (Load(server, [path], 64, installer=True) for server in (door, registry))
        compare(rig, f"{name}, against docker-registry", ours, theirs, 20)
    door.stop_and_audit()
    for server in (proxpi, tuned, devpi, registry):
        server.stop()
