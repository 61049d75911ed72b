"""What real clients and a cold fill take."""

import asyncio
import os
import random
import shutil
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from statistics import median

import catalogue
import mirror
from load import heading, in_pairs, ratio, row
from rig import DOOR, Rig, free_port, run

ROUND_TRIP = 0.020


def timed(work: Callable[[], object]) -> float:
    os.sync()
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def compare(rig: Rig, name: str, most: float, ours: Callable[[], float], theirs: Callable[[], float]) -> None:
    for warming in (ours, theirs):
        warming()
    first, second = in_pairs(rig, ours, theirs)
    row(name, ratio(first, second, most=most), f"{median(first):.2f}, {median(second):.2f}")


def stack_rules(rig: Rig) -> str:
    rules = "".join(f'{name} = "=={version}"\n' for name, version in mirror.stack(rig.root).items())
    return f'scripts = "allow"\npython = "=={sys.version_info[0]}.{sys.version_info[1]}.*"\n[pypi]\n{rules}'


def uv_install(rig: Rig, url: str) -> float:
    pins = [f"{name}=={version}" for name, version in mirror.stack(rig.root).items()]
    with tempfile.TemporaryDirectory(dir=rig.folder) as scratch:
        uv = f"uv pip install --no-config --python {sys.executable} --cache-dir cache --target site --index-url"
        return timed(lambda: run([*uv.split(), f"{url}/pypi/simple/", *pins], Path(scratch)))


def service_rules(rig: Rig) -> str:
    return f'scripts = "allow"\nlockfiles = ["{mirror.service(rig.root).folder}/Cargo.lock"]\n'


def cargo_fetch(rig: Rig, url: str, http2: bool = True) -> float:
    project = mirror.service(rig.root).folder
    with tempfile.TemporaryDirectory(dir=rig.folder) as home:
        catalogue.write(
            Path(home, "config.toml"),
            f"""source.crates-io.replace-with = "door"
            source.door.registry = "sparse+{url}/cargo/index/"
            http = {{ cainfo = "{rig.certificate[0]}", multiplexing = {str(http2).lower()} }}""",
        )
        return timed(lambda: run(["cargo", "fetch", "--locked"], project, CARGO_HOME=home))


def through_real_clients(rig: Rig) -> None:
    packages, (_, crates, requests) = len(mirror.stack(rig.root)), mirror.service(rig.root)
    for_uv = rig.serve(rig.project("door-uv", stack_rules(rig)))
    plain = rig.serve(rig.project("door-cargo", service_rules(rig)))
    secure = rig.serve(rig.project("door-cargo-tls", service_rules(rig), tls=True))
    nginx, secure_nginx = rig.cache("nginx-installs"), rig.cache("nginx-installs-tls", tls=True)

    heading("Work, with empty client caches", "Time against nginx (spread)", "Seconds: door, nginx")
    for name, client, door, peer in [
        (f"`uv pip install` of {packages} packages", uv_install, for_uv, nginx),
        (f"`cargo fetch` of {crates} crates", cargo_fetch, plain, nginx),
    ]:
        compare(rig, name, 1.1, *(partial(client, rig, server.url) for server in (door, peer)))
        # No plain cache has such pages. This shows what the record costs, without what they save.
        copy = rig.cache(f"nginx-of-{door.folder.name}", of=door)
        sides = (partial(client, rig, server.url) for server in (door, copy))
        compare(rig, "The same, where nginx is given the door's own short pages", 0, *sides)
    sides = (partial(cargo_fetch, rig, server.url.replace("http", "https")) for server in (secure, secure_nginx))
    compare(rig, "`cargo fetch` over HTTPS, where both speak HTTP/2", 1.1, *sides)
    # uv asks for at least a page and a file of each package.
    for door, rows, each_run in [(for_uv, 2, 2 * packages), (plain, 2, requests), (secure, 1, requests)]:
        door.answered = rows * (1 + rig.pairs) * each_run
        door.stop_and_audit()


def cold_fill(rig: Rig) -> None:
    catalogue.write(rig.root / "gigabyte.bin", random.Random(1).randbytes(1_000_000) * 1000)
    url = f"{rig.upstream.url}/gigabyte.bin"
    project = rig.project("door-fill", f'files = ["{url}"]')

    def fetch() -> float:
        shutil.rmtree(project / ".door/store")
        return timed(lambda: run([DOOR, "fetch"], project))

    def pipe() -> float:
        (project / "copy").unlink(missing_ok=True)
        return timed(lambda: run(["bash", "-c", f"set -o pipefail; curl -fsS {url} | tee copy | sha256sum"], project))

    heading("Work", "Time against curl, tee and sha256sum (spread)", "Seconds: door, the pipe")
    compare(rig, "A cold fill of 1 GB", 1.5, fetch, pipe)


async def carry(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    """Passes bytes on after half a round trip, without limiting their rate."""
    queue: asyncio.Queue[tuple[float, bytes]] = asyncio.Queue()

    async def deliver() -> None:
        while (piece := await queue.get())[1]:
            await asyncio.sleep(piece[0] - time.monotonic())
            writer.write(piece[1])
        writer.close()

    delivering = asyncio.create_task(deliver())
    with suppress(ConnectionError):
        while data := await reader.read(1 << 20):
            queue.put_nowait((time.monotonic() + ROUND_TRIP / 2, data))
    queue.put_nowait((0, b""))
    await delivering


def delayed(target: int) -> int:
    """A port that leads to `target` over a slow link."""

    async def relay(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", target)
        await asyncio.gather(carry(reader, far_writer), carry(far_reader, writer))

    loop, port = asyncio.new_event_loop(), free_port()
    loop.run_until_complete(asyncio.start_server(relay, "127.0.0.1", port))
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return port


def with_delay(rig: Rig) -> None:
    _, crates, requests = mirror.service(rig.root)
    door = rig.serve(rig.project("door-delay", service_rules(rig), tls=True))
    url = f"https://127.0.0.1:{delayed(door.port)}"
    heading("Work, with a round trip of 20 ms", "Time of HTTP/2 against HTTP/1.1 (spread)", "Seconds")
    sides = (partial(cargo_fetch, rig, url, http2) for http2 in (True, False))
    compare(rig, f"`cargo fetch` of {crates} crates over HTTPS", 0, *sides)
    door.answered = (1 + rig.pairs) * 2 * requests
    door.stop_and_audit()
