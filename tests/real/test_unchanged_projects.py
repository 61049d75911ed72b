"""A project's own install command, unchanged, by the way that the README leads with."""

import os
import pty
import re
import shlex
import subprocess
import sys

import pytest
from clients import cargo_project, version_of
from support import DOOR, PATIENCE, PYTHON, Sandbox, run

PYPROJECT = """
[project]
name = "app"
version = "0.1.0"
requires-python = "{python}"
dependencies = ["python-dateutil==2.9.0.post0", "docopt==0.6.2"]

[build-system]
requires = ["{requirement}"]
build-backend = "{backend}"
"""


@pytest.fixture
def inside(real_project, island, tmp_path):
    real_project.allowlist(f'python = "{PYTHON}"')
    return Sandbox(tmp_path / "inside", island)


def write_project(inside, requirement, backend):
    inside.write("app/pyproject.toml", PYPROJECT.format(python=PYTHON, requirement=requirement, backend=backend))
    inside.write("app/app/__init__.py", "")
    return inside.root / "app"


def approve_all(project):
    while project.door("lock", "--check", code=None).code:
        project.door("approve", "--pending", "--all", "--reason", "read", "--by", "me")


def enter(project, inside):
    project.door("fetch")
    project.configure('anonymous = false\nlisten = "127.0.0.1:7000"')
    project.serve("--proxy", on=inside.island)
    inside.enter(project, "--proxy", "--token", project.token("eval-1"))


def test_poetry_installs_its_lock_with_its_built_in_source(real_project, inside):
    app = write_project(inside, "poetry-core", "poetry.core.masonry.api")
    run("poetry", "lock", "--no-cache", cwd=app, env=os.environ | {"POETRY_VIRTUALENVS_CREATE": "false"})
    assert "warning" not in real_project.door("allow", "--from", app / "poetry.lock").stderr
    approve_all(real_project)
    enter(real_project, inside)

    python = inside.venv("app/.venv")
    inside.run("poetry", "install", cwd="app")
    assert [version_of(inside, python, name) for name in ("dateutil", "docopt")] == ["2.9.0.post0", "0.6.2"]
    assert any(request["resource"]["kind"] == "json" for request in real_project.requests() if "resource" in request)
    real_project.stop()
    real_project.door("audit", "verify")
    real_project.door("audit", "replay")


def test_uv_syncs_and_runs_with_its_lock_unchanged(real_project, inside):
    app = write_project(inside, "flit-core<4", "flit_core.buildapi")
    inside.write("app/pyproject.toml", (app / "pyproject.toml").read_text().replace("\n\n", '\ndescription = "a"\n\n'))
    run("uv", "lock", "--python", sys.executable, cwd=app)
    lock = (app / "uv.lock").read_text()
    assert "warning" not in real_project.door("allow", "--from", app / "uv.lock").stderr
    approve_all(real_project)
    enter(real_project, inside)

    inside.run("uv", "sync", "--locked", "--python", sys.executable, cwd="app")
    inside.run("rm", "-r", "app/.venv")
    inside.run("uv", "run", "--no-cache", "--python", sys.executable, "python", "-c", "import app, docopt", cwd="app")
    assert (app / "uv.lock").read_text() == lock


def test_a_bare_cargo_fetch_works_after_the_command_that_allow_prints(real_project, inside):
    cargo_project(inside, 'winapi-util = "=0.1.5"')
    run("cargo", "generate-lockfile", cwd=inside.root / "app")
    said = real_project.door("allow", "--from", inside.root / "app/Cargo.lock").stdout
    enter(real_project, inside)
    assert "is not approved" in inside.run("cargo", "fetch", cwd="app", code=101).stderr

    (command,) = re.findall(r"`cargo fetch`.*`door (.*)`", said)
    assert "Approve cargo:winapi" in at_a_terminal(real_project, command, "y\nlinks Windows libraries\n" * 3)
    real_project.door("fetch")
    real_project.door("reload")
    inside.run("cargo", "fetch", cwd="app")


def test_suggest_names_the_version_and_the_python_of_a_client_that_gave_up(real_project, inside):
    real_project.door("allow", "pypi:six==1.16.0")
    enter(real_project, inside)
    inside.pip(inside.venv(), "install", "six==1.17.0", code="failure")
    inside.run("uv", "pip", "install", "--python", "venv/bin/python", "six==1.17.0", code="failure")
    said = real_project.door("suggest").stdout
    assert "pinned: six-1.16.0-py2.py3-none-any.whl" in said
    assert re.search(rf"the client said: pip/\S+, Python 3\.{sys.version_info.minor}\.\d+, Linux", said)
    assert "the client said: uv/" in said


def at_a_terminal(project, command, typed):
    keyboard, terminal = pty.openpty()
    try:
        os.write(keyboard, typed.encode())
        words, env = [DOOR, *shlex.split(command)], project.env | {"USER": "reviewer"}
        done = subprocess.run(words, cwd=project.root, env=env, stdin=terminal, capture_output=True, timeout=PATIENCE)
    finally:
        os.close(keyboard)
        os.close(terminal)
    assert done.returncode == 0, done.stderr
    return done.stderr.decode()
