"""From a fresh clone or a fresh install to a signed log, with the real PyPI and crates.io."""

import os
import re
import shutil
import tarfile

import pytest
from clients import cargo_project, version_of
from support import DOOR, REPOSITORY, Project, run

TARGET = DOOR.parents[1]


def test_a_fresh_clone_serves_requests_and_serde_json(tmp_path, sandbox):
    with Project(tmp_path / "clone") as clone:
        shutil.copytree(REPOSITORY / "allowlists", clone.root / "allowlists")
        door = clone.serve("--listen", "127.0.0.1:0")
        sandbox.enter(clone)

        python = sandbox.venv()
        sandbox.pip(python, "install", "requests")
        assert version_of(sandbox, python, "requests").startswith("2.")
        assert "No matching distribution" in sandbox.pip(python, "install", "flask", code=1).stderr
        assert clone.requests(package="pypi:flask", decision="deny")

        cargo_project(sandbox, 'serde_json = "1"', 'print!("{}", serde_json::json!({ "door": [1] }));')
        assert sandbox.run("cargo", "run", cwd="app").stdout == '{"door":[1]}'
        sandbox.run("cargo", "fetch", cwd="app")

        assert "pip install" in door.output()
        assert door.stop() == 0
        clone.door("audit", "verify")
        clone.door("lock", "--check")


@pytest.mark.parametrize("inside", ["anonymous"], indirect=True)
def test_each_request_is_one_record_and_an_edit_is_found(inside, stocked):
    python = inside.venv()
    told = inside.pip(python, "install", "-vv", "six").text + inside.pip(python, "install", "-vv", "flask", code=1).text
    asked = re.findall(r'"(GET|HEAD) (\S+) HTTP/1\.1" (\d+)', told)
    assert len(asked) >= 3
    assert [(record["method"], record["path"], str(record["status"])) for record in stocked.requests()] == asked

    stocked.stop()
    stocked.door("audit", "verify")
    (segment,) = stocked.root.glob(".door/audit/*.jsonl")
    segment.write_bytes(segment.read_bytes().replace(b"pypi:flask", b"pypi:flash", 1))
    stocked.door("audit", "verify", code=1)


def test_a_door_that_fills_on_demand_serves_real_clients(real_project, registry, sandbox):
    digest = registry.push("library/base:1.0")
    registry.push("library/answers:1.0")
    real_project.configure(f'fill = "on-demand"\nupstream.oci."docker.io".url = "{registry.url}"')
    real_project.door("allow", "pypi:six==1.16.0", "oci:docker.io/library/base:1.0")
    shutil.rmtree(real_project.root / ".door/store")
    door = real_project.serve()
    sandbox.enter(real_project)

    python = sandbox.venv()
    sandbox.run("uv", "pip", "install", "--python", python, "six")
    assert version_of(sandbox, python, "six") == "1.16.0"
    copy = ["skopeo", "copy", "--src-tls-verify=false", "--digestfile=digest"]
    sandbox.run(*copy, f"docker://{door.host}/library/base:1.0", "oci:copy")
    assert (sandbox.root / "digest").read_text() == digest

    seen = registry.output().count("answers")
    sandbox.run(*copy, f"docker://{door.host}/library/answers:1.0", "oci:copy", code="failure")
    assert registry.output().count("answers") == seen


def from_the_package(folder):
    run("cargo", "package", "--locked", "--no-verify", "--allow-dirty", "--target-dir", folder, cwd=REPOSITORY)
    (package,) = folder.glob("package/*.crate")
    with tarfile.open(package) as archive:
        archive.extractall(folder, filter="data")
    return ["--path", folder / package.stem]


def from_a_git_url(folder):
    """A repository of the working tree, since this checkout may be shallow or ahead of its last commit."""
    for name in filter(None, run("git", "ls-files", "-z", cwd=REPOSITORY).stdout.split("\0")):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(REPOSITORY / name, folder / name)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@door.example"]
    for command in (["init"], ["add", "--all"], ["commit", "--message=Snapshot"]):
        run(*git, *command, cwd=folder, env={"PATH": os.environ["PATH"]})
    return ["--git", folder.as_uri()]


@pytest.mark.parametrize("source", [from_the_package, from_a_git_url])
def test_an_installed_door_does_the_main_job_in_an_empty_folder(source, tmp_path, sandbox):
    flags = ["--locked", "--debug", "--target-dir", TARGET, "--root", tmp_path / "installed"]
    run("cargo", "install", *flags, *source(tmp_path / "source"), timeout=1200)
    shutil.rmtree(tmp_path / "source")

    with Project(tmp_path / "empty", binary=tmp_path / "installed/bin/door") as project:
        project.door("allow", "pypi:six==1.16.0", "cargo:itoa@=1.0.11")
        door = project.serve("--listen", "127.0.0.1:0")
        sandbox.enter(project)
        python = sandbox.venv()
        sandbox.pip(python, "install", "six")
        assert version_of(sandbox, python, "six") == "1.16.0"
        sandbox.pip(python, "install", "flask", code=1)
        cargo_project(sandbox, 'itoa = "1"')
        sandbox.run("cargo", "build", cwd="app")
        assert door.stop() == 0
        project.door("audit", "verify")
