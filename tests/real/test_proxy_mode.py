"""With HTTPS_PROXY and the door's certificate alone, clients use the registries' own addresses."""

import sys

import pytest
from clients import cargo_project, docker_engine, python_project, version_of
from support import Daemon, Sandbox, free_port, listening, run


@pytest.fixture(params=["anonymous", "token"])
def enter(request, stocked, island, tmp_path):
    """Starts the door, and gives a sandbox that has the proxy variables."""

    def enter():
        stocked.configure('[proxy]\nlisten = "0.0.0.0:7001"')
        flags = []
        if request.param == "token":
            stocked.configure("anonymous = false")
            flags = ["--token", stocked.token("eval-1")]
        stocked.serve(on=island)
        return Sandbox(tmp_path / "inside", island).enter(stocked, "--proxy", *flags)

    return enter


def test_uv_syncs_a_lock_that_was_made_against_the_real_index(enter):
    inside = enter()

    def sync(requirement, **options):
        python_project(inside, requirement)
        run("uv", "lock", "--python", sys.executable, cwd=inside.root / "app")
        return inside.run("uv", "sync", "--frozen", "--python", sys.executable, cwd="app", **options)

    sync("six==1.16.0")
    assert version_of(inside, "app/.venv/bin/python", "six") == "1.16.0"
    assert "pypi:six==1.17.0 is not pinned" in " ".join(sync("six==1.17.0", code="failure").text.split())


def test_pip_installs_a_pylock_that_was_made_against_the_real_index(enter):
    inside = enter()
    lock = inside.root / "pylock.toml"
    run("uv", "pip", "compile", "--python", sys.executable, "--output-file", lock, "-", stdin="six==1.16.0")
    python = inside.venv()
    inside.pip(python, "install", "--requirement", lock)
    assert version_of(inside, python, "six") == "1.16.0"


def test_pdm_needs_no_index_setting(enter):
    inside = enter()
    python_project(inside)
    python = inside.venv("app/.venv")
    inside.run("pdm", "add", "six", cwd="app")
    assert version_of(inside, python, "six") == "1.16.0"


def test_cargo_builds_a_lock_that_was_made_against_the_real_index(enter):
    inside = enter()

    def build(version, **options):
        cargo_project(inside, f'itoa = "={version}"', 'print!("{}", itoa::Buffer::new().format(42));')
        run("cargo", "generate-lockfile", cwd=inside.root / "app")
        inside.run("cargo", "build", "--locked", cwd="app", **options)

    build("1.0.11")
    assert inside.run("app/target/debug/app").stdout == "42"
    build("1.0.10", code=101)


@pytest.mark.parametrize("age", ["old", "new"])
def test_pip_needs_no_index_setting(enter, age):
    inside = enter()
    python = inside.venv()
    inside.pip(python, "install", "six", age=age)
    assert version_of(inside, python, "six") == "1.16.0"


def test_docker_pulls_by_the_usual_name(enter):
    inside = enter()
    with docker_engine(inside):
        inside.run("docker", "pull", "base:1.0")
        assert "is not on the allowlist" in inside.run("docker", "pull", "answers:1.0", code="failure").stderr


def test_curl_gets_a_pinned_file_and_no_other(enter, stocked, tmp_path):
    port, data = free_port(), tmp_path / "data"
    data.mkdir()
    for name in ("train.csv", "test.csv"):
        (data / name).write_text(f"the rows of {name}\n")
    subject = ["-subj", "/CN=data", "-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:false"]
    run(
        "openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", *subject, "-keyout", "key", "-out", "cert", cwd=data
    )
    stocked.configure(f'[upstream.file]\nca_file = "{data}/cert"\ntrusted_hosts = ["127.0.0.1:{port}"]')
    url = f"https://127.0.0.1:{port}"
    command = ["openssl", "s_server", "-WWW", "-accept", f"127.0.0.1:{port}", "-key", "key", "-cert", "cert"]
    with Daemon(*command, cwd=data, log=tmp_path / "server.log") as server:
        server.wait_until("the file server listens", lambda: listening(port))
        stocked.door("allow", f"file:{url}/train.csv")

    inside = enter()
    curl = ["curl", "--silent", "--show-error", "--fail-with-body"]
    assert inside.run(*curl, f"{url}/train.csv").stdout == "the rows of train.csv\n"
    assert inside.run(*curl, "--range", "4-7", f"{url}/train.csv").stdout == "rows"
    assert "is not on the allowlist" in inside.run(*curl, f"{url}/test.csv", code=22).stdout
    assert "403" in inside.run(*curl, "https://other.example/", code="failure").stderr
    assert stocked.requests(method="CONNECT", path="other.example:443", decision="deny")
