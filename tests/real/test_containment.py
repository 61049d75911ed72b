"""What needs a real kernel's disk, or a real client of HTTP/2."""

import hashlib
import random
import subprocess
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


def test_a_full_disk_answers_503_until_there_is_room(project, island):
    state, inside = project.root / ".door", island.entry(project.root)
    state.mkdir(exist_ok=True)
    run(*inside, "mount", "-t", "tmpfs", "-o", "size=2m", "small", state)
    # With no floor, so that the writes themselves fail.
    project.configure('listen = "127.0.0.1:0"\nlimits.free_space = 0')
    project.allowlist("")
    door = project.serve(on=island)

    def ping():
        return run(*inside, "curl", "-s", "-w", "%{http_code}", f"{door.url}/v2/").stdout

    filler = Path(f"/proc/{island.process.pid}/root{state}/filler")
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
    assert "HTTP/2 403" in run(*curl(weights, "-I", f"{door.url}/cargo/crates/a/1.0.0/download")).stdout
    assert "cargo:a@1.0.0 is not on" in run(*curl(weights, f"{door.url}/cargo/crates/a/1.0.0/download")).stdout
    assert run(*curl(weights, f"{door.url}/cargo/index/config.json")).json()["dl"] == f"{door.url}/cargo/crates"
    assert len(weights.requests()) == 9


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
