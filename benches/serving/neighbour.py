"""What a hostile sandbox costs the others, and how fast the door reacts to one."""

import asyncio
import http.client
import multiprocessing
import select
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from statistics import median

import catalogue
from installs import stack_rules, uv_install
from load import Load, heading, in_pairs, ratio, row
from rig import DOOR, PATIENCE, Rig, Server, free_port
from throughput import PAGE, RULE

SLOW_CONNECTIONS = 2000
FLOODING_CONNECTIONS = 64


async def misbehave(port: int) -> None:
    async def flood(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        while True:
            writer.write(f"GET /pypi/simple/{'x' * 200}/ HTTP/1.1\r\nHost: door\r\n\r\n".encode())
            await reader.readuntil(b"}\n")

    async def trickle(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        writer.write(b"GET / HTTP/1.1\r\nX: ")
        while not reader.at_eof():
            await asyncio.sleep(1)
            writer.write(b"x")
            await writer.drain()

    async def persist(floods: bool, start: float) -> None:
        await asyncio.sleep(start)
        while True:
            with suppress(OSError, asyncio.IncompleteReadError):
                reader, writer = await asyncio.open_connection("127.0.0.1", port, local_addr=("127.0.0.2", 0))
                try:
                    await (flood if floods else trickle)(reader, writer)
                finally:
                    writer.close()
            await asyncio.sleep(0.1)

    # The flood connects first, or the slow connections would leave it no room.
    floods = [persist(True, 0) for _ in range(FLOODING_CONNECTIONS)]
    trickles = [persist(False, 0.1 + number / SLOW_CONNECTIONS) for number in range(SLOW_CONNECTIONS)]
    await asyncio.wait_for(asyncio.gather(*floods, *trickles), PATIENCE)


@contextmanager
def neighbour(door: Server) -> Iterator[None]:
    process = multiprocessing.get_context("fork").Process(target=lambda: asyncio.run(misbehave(door.port)))
    process.start()
    try:
        time.sleep(2)
        yield
    finally:
        process.terminate()
        process.join()
        time.sleep(1)


def beside_a_neighbour(rig: Rig) -> None:
    rules, packages = stack_rules(rig)
    door = rig.serve(rig.project("door-neighbour", rules))
    load = Load(door, ["/pypi/simple/pandas/"], 16)

    def alone() -> tuple[float, float]:
        return load.measure(rig).p99_ms, uv_install(rig, door.url)

    def beside() -> tuple[float, float]:
        with neighbour(door):
            return alone()

    alone()
    sides = in_pairs(rig, beside, alone)
    heading("Beside 2,000 slow connections and a flood of refusals", "Ratio to alone (spread)", "Beside, alone")
    for index, name in enumerate(["p99 of pages at 16 connections, ms", f"`uv pip install` of {packages} packages, s"]):
        near, far = ([result[index] for result in side] for side in sides)
        row(name, ratio(near, far), f"{median(near):.2f}, {median(far):.2f}")
    print(f"\nNothing failed. The door's peak was {door.mebibytes('VmHWM'):.0f} MiB.")
    door.stop()


def switches(rig: Rig) -> None:
    catalogue.write(rig.root / "cut.bin", bytes(100 << 20))
    url, port = f"{rig.upstream.url}/cut.bin", free_port()
    allowlist = f'files = ["{url}"]\ntripwires = ["pypi:answers"]\n{RULE}'
    door = rig.serve(rig.project("door-switches", allowlist, f'alerts.webhook = "http://127.0.0.1:{port}/"'))
    alerts, cuts = [], []
    with socket.create_server(("127.0.0.1", port)) as hook:
        hook.settimeout(PATIENCE)
        for name in map(str, range(20)):
            headers = {"Authorization": door.door("sandbox", "create", name)["token"]}
            client = http.client.HTTPConnection("127.0.0.1", door.port)
            start = time.perf_counter()
            client.request("GET", PAGE.replace("bench", "answers"), headers=headers)
            with hook.accept()[0] as call:
                call.recv(65536)
                alerts.append(time.perf_counter() - start)
                call.sendall(b"HTTP/1.1 204 No Content\r\nConnection: close\r\n\r\n")
            client.getresponse().read()

            client.request("GET", url.replace("http://", "/files/"), headers=headers)
            download, reset = client.getresponse(), select.poll()
            reset.register(download.fileno(), select.POLLERR)
            start = time.perf_counter()
            with subprocess.Popen([DOOR, "sandbox", "revoke", name], cwd=door.folder, stdout=subprocess.DEVNULL):
                if not reset.poll(PATIENCE * 1000):
                    raise RuntimeError("the download was not cut")
                cuts.append(time.perf_counter() - start)
    heading("Of 20", "Median ms", "Longest ms")
    for name, times in [("From a tripwire to its webhook", alerts), ("From starting `revoke` to the cut", cuts)]:
        row(name, f"{median(times) * 1e3:.1f}", f"{max(times) * 1e3:.1f}")
    door.stop()
