"""After `door allow` has nothing to warn of, a project's own install command works. Nothing else is reachable."""

import io
import json
import sys
import tarfile
import tomllib
import zipfile
from hashlib import sha256

import pytest
from support import PYTHON, Daemon, Island, Sandbox, free_port, listening, run, write

FLIT = '[build-system]\nrequires = ["flit-core>=3.9,<4"]\nbuild-backend = "flit_core.buildapi"\n'
HATCH = '[build-system]\nrequires = ["hatchling"]\nbuild-backend = "hatchling.build"\n'
POETRY = '[build-system]\nrequires = ["poetry-core"]\nbuild-backend = "poetry.core.masonry.api"\n'


def add_project(folder, backend, name, rest=""):
    about = f'[project]\nname = "{name}"\nversion = "1"\ndescription = "A test"\nrequires-python = "{PYTHON}"\n'
    write(folder / "pyproject.toml", f"{backend}{about}{rest}\n")
    write(folder / name / "__init__.py", "")


@pytest.fixture
def inside(island, tmp_path):
    return Sandbox(tmp_path / "inside", island)


def allow(project, inside, *what, proxy=False):
    """Allows without a warning, approves all that waits, and opens the door on the sandbox's island."""
    assert "warning" not in project.door("allow", *what).text
    # An approved sdist brings its build requirements, which may wait in turn.
    for _ in range(2):
        if project.door("lock", "--check", code=None).code != 0:
            project.door("approve", "--pending", "--all", "--reason", "a test", "--by", "tests")
    project.door("fetch")
    project.configure(f'listen = "0.0.0.0:7000"\nurl = "http://{Island.NAME}:7000"\n[proxy]\nlisten = "0.0.0.0:7001"')
    project.serve(on=inside.island)
    inside.enter(project, *(["--proxy"] if proxy else []))


def install_with_both(inside, arguments, modules):
    by_pip, by_uv = inside.venv("by-pip"), inside.venv("by-uv")
    inside.pip(by_pip, "install", "--no-compile", *arguments, cwd="app")
    inside.run("uv", "pip", "install", "--python", by_uv, *arguments, cwd="app")
    for python in (by_pip, by_uv):
        inside.run(python, "-c", f"import {modules}")


def test_uv_syncs_a_workspace_whose_members_must_be_built(real_project, inside):
    app = inside.root / "app"
    rest = """dependencies = ["core", "near"]
[dependency-groups]
dev = ["iniconfig"]
[tool.uv]
workspace.members = ["packages/*"]
sources = { core.workspace = true, near.path = "../near" }
build-constraint-dependencies = ["flit-core<3.11"]
"""
    add_project(app, FLIT, "app", rest)
    add_project(app / "packages/core", HATCH, "core", 'dependencies = ["six"]')
    add_project(inside.root / "near", POETRY, "near")
    run("uv", "lock", "--python", sys.executable, cwd=app)
    allow(real_project, inside, "--from", app / "uv.lock", proxy=True)
    inside.run("uv", "sync", "--frozen", "--python", sys.executable, cwd="app")
    inside.run("app/.venv/bin/python", "-c", "import app, core, near, six, iniconfig")


def test_a_requirements_file_installs_its_own_project_and_an_sdist(real_project, inside):
    app = inside.root / "app"
    add_project(app, FLIT, "app", 'dependencies = ["six"]\noptional-dependencies.socks = ["PySocks"]')
    write(app / "requirements/dev.txt", "-e .[socks]\n--no-binary idna\nidna==3.10\n")
    allow(real_project, inside, "--from", app / "requirements/dev.txt")
    install_with_both(inside, ["-r", "requirements/dev.txt"], "app, six, socks, idna")
    assert {record["path"].rsplit("/")[-1] for record in real_project.requests(package="pypi:idna==3.10")} == {
        "idna-3.10.tar.gz"
    }


def test_a_project_installs_with_a_group_and_its_poetry_dependency(real_project, inside):
    app = inside.root / "app"
    tables = """[tool.poetry]
name = "app"
version = "1"
description = ""
authors = []
[tool.poetry.dependencies]
python = "^3.9"
six = "~1.15"
PySocks = { version = "^1.7", optional = true }
[tool.poetry.extras]
socks = ["PySocks"]
[dependency-groups]
test = ["iniconfig"]
dev = [{ include-group = "test" }, "idna"]
"""
    write(app / "pyproject.toml", POETRY + tables)
    write(app / "app/__init__.py", "")
    allow(real_project, inside, "--project", f"{app}[socks]", "--group", "dev")
    install_with_both(inside, ["-e", ".[socks]", "--group", "dev"], "app, six, socks, idna, iniconfig")


# A backend of its own lets pip read an sdist with nothing to download.
BACKEND = """
import os, shutil
def prepare_metadata_for_build_wheel(folder, config_settings=None):
    os.mkdir(f"{folder}/own.dist-info")
    shutil.copy("PKG-INFO", f"{folder}/own.dist-info/METADATA")
    return "own.dist-info"
"""
RELEASES = {"lib": ["1.0", "2.0", "3.0rc1"], "user": ["1.0"], "other": ["1.0"]}
INCLUDED = {"more files/a.txt": "other\n-c limits.txt", "more files/limits.txt": "lib<2", "b.txt": "-r c.txt"}
CASES = [
    "Lib [none] (>= 1.0, < 2)\t# why",
    "lib>=1,\\\n<2,\nother;",
    "lib<2 ; python_version >= '3'\x0cother ; os_name == 'none'",
    "user\n--requirem 'more files/a.txt'",
    "user\n-rmore\\ files/a.txt",
    "-c b.txt",
    "lib -r c.txt",
    "-c 'more files/limits.txt' -r c.txt\nlib",
    "user\n--pre",
    "--all-releases :all:\n--only-final=lib\nuser",
    "user --no-binary lib",
    "--no-binary :all:\n--only-binary user\nuser",
    "--no-binary lib,:all:,:none:,user\nuser",
    "--no-binary lib\n--only-binary :all:\nlib",
    "lib --hash=sha256:WHEEL\n-c exact.txt",
    "--no-require-hashes\nuser==1.0 --hash sha256:USER",
]


def make_index(root):
    """Gives the digest of each file."""
    digests = {}
    for name, versions in RELEASES.items():
        for version in versions:
            stem, wheel, sdist = f"{name}-{version}", io.BytesIO(), io.BytesIO()
            metadata = f"Metadata-Version: 2.2\nName: {name}\nVersion: {version}\n"
            metadata += "Requires-Dist: lib\n" if name == "user" else ""
            with zipfile.ZipFile(wheel, "w") as archive:
                archive.writestr(f"{stem}.dist-info/METADATA", metadata)
                archive.writestr(f"{stem}.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
            build = '[build-system]\nrequires = []\nbuild-backend = "own"\nbackend-path = ["."]\n'
            with tarfile.open(fileobj=sdist, mode="w:gz") as archive:
                for path, text in {"PKG-INFO": metadata, "pyproject.toml": build, "own.py": BACKEND}.items():
                    member = tarfile.TarInfo(f"{stem}/{path}")
                    member.size = len(text)
                    archive.addfile(member, io.BytesIO(text.encode()))
            for filename, content in {f"{stem}-py3-none-any.whl": wheel, f"{stem}.tar.gz": sdist}.items():
                digests[filename] = sha256(write(root / name / filename, content.getvalue()).read_bytes()).hexdigest()
        links = (f'<a href="{file}#sha256={digests[file]}">{file}</a>' for file in digests if file.startswith(name))
        write(root / name / "index.html", "".join(links))
    return digests


def test_a_requirements_file_pins_the_files_that_pip_takes(project, sandbox, tmp_path):
    digests, port, python = make_index(tmp_path / "index"), free_port(), sandbox.venv()
    index = f"http://127.0.0.1:{port}/"
    project.configure(f'upstream.pypi.default.url = "{index}"')
    for path, text in (INCLUDED | {"c.txt": "other", "exact.txt": "lib==1.0"}).items():
        sandbox.write(path, text)
    command = [sys.executable, "-m", "http.server", "--bind", "127.0.0.1", port]
    taken, pinned = {}, {}
    with Daemon(*command, cwd=tmp_path / "index", log=tmp_path / "index.log") as server:
        server.wait_until("the index listens", lambda: listening(port))
        for number, case in enumerate(CASES):
            text = case.replace("WHEEL", digests["lib-1.0-py3-none-any.whl"])
            file = sandbox.write("needs.txt", text.replace("USER", digests["user-1.0-py3-none-any.whl"]))
            flags = ["--dry-run", "--quiet", "--report=-", "--no-cache-dir", "--index-url", index]
            report = json.loads(sandbox.pip(python, "install", *flags, "-r", file).stdout)
            taken[case] = {item["download_info"]["url"].rsplit("/")[-1] for item in report["install"]}
            project.door("allow", "--list", f"case{number}", "--from", file)
            lock = tomllib.loads((project.root / f"allowlists/case{number}.lock").read_text())
            pinned[case] = {file["name"] for release in lock["pypi"] for file in release["files"]}
    assert pinned == taken
