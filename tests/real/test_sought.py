"""Whatever real installers look for in an environment, and would run if it were there, has a blocking finding."""

import sys
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from support import TOOLS, Daemon, free_port, listening
from tracing import Trace, trace_pip, trace_uv, wheel, write_index

PYTHON = TOOLS / "pytest/bin/python"
NEWER_PYTHONS = ["python3.14", "python3.15"]


@pytest.fixture
def server(tmp_path):
    """A folder, and the URL at which it is served."""
    folder, port = tmp_path / "served", free_port()
    write_index(folder)
    command = [sys.executable, "-m", "http.server", "--bind", "127.0.0.1", "--directory", folder, port]
    with Daemon(*command, log=tmp_path / "server.log") as daemon:
        daemon.wait_until("it listens", lambda: listening(port))
        yield folder, f"http://127.0.0.1:{port}/"


def finding_kinds(project, server, files):
    """For each path and text, the kinds of blocking finding that a wheel gets for holding it."""
    folder, url = server
    names = {f"w{number}-1.0-py3-none-any.whl": file for number, file in enumerate(sorted(files))}
    for name, (path, text) in names.items():
        stem = name.split("-")[0]
        (folder / name).write_bytes(wheel(stem, {path.replace("DATA", f"{stem}-1.0.data"): text}))
    project.configure(f'upstream.file.trusted_hosts = ["{urlsplit(url).netloc}"]')
    project.allowlist(f"files = {[url + name for name in names]}")
    blocked = project.door("lock", "--json").json()["lists"][0]["blocked"]
    kinds = {file["file"]: {finding["kind"] for finding in file["findings"]} for file in blocked}
    return {file: kinds.get(name, set()) for name, file in names.items()}


def unblocked(project, server, paths):
    """Of these paths, those that a wheel can hold with no blocking finding."""
    found = finding_kinds(project, server, {(path, "print()\n") for path in paths})
    return {path for (path, _), kinds in found.items() if not kinds & {"replaces-tool", "startup"}}


@pytest.mark.parametrize(
    ("installer", "python", "expected"),
    [
        ("pip-old", PYTHON, {"_manylinux", "msvcrt", "socks", "keyring", "rustc"}),
        ("pip-new", PYTHON, {"_manylinux", "msvcrt", "socks", "backports.zstd", "rustc"}),
        *[("pip-new", python, {"_manylinux", "msvcrt", "socks", "rustc"}) for python in NEWER_PYTHONS],
        ("uv", PYTHON, {"_manylinux", "nvidia-smi"}),
        *[("uv", python, {"_manylinux"}) for python in NEWER_PYTHONS],
    ],
    ids=["pip-old", "pip-new", "pip-new-3.14", "pip-new-3.15", "uv", "uv-3.14", "uv-3.15"],
)
def test_every_absent_module_and_program_is_blocked(installer, python, expected, project, sandbox, server):
    trace = Trace(sandbox, python, "venv")
    if installer == "uv":
        trace_uv(trace, "uv", server[1])
    else:
        (package,) = TOOLS.glob(f"{installer}/lib/*/site-packages/pip")
        trace_pip(trace, package, server[1])
    assert expected | {"gettext.sh"} <= trace.modules() | trace.programs(), "the trace itself is broken"

    modules = {f"{Path(*name.split('.'))}/__init__.py" for name in trace.modules()}
    programs = {f"DATA/scripts/{name}" for name in trace.programs()}
    assert unblocked(project, server, modules | programs | {"ordinary.py"}) == {"ordinary.py"}


def test_no_standard_module_can_be_shadowed_from_beside_the_commands(project, sandbox, server):
    listing = "import sys; print(*sys.stdlib_module_names)"
    names = {name for python in [PYTHON, *NEWER_PYTHONS] for name in sandbox.run(python, "-c", listing).stdout.split()}
    paths = {f"DATA/scripts/{name}.py" for name in names | {"ordinary"} if not name.startswith("_")}
    assert unblocked(project, server, paths | {"DATA/scripts/_ssl.py"}) == {"DATA/scripts/ordinary.py"}


def test_every_start_up_line_that_some_python_runs_is_blocked(project, sandbox, server, tmp_path):
    starts = [chr(code) for code in [*range(1, 128), 0x85, 0xA0, 0x2028, 0x3000, 0xFEFF]]
    starts += ["", *(f"#{start}" for start in starts if not start.isprintable())]
    files = [(f"{at}.pth", f"{start}import sys; print('{at}.pth')") for at, start in enumerate(starts)]
    (site := tmp_path / "site").mkdir()
    for name, text in files:
        (site / name).write_bytes(text.encode())
    adding = "import site, sys; site.addsitedir(sys.argv[1])"
    ran = {
        name for python in [PYTHON, *NEWER_PYTHONS] for name in sandbox.run(python, "-c", adding, site).stdout.split()
    }
    assert {f"{starts.index(start)}.pth" for start in ["", " ", "#\f"]} <= ran, "the trial itself is broken"
    found = finding_kinds(project, server, [file for file in files if file[0] in ran])
    assert [file for file, kinds in found.items() if "pth" not in kinds] == []
