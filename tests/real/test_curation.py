"""One command allows a real stack from the real registries, and the real client then installs it through the door."""

import os
import shutil
import tomllib

import pytest
from clients import cargo_project
from support import REPOSITORY

# Compiling these takes minutes. Without it, cargo still resolves, downloads and verifies everything.
BUILD = "build" if os.environ.get("DOOR_TEST_BUILDS") else "fetch"
HOST = ["--target", "host-tuple"]

EDITABLE = """
[build-system]
requires = ["hatchling"]
build-backend = "hatchling.build"

[project]
name = "app"
version = "0.1.0"
dependencies = ["six"]
"""

SERVICE = """
tokio = { version = "1", features = ["full"] }
serde = { version = "1", features = ["derive"] }
clap = { version = "4", features = ["derive"] }
reqwest = { version = "*", features = ["json"] }
"""


def allow(project, sandbox, *what):
    """Allows, approves whatever is asked for, and points the sandbox at the door."""
    project.door("allow", *what)
    # An approved sdist brings its build requirements, which may wait in turn.
    for _ in range(2):
        if project.door("lock", "--check", code=None).code != 0:
            project.door("approve", "--pending", "--all", "--reason", "a test", "--by", "tests")
    project.door("lock", "--check")
    sandbox.enter(project, "--url", project.serve().url)


def pinned(project, ecosystem):
    lock = tomllib.loads((project.root / "allowlists/default.lock").read_text())
    return {(pin["name"], pin["version"]) for pin in lock[ecosystem]}


def crates_of(lockfile):
    packages = tomllib.loads(lockfile.read_text())["package"]
    return {(package["name"], package["version"]) for package in packages if "checksum" in package}


@pytest.mark.parametrize(
    ("stack", "modules"),
    [
        ("pandas scikit-learn matplotlib pytest", "pandas, sklearn, matplotlib, pytest"),
        ("boto3 aiobotocore", "boto3, aiobotocore.session"),
        ("fastapi[standard]", "fastapi, uvicorn, email_validator"),
    ],
)
def test_a_stack_installs_and_nothing_else_is_pinned(real_project, sandbox, stack, modules):
    allow(real_project, sandbox, *(f"pypi:{requirement}" for requirement in stack.split()))
    python = sandbox.venv()
    sandbox.pip(python, "install", "--no-compile", *stack.split())
    sandbox.run(python, "-c", f"import {modules}")
    downloads = {record["package"] for record in real_project.requests(decision="allow") if "==" in record["package"]}
    assert downloads == {f"pypi:{name}=={version}" for name, version in pinned(real_project, "pypi")}
    sandbox.run("uv", "pip", "install", "--dry-run", "--python", sandbox.venv("other"), *stack.split())


def test_an_sdist_builds_once_it_is_approved(real_project, sandbox):
    assert "docopt-0.6.2.tar.gz" in real_project.door("allow", "pypi:docopt").stdout
    assert pinned(real_project, "pypi") == {("docopt", "0.6.2")}
    allow(real_project, sandbox, "pypi:docopt")
    for age in ["new", "old"]:
        python = sandbox.venv(age)
        sandbox.pip(python, "install", "--use-pep517", "--no-cache-dir", "docopt", age=age)
        sandbox.run(python, "-c", "import docopt")


def test_an_editable_hatchling_project_installs(real_project, sandbox):
    folder = sandbox.write("app/pyproject.toml", EDITABLE).parent
    sandbox.write("app/src/app/__init__.py", "import six\n")
    allow(real_project, sandbox, "--project", folder)
    by_pip, by_uv = sandbox.venv("pip"), sandbox.venv("uv")
    sandbox.pip(by_pip, "install", "-e", folder)
    sandbox.run("uv", "pip", "install", "--python", by_uv, "-e", folder)
    for python in [by_pip, by_uv]:
        assert sandbox.run(python, "-c", "import app; print(app.__file__)").stdout.startswith(str(folder))


def test_a_service_on_tokio_serde_clap_and_reqwest_gets_its_crates(real_project, sandbox):
    # A rule takes all features, and the newest reqwest may have an optional dependency that a mirror lacks.
    allow(real_project, sandbox, "cargo:tokio", "cargo:serde", "cargo:clap", "cargo:reqwest@=0.13.5")
    cargo_project(sandbox, SERVICE)
    sandbox.run("cargo", BUILD, *HOST, cwd="app", timeout=3600)
    assert not [record for record in real_project.requests() if record["decision"] != "allow"]


def test_the_walk_pins_what_cargos_own_lock_holds(real_project, sandbox):
    real_project.allowlist(f"scripts = 'allow'\n[cargo]{SERVICE}")
    real_project.door("lock")
    sandbox.enter(real_project, "--url", real_project.serve().url)
    cargo_project(sandbox, SERVICE)
    sandbox.run("cargo", "generate-lockfile", cwd="app")
    assert crates_of(sandbox.root / "app/Cargo.lock") == pinned(real_project, "cargo")


def test_this_repository_needs_only_its_own_cargo_lock(real_project, sandbox):
    copy = sandbox.root / "door"
    shutil.copytree(REPOSITORY, copy, ignore=shutil.ignore_patterns(".*", "target"))
    allow(real_project, sandbox, "--from", copy / "Cargo.lock")
    assert pinned(real_project, "cargo") == crates_of(copy / "Cargo.lock")
    sandbox.run("cargo", BUILD, "--locked", *HOST, cwd="door", timeout=3600)
    assert real_project.requests(decision="allow")
    assert not real_project.requests(decision="deny")
