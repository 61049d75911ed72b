"""What needs a real kernel's disk, or a real client of HTTP/2."""

import hashlib
import random
import shutil
import socket
import ssl
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from support import DOOR, eventually, run, write

CONTENT = random.Random(0).randbytes(1 << 20) * 40
PATH = "/files/data.example/weights.bin"


@pytest.fixture
def weights(project):
    """A project that pins one large file, which is in its store already."""
    digest, url = hashlib.sha256(CONTENT).hexdigest(), "https://data.example/weights.bin"
    project.configure('listen = "127.0.0.1:0"\nfill = "never"')
    project.allowlist(f'files = ["{url}"]')
    pin = f'url = "{url}"\nsha256 = "{digest}"\nsize = {len(CONTENT)}'
    project.write("allowlists/default.lock", f"version = 1\n[[file]]\n{pin}\n")
    project.write(f".door/store/sha256/{digest}", CONTENT)
    return project


@pytest.fixture
def filler(project, island):
    """Puts the state on a small disk, and gives the path of a file with which to fill it."""
    state, inside = project.root / ".door", island.entry(project.root)
    state.mkdir(exist_ok=True)
    run(*inside, "mount", "-t", "tmpfs", "-o", "size=2m", "small", state)
    # With no floor, so that the writes themselves fail.
    project.configure('listen = "127.0.0.1:0"\nlimits.free_space = 0')
    project.allowlist("")
    return Path(f"/proc/{island.process.pid}/root{state}/filler")


def test_a_full_disk_answers_503_until_there_is_room(project, island, filler):
    inside = island.entry(project.root)
    door = project.serve(on=island)

    def ping():
        return run(*inside, "curl", "-s", "-w", "%{http_code}", f"{door.url}/v2/").stdout

    with pytest.raises(OSError, match="No space"):
        write(filler, bytes(3 << 20))
    # The last page of the log has room for a few more.
    answers = [ping() for _ in range(40)]
    served = answers.index("503")
    assert answers == ["{}200"] * served + ["503"] * (40 - served)
    assert "The disk is full" in door.output()

    filler.unlink()
    assert ping() == "{}200"
    assert door.stop() == 0
    run(*inside, DOOR, "audit", "verify")
    assert run(*inside, "sh", "-c", "cat .door/audit/*.jsonl").stdout.count('"event":"request"') == served + 1


def test_a_revocation_on_a_full_disk_outlasts_a_restart(project, island, filler):
    inside = island.entry(project.root)
    door = project.serve(on=island)
    token = run(*inside, DOOR, "sandbox", "create", "a").stdout.strip()

    def status():
        command = ["curl", "-so", "/dev/null", "-w", "%{http_code}", "--oauth2-bearer", token, f"{door.url}/v2/"]
        return run(*inside, *command).stdout

    assert status() == "200"
    with pytest.raises(OSError, match="No space"):
        write(filler, bytes(3 << 20))
    eventually("the log is full", lambda: status() == "503")
    # Longer than the room that the last request's record did not fit in.
    reason = "x" * 500
    assert "outlast a restart" in run(*inside, DOOR, "sandbox", "revoke", "a", "--reason", reason, code=1).text
    door.stop()
    run(*inside, DOOR, "lockdown", "on", "--reason", reason)

    filler.unlink()
    door = project.serve(on=island)
    assert "LOCKDOWN" in run(*inside, DOOR, "status").stdout
    run(*inside, DOOR, "lockdown", "off")
    assert status() == "403"
    assert run(*inside, "sh", "-c", "cat .door/audit/*.jsonl").stdout.count(reason) == 2


def test_a_switch_on_a_full_disk_does_not_look_like_tampering(project, island, filler):
    inside = island.entry(project.root)
    assert project.serve(on=island).stop() == 0
    with pytest.raises(OSError, match="No space"):
        write(filler, bytes(3 << 20))
    for switch in [["lockdown", "on"], ["sandbox", "revoke", "a"]]:
        assert "not signed" not in run(*inside, DOOR, *switch).text
    assert "NO PASS HAS ENDED" in run(*inside, DOOR, "sandbox", "rotate", code=1).text

    filler.unlink()
    assert project.serve(on=island).stop() == 0
    run(*inside, DOOR, "audit", "verify", "--strict")


def curl(project, *arguments):
    return ["curl", "-sS", "--http2", "--cacert", str(project.root / ".door/ca.pem"), *map(str, arguments)]


def test_http2_serves_files_ranges_and_reasons(weights, tmp_path):
    weights.configure("[tls]")
    door = weights.serve()
    copies = [word for number in range(4) for word in ("-o", tmp_path / f"copy{number}", door.url + PATH)]
    report = run(*curl(weights, "--parallel", "-w", "%{http_version} %{num_connects}\n", *copies)).stdout
    assert sorted(report.splitlines()) == ["2 0", "2 0", "2 0", "2 1"]
    assert all((tmp_path / f"copy{number}").read_bytes() == CONTENT for number in range(4))
    run(*curl(weights, "-r", "70000-900000", "-o", tmp_path / "part", door.url + PATH))
    assert (tmp_path / "part").read_bytes() == CONTENT[70000:900001]
    assert f"content-length: {len(CONTENT)}" in run(*curl(weights, "-I", door.url + PATH)).stdout
    unchanged = f'If-None-Match: "{hashlib.sha256(CONTENT).hexdigest()}"'
    for status, arguments in [
        (403, ["-I", f"{door.url}/cargo/crates/a/1.0.0/download"]),
        (304, ["-i", "-H", unchanged, door.url + PATH]),
    ]:
        head = run(*curl(weights, *arguments)).stdout
        assert head.startswith(f"HTTP/2 {status}")
        assert "content-length" not in head
    assert "cargo:a@1.0.0 is not on" in run(*curl(weights, f"{door.url}/cargo/crates/a/1.0.0/download")).stdout
    assert run(*curl(weights, f"{door.url}/cargo/index/config.json")).json()["dl"] == f"{door.url}/cargo/crates"
    assert len(weights.requests()) == 10


@pytest.mark.parametrize("ending", ["revoke", "stall"])
def test_an_http2_download_is_cut(weights, ending):
    weights.configure('[tls]\n[limits]\nstall_time = "1s"' if ending == "stall" else "[tls]")
    door = weights.serve()
    command = curl(weights, "--oauth2-bearer", weights.token("reader"), door.url + PATH)
    with subprocess.Popen(command, stdout=subprocess.PIPE) as download:
        received = download.stdout.read(1000)
        if ending == "revoke":
            weights.door("sandbox", "revoke", "reader")
        eventually("it is on record", lambda: weights.records("aborted"))
        received += download.stdout.read()
    assert download.returncode != 0
    assert len(received) < len(CONTENT)
    assert CONTENT.startswith(received)


def frame(kind, flags, stream, payload=b""):
    return len(payload).to_bytes(3) + bytes([kind, flags]) + stream.to_bytes(4) + payload


# In HPACK: GET, https and / from the static table, and `:authority: a`.
GET = b"\x82\x87\x84\x01\x01a"
# A field of 4,000 bytes enters the table, and ten bytes repeat it ten times.
OVERSIZED = GET + b"\x40\x01x\x7f\xa1\x1e" + b"x" * 4000 + b"\xbe" * 10
HEADERS, RST_STREAM, SETTINGS = 1, 3, 4
HEAD_ALONE, WHOLE_REQUEST = 4, 5


@contextmanager
def http2(project, door):
    context = ssl.create_default_context(cafile=project.root / ".door/ca.pem")
    context.set_alpn_protocols(["h2"])
    host, port = door.host.rsplit(":", 1)
    with context.wrap_socket(socket.create_connection((host, int(port)), timeout=20), server_hostname=host) as line:
        line.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + frame(SETTINGS, 0, 0))
        yield line


@pytest.mark.parametrize(
    ("flags", "block", "status"),
    [
        (WHOLE_REQUEST, OVERSIZED, 431),
        (HEAD_ALONE, OVERSIZED, 431),
        (WHOLE_REQUEST, GET + b"\x00\x0aconnection\x01x", 400),
        (WHOLE_REQUEST, b"\x87\x84", 400),
        (WHOLE_REQUEST, b"\xff\x7f", 400),
    ],
    ids=["oversized", "oversized-with-a-body", "forbidden-header", "no-method", "bad-index"],
)
def test_what_the_http2_library_refuses_by_itself_is_recorded(weights, flags, block, status):
    weights.configure("[tls]")
    door = weights.serve()
    with http2(weights, door) as line:
        line.sendall(frame(HEADERS, flags, 1, block))
        eventually("it is on record", weights.requests)
    door.stop()
    assert [(record["reason"], record["status"]) for record in weights.requests()] == [("bad-request", status)]


def test_http2_requests_that_are_cancelled_at_once_are_each_recorded(weights):
    weights.configure("[tls]")
    door, cancel = weights.serve(), (8).to_bytes(4)
    with http2(weights, door) as line:
        streams = range(1, 60, 2)
        line.sendall(b"".join(frame(HEADERS, WHOLE_REQUEST, n, GET) + frame(RST_STREAM, 0, n, cancel) for n in streams))
        eventually("they are on record", lambda: len(weights.requests()) >= len(streams))
    door.stop()
    assert [record["path"] for record in weights.requests()] == ["/"] * len(streams)


def test_a_flood_of_malformed_http2_is_held_to_the_rate_of_refusals(weights):
    weights.configure("[tls]\n[limits]\nconnections_per_identity = 10\nrefusals_per_second = 5")
    door = weights.serve()
    with http2(weights, door) as line:
        line.sendall(b"".join(frame(HEADERS, WHOLE_REQUEST, stream, b"\x87\x84") for stream in range(1, 1000, 2)))
        with suppress(ConnectionError):
            while line.recv(65536):
                pass
    door.stop()
    assert 5 <= len(weights.requests()) <= 20


def test_a_power_cut_loses_no_record_of_an_answered_request(project, island, tmp_path):
    """A copy of a disk's image lacks whatever the kernel has not yet written to that disk."""
    state, inside, image = project.root / ".door", island.entry(project.root), tmp_path / "disk"
    state.mkdir(exist_ok=True)
    project.configure('listen = "127.0.0.1:0"\nlimits.free_space = 0')
    project.allowlist("")
    run("mkfs.ext4", "-q", image, "32M")
    run(*inside, "mount", "-o", "loop", image, state)

    def recorded():
        return run(*inside, "sh", "-c", "cat .door/audit/*.jsonl").stdout.count('"event":"request"')

    # A cut just after a checkpoint needs no ring, so this goes on until one has.
    for cut in range(10):
        before, door = recorded() if cut else 0, project.serve(on=island)
        client = [*inside, "curl", "-sN", "--fail-early", f"{door.url}/v2/?[1-1000000]"]
        with subprocess.Popen(client, stdout=subprocess.PIPE) as asking:
            answers = asking.stdout.read(600)
            door.process.kill()
            answered = (answers + asking.stdout.read()).count(b"{}")
        door.process.wait()
        image = shutil.copy(image, tmp_path / f"disk{cut}")
        run(*inside, "umount", "--lazy", state)
        run(*inside, "mount", "-o", "loop", image, state)
        in_segments = recorded() - before
        if in_segments < answered:
            assert "lacks its newest records" in run(*inside, DOOR, "audit", "verify", ".door/audit").text
            assert "nothing was removed" in run(*inside, DOOR, "store", "gc", code=1).text
        assert project.serve(on=island).stop() == 0
        run(*inside, DOOR, "audit", "verify")
        assert recorded() - before >= answered >= 300
        if in_segments < answered:
            return
    pytest.fail("no cut fell while the ring was ahead")
