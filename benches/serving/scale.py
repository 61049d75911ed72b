"""Many pins, many passes, a long log and a huge file, each also at a tenth of its size."""

import asyncio
import hashlib
import json
import random
import shutil
import time
import tomllib
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median

import catalogue
from installs import timed
from load import Load, heading, row, verdict
from rig import DOOR, REPOSITORY, Rig, run
from throughput import PAGE, RULE

PINS_IN_A_LIST = 200
RECORDS_IN_A_SEGMENT = 125_000


def stored_pin(project: Path, name: str) -> str:
    """Puts a wheel and its metadata in the store, and gives what a lock says of them."""
    wheel, metadata = catalogue.wheel(name, "1.0", 16)[1], f"metadata of {name}".encode()
    for content in (wheel, metadata):
        catalogue.write(project / ".door/store/sha256" / catalogue.sha256(content), content)
    return f"""
[[pypi]]\nname = "{name}"\nversion = "1.0"\nupstream = "default"\nvia = ["rule"]\n
[[pypi.files]]\nname = "{name}-1.0-py3-none-any.whl"\nsha256 = "{catalogue.sha256(wheel)}"\nsize = {len(wheel)}
uploaded = "2026-01-01T00:00:00Z"\nrequires_python = ">=3.9"
metadata = {{ sha256 = "{catalogue.sha256(metadata)}", size = {len(metadata)} }}
"""


def many_pins(rig: Rig) -> None:
    heading("Pins", "Lists", "Distinct pins", "Ready, s", "Peak MiB", "Reload of one list, ms")
    for lists in (50, 500):
        project, chance = rig.project(f"door-pins-{lists}", ""), random.Random(lists)
        pool = {name: stored_pin(project, name) for name in (f"package{n}" for n in range(lists * 20))}
        for number in range(lists):
            names = sorted(chance.sample(list(pool), PINS_IN_A_LIST))
            rules = "".join(f'{name} = "==1.0"\n' for name in names)
            catalogue.write(project / f"allowlists/list{number}.toml", f"[pypi]\n{rules}")
            catalogue.write(
                project / f"allowlists/list{number}.lock", "version = 1\n" + "".join(map(pool.__getitem__, names))
            )
        starts, reloads = [], []
        for _ in range(1 + rig.pairs):
            start = time.perf_counter()
            door = rig.serve(project)
            # The port opens before the gate has read its tables, so wait for an answer.
            run(["curl", "-fsS", f"{door.url}/v2/"])
            starts.append(time.perf_counter() - start)
            changed = project / "allowlists/list0.toml"
            changed.write_text(changed.read_text().rsplit("\n", 2)[0] + "\n")
            reloads.append(timed(partial(door.door, "reload")))
            memory = door.mebibytes("VmHWM")
            door.stop()
        # The first start hashes the store.
        ready, reload = median(starts[1:]), median(reloads[1:]) * 1e3
        cells = [
            f"{value:.3g}{verdict(value, most=most)}" for value, most in [(ready, 2), (memory, 200), (reload, 200)]
        ]
        row(f"{lists * PINS_IN_A_LIST:,}", lists, f"{len(pool):,}", *cells)


async def all_at_once(port: int, tokens: list[str]) -> None:
    """Opens a connection for every two passes, each from an address of its own, before any of them asks."""

    async def ask(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, own: list[str]) -> None:
        for token in own:
            writer.write(f"GET {PAGE} HTTP/1.1\r\nHost: door\r\nAuthorization: Bearer {token}\r\n\r\n".encode())
            if not (await reader.readuntil(b"</html>\n")).startswith(b"HTTP/1.1 200"):
                raise RuntimeError("a request was refused")

    sources = [(f"127.1.{number // 250}.{number % 250 + 1}", 0) for number in range(len(tokens) // 2)]
    connections = await asyncio.gather(*(asyncio.open_connection("127.0.0.1", port, local_addr=s) for s in sources))
    asking = (ask(*connection, tokens[2 * n : 2 * n + 2]) for n, connection in enumerate(connections))
    await asyncio.wait_for(asyncio.gather(*asking), 60)
    for _, writer in connections:
        writer.close()


def many_passes(rig: Rig) -> None:
    project = rig.project("door-passes", RULE)

    def mint(number: int) -> str:
        key = str(project / ".door/pass.key")
        return run([DOOR, "sandbox", "create", f"s{number}"], rig.folder, DOOR_PASS_KEY_FILE=key).strip()

    tokens = [mint(0)]
    with ThreadPoolExecutor(4) as pool:
        tokens += pool.map(mint, range(1, 10_000))
    heading("Passes", "Connections at once", "First request of each pass, all in s", "Peak MiB")
    answered = 0
    for count in (1000, 10_000):
        door = rig.serve(project)
        start = time.perf_counter()
        asyncio.run(all_at_once(door.port, tokens[:count]))
        row(f"{count:,}", f"{count // 2:,}", f"{time.perf_counter() - start:.2f}", f"{door.mebibytes('VmHWM'):.0f}")
        answered += count
        door.answered = answered
        door.stop_and_audit()


def lengthen_log(project: Path, records: int) -> None:
    """Repeats the last request in new segments, which the next start signs as it would those of a crash."""
    audit = project / ".door/audit"
    written = [json.loads(line) for line in next(audit.glob("*.jsonl")).read_text().splitlines()]
    request = next(record for record in reversed(written) if record["event"] == "request")
    rest = json.dumps(request, separators=(",", ":")).split(",", 1)[1]
    for first in range(len(written), records, RECORDS_IN_A_SEGMENT):
        numbers = range(first, min(first + RECORDS_IN_A_SEGMENT, records))
        catalogue.write(audit / f"{first:020}.jsonl", "".join(f'{{"seq":{seq},{rest}\n' for seq in numbers))


def long_log(rig: Rig) -> None:
    heading("Records", "Ready after a stop, s", "Ready after a kill under load, s", "Peak MiB")
    for records in (1_000_000, 10_000_000):
        project = rig.project(f"door-log-{records}", RULE)
        door = rig.serve(project)
        token = door.door("sandbox", "create", "bench", "--max-requests", "1000000000")["token"]
        run(["curl", "-fsS", "--oauth2-bearer", token, door.url + PAGE])
        door.stop()
        lengthen_log(project, records)
        door = rig.serve(project)
        starts: dict[bool, list[float]] = {False: [], True: []}
        for killed in (False, True) * rig.pairs:
            if killed:
                # A start reads what passes have spent since their last sum, which is saved every five seconds.
                Load(door, [PAGE], 64, token).measure(rig, seconds=4)
                door.process.kill()
            door.stop()
            start = time.perf_counter()
            door = rig.serve(project)
            starts[killed].append(time.perf_counter() - start)
        if door.door("status")["log"]["records"] < records:
            raise RuntimeError("the door did not take the log")
        row(
            f"{records:,}",
            *(f"{median(each):.2f}{verdict(median(each), most=2)}" for each in starts.values()),
            f"{door.mebibytes('VmHWM'):.0f}",
        )
        door.stop()
        shutil.rmtree(project / ".door")


def every_path(lock: Path) -> list[str]:
    pins, paths = tomllib.loads(lock.read_text()), []
    for pin in pins["pypi"]:
        paths += [f"/pypi/simple/{pin['name']}/", *(f"/pypi/packages/a/{file['name']}" for file in pin["files"])]
    for pin in pins["cargo"]:
        name = pin["name"]
        folder = f"{name[:2]}/{name[2:4]}" if len(name) > 3 else f"3/{name[0]}"
        paths += [f"/cargo/index/{folder}/{name}", f"/cargo/crates/{name}/{pin['version']}/download"]
    return paths


def memory(rig: Rig) -> None:
    heading("Work", "Peak MiB of both processes")
    project = rig.folder / "door-shipped"
    shutil.copytree(REPOSITORY / "allowlists", project / "allowlists")
    run([DOOR, "fetch"], project)
    door = rig.serve(project)
    Load(door, every_path(project / "allowlists/default.lock"), 64).measure(rig)
    peak = door.mebibytes("VmHWM")
    shared_once = f"{door.mebibytes('Pss'):.0f} with the program's pages counted once"
    row("The shipped allowlist, under load", f"{peak:.1f}{verdict(peak, most=40)}; {shared_once}")
    door.stop_and_audit()

    for megabytes in (500, 5000):
        path, url = rig.root / f"huge{megabytes}", f"{rig.upstream.url}/huge{megabytes}"
        with path.open("w+b") as file:
            file.truncate(megabytes * 10**6)
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        project = rig.project(f"door-huge-{megabytes}", "", 'fill = "on-demand"')
        catalogue.write(project / "allowlists/default.toml", f'files = ["{url}"]')
        pin = f'url = "{url}"\nsha256 = "{digest}"\nsize = {megabytes * 10**6}'
        catalogue.write(project / "allowlists/default.lock", f"version = 1\n[[file]]\n{pin}\n")
        door = rig.serve(project)
        before = door.mebibytes()
        seconds = timed(partial(run, ["curl", "-fsS", "-o", "/dev/null", door.url + url.replace("http://", "/files/")]))
        added = door.mebibytes("VmHWM") - before
        row(
            f"Added by filling and serving {megabytes:,} MB, in {seconds:.1f} s",
            f"{added:.1f}{verdict(added, most=20)}",
        )
        door.stop()
        shutil.rmtree(project / ".door")
