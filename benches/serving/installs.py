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
from load import heading, in_pairs, ratio, row
from rig import DOOR, Rig, free_port, run

CRATES = 150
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


def stack_rules(rig: Rig) -> tuple[str, int]:
    projects = catalogue.add_stack(rig.root)
    rules = "".join(f'{name} = "*"\n' for name in catalogue.STACK)
    return f'scripts = "allow"\npython = "=={sys.version_info[0]}.{sys.version_info[1]}.*"\n[pypi]\n{rules}', len(
        projects
    )


def uv_install(rig: Rig, url: str) -> float:
    with tempfile.TemporaryDirectory(dir=rig.folder) as scratch:
        uv = f"uv pip install --no-config --python {sys.executable} --cache-dir cache --target site --index-url"
        return timed(lambda: run([*uv.split(), f"{url}/pypi/simple/", *catalogue.STACK], Path(scratch)))


def crate_rules(versions: dict[str, str]) -> str:
    return "".join(f'{name} = "={version.split("+")[0]}"\n' for name, version in versions.items())


def cargo_fetch(rig: Rig, url: str, versions: dict[str, str], http2: bool = True) -> float:
    with tempfile.TemporaryDirectory(dir=rig.folder) as scratch:
        folder = Path(scratch)
        package = '[package]\nname = "bench"\nversion = "0.1.0"\nedition = "2021"\n[lib]\npath = "lib.rs"\n'
        catalogue.write(folder / "Cargo.toml", f"{package}[dependencies]\n{crate_rules(versions)}")
        catalogue.write(
            folder / "home/config.toml",
            f"""source.crates-io.replace-with = "door"
            source.door.registry = "sparse+{url}/cargo/index/"
            http = {{ cainfo = "{rig.certificate[0]}", multiplexing = {str(http2).lower()} }}""",
        )
        return timed(lambda: run(["cargo", "fetch"], folder, CARGO_HOME=str(folder / "home")))


def through_real_clients(rig: Rig) -> None:
    (rules, packages), versions = stack_rules(rig), catalogue.add_crates(rig.root, CRATES)
    crates = f'scripts = "allow"\n[cargo]\n{crate_rules(versions)}'
    secure = rig.serve(rig.project("door-installs-tls", crates, tls=True))
    secure_urls = [
        server.url.replace("http", "https") for server in (secure, rig.cache("nginx-installs-tls", tls=True))
    ]
    door = rig.serve(rig.project("door-installs", f"{rules}[cargo]\n{crate_rules(versions)}"))
    urls = (door.url, rig.cache("nginx-installs").url)
    heading("Work, with empty client caches", "Time against nginx (spread)", "Seconds: door, nginx")
    compare(rig, f"`uv pip install` of {packages} packages", 1.1, *(partial(uv_install, rig, url) for url in urls))
    compare(
        rig,
        f"`cargo fetch` of {len(versions)} crates",
        1.1,
        *(partial(cargo_fetch, rig, url, versions) for url in urls),
    )
    compare(
        rig,
        "The same over HTTPS, where both speak HTTP/2",
        1.1,
        *(partial(cargo_fetch, rig, url, versions) for url in secure_urls),
    )
    # A page and a file for each.
    secure.answered = (1 + rig.pairs) * 2 * len(versions)
    secure.stop_and_audit()
    door.answered = (1 + rig.pairs) * 2 * (packages + len(versions))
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
    versions = catalogue.add_crates(rig.root, CRATES)
    door = rig.serve(rig.project("door-delay", f'scripts = "allow"\n[cargo]\n{crate_rules(versions)}', tls=True))
    url = f"https://127.0.0.1:{delayed(door.port)}"
    heading("Work, with a round trip of 20 ms", "Time of HTTP/2 against HTTP/1.1 (spread)", "Seconds")
    sides = (partial(cargo_fetch, rig, url, versions, http2) for http2 in (True, False))
    compare(rig, f"`cargo fetch` of {len(versions)} crates over HTTPS", 0, *sides)
    door.answered = (1 + rig.pairs) * 2 * 2 * len(versions)
    door.stop_and_audit()
