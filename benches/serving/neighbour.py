"""What a hostile sandbox costs the others, and how fast the door reacts to one."""

import http.client
import json
import select
import socket
import ssl
import subprocess
import time
from contextlib import ExitStack
from statistics import median

import catalogue
import hostile
import mirror
from installs import stack_rules, uv_install
from load import Load, heading, in_pairs, ratio, row
from rig import DOOR, PATIENCE, Rig, Server, free_port
from throughput import PAGE, RULE

STALLED_READERS = 1000


def beside_a_neighbour(rig: Rig) -> None:
    packages = len(mirror.stack(rig.root))
    door = rig.serve(rig.project("door-neighbour", stack_rules(rig)))
    load = Load(door, ["/pypi/simple/pandas/"], 16)
    efforts: list[hostile.Effort] = []

    def alone() -> tuple[float, float]:
        return load.measure(rig).p99_ms, uv_install(rig, door.url)

    def beside() -> tuple[float, float]:
        with hostile.neighbour(door.port, efforts):
            return alone()

    alone()
    sides = in_pairs(rig, beside, alone)
    heading("Beside 2,000 slow connections and a flood of refusals", "Ratio to alone (spread)", "Beside, alone")
    for index, name in enumerate(["p99 of pages at 16 connections, ms", f"`uv pip install` of {packages} packages, s"]):
        near, far = ([result[index] for result in side] for side in sides)
        row(name, ratio(near, far, most=0 if index else 2), f"{median(near):.2f}, {median(far):.2f}")
    connections, refusals, core = (median(each) for each in zip(*efforts, strict=True))
    print(f"\nNothing failed. The door's peak was {door.mebibytes('VmHWM'):.0f} MiB.")
    print(f"Each second the neighbour opened {connections:.0f} connections and read {refusals:.0f} refusals,", end=" ")
    print(f"on {core:.0%} of a core.")
    door.stop_and_audit(refusals=True)
    stalled_readers(rig)


def stalled_readers(rig: Rig) -> None:
    """What costs the gate the most memory: encrypted bytes that no one takes."""
    catalogue.write(rig.root / "stalled.bin", bytes(100 << 20))
    url = f"{rig.upstream.url}/stalled.bin"
    door = rig.serve(rig.project("door-stalled", f'files = ["{url}"]', tls=True))
    context = ssl.create_default_context(cafile=rig.certificate[0])
    with ExitStack() as readers:
        for _ in range(STALLED_READERS):
            plain = socket.socket()
            # With loopback's own segments of 64 KiB, the kernel would take megabytes for each reader.
            plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 1460)
            reader = readers.enter_context(context.wrap_socket(plain, server_hostname="127.0.0.1"))
            reader.connect(("127.0.0.1", door.port))
            reader.sendall(f"GET {url.replace('http://', '/files/')} HTTP/1.1\r\nHost: door\r\n\r\n".encode())
            if not reader.recv(12).endswith(b"200"):
                raise RuntimeError("a reader was refused")
        time.sleep(2)
        print(f"With {STALLED_READERS} stalled HTTPS readers, a door's peak was {door.mebibytes('VmHWM'):.0f} MiB.")
    door.stop()


def switches(rig: Rig) -> None:
    catalogue.write(rig.root / "cut.bin", bytes(100 << 20))
    url, port = f"{rig.upstream.url}/cut.bin", free_port()
    allowlist = f'files = ["{url}"]\ntripwires = ["pypi:answers"]\n{RULE}'
    heading("Of 20", "Earlier revocations", "Median ms", "Longest ms")
    for earlier in (0, 100_000):
        project = rig.project(f"door-switches-{earlier}", allowlist, f'alerts.webhook = "http://127.0.0.1:{port}/"')
        revoked = {f"eval-{number:020}": "2026-01-01T00:00:00.123456789Z" for number in range(earlier)}
        controls = {"version": 1, "lockdown": False, "revoked": revoked, "key_rotated": None}
        catalogue.write(project / ".door/controls.json", json.dumps(controls))
        door = rig.serve(project)
        with socket.create_server(("127.0.0.1", port)) as hook:
            hook.settimeout(PATIENCE)
            tries = [
                trip_and_revoke(door, hook, str(number), url.replace("http://", "/files/")) for number in range(20)
            ]
        names = ["From a tripwire to its webhook", "From starting `revoke` to the cut", "Until `revoke` returns"]
        for name, times in zip(names, zip(*tries, strict=True), strict=True):
            row(name, earlier, f"{median(times) * 1e3:.1f}", f"{max(times) * 1e3:.1f}")
        door.stop()


def trip_and_revoke(door: Server, hook: socket.socket, name: str, large_file: str) -> tuple[float, float, float]:
    headers = {"Authorization": door.door("sandbox", "create", name)["token"]}
    client = http.client.HTTPConnection("127.0.0.1", door.port)
    start = time.perf_counter()
    client.request("GET", PAGE.replace("bench", "answers"), headers=headers)
    with hook.accept()[0] as call:
        call.recv(65536)
        alerted = time.perf_counter() - start
        call.sendall(b"HTTP/1.1 204 No Content\r\nConnection: close\r\n\r\n")
    client.getresponse().read()

    client.request("GET", large_file, headers=headers)
    download, reset = client.getresponse(), select.poll()
    reset.register(download.fileno(), select.POLLERR)
    start = time.perf_counter()
    with subprocess.Popen([DOOR, "sandbox", "revoke", name], cwd=door.folder, stdout=subprocess.DEVNULL):
        if not reset.poll(PATIENCE * 1000):
            raise RuntimeError("the download was not cut")
        cut = time.perf_counter() - start
    return alerted, cut, time.perf_counter() - start
