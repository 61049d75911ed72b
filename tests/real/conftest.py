"""The tier of tests that runs real programs. Start it with `tests/real/run`."""

import os
import shutil
import tempfile

import pytest
from engine import docker_host
from harnesses import install_wheel
from images import image_of_the_door
from made_packages import Packages
from registry import Registry
from runs import operator_on
from support import PYTHON, Island, Project, Sandbox

STOCK = """
platforms = ["linux/amd64", "linux/arm64"]

[pypi]
six = "==1.16.0"
setuptools = "==80.9.0"  # blocked: its .pth file runs at every start

[cargo]
itoa = { version = "=1.0.11", features = [] }
rustversion = "=1.0.17"  # blocked: it has a build script

[oci]
"docker.io/library/base" = "1.0"
"docker.io/library/onbuild" = "1.0"  # blocked
"""


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """A full disk or a busy machine fails tests in ways that do not name it."""
    report = yield
    if report.failed:
        free = {str(path): shutil.disk_usage(path).free >> 20 for path in (tempfile.gettempdir(), item.path)}
        report.sections.append(("the machine", f"free MiB: {free}, load: {os.getloadavg()}"))
    return report


@pytest.fixture
def project(tmp_path):
    """A door on a free port, with no upstream and no allowlist yet."""
    with Project(tmp_path / "project") as project:
        project.configure('listen = "127.0.0.1:0"')
        yield project


@pytest.fixture
def real_project(tmp_path):
    """A door on a free port, with this machine's PyPI and crates.io as upstreams and an empty allowlist."""
    with Project(tmp_path / "real-project") as project:
        project.adopt_real_registries()
        yield project


@pytest.fixture
def sandbox(tmp_path):
    return Sandbox(tmp_path / "sandbox")


@pytest.fixture
def registry(tmp_path):
    with Registry(tmp_path / "registry") as registry:
        yield registry


@pytest.fixture
def island(tmp_path):
    with Island(tmp_path / "island.log") as island:
        yield island


@pytest.fixture(scope="session")
def stock(tmp_path_factory):
    """The folder of a door that has locked and fetched `STOCK`. Its registry is gone again."""
    root = tmp_path_factory.mktemp("stock")
    with Registry(root / "registry") as registry, Project(root / "project") as project:
        registry.push("library/base:1.0", architectures=["amd64", "arm64"])
        registry.push("library/onbuild:1.0", onbuild="RUN make")
        project.adopt_real_registries()
        project.configure(f'upstream.oci."docker.io".url = "{registry.url}"')
        project.allowlist(f'python = "{PYTHON}"{STOCK}')
        project.door("lock")
        project.door("fetch")
    return project.root


@pytest.fixture
def stocked(stock, tmp_path):
    """A copy of `stock`, set up to listen on an island."""
    with Project(shutil.copytree(stock, tmp_path / "stocked")) as project:
        project.configure(f'listen = "0.0.0.0:7000"\nurl = "http://{Island.NAME}:7000"')
        yield project


@pytest.fixture(params=["anonymous", "token", "token-https"])
def inside(request, stocked, island, tmp_path):
    """A sandbox on an island with the `stocked` door, set up by `door env` alone. `name` is its name in the log."""
    sandbox = Sandbox(tmp_path / "inside", island)
    sandbox.name, flags = "anonymous", []
    if request.param != "anonymous":
        stocked.configure("anonymous = false")
        sandbox.name, flags = "eval-1", ["--token", stocked.token("eval-1")]
    if request.param == "token-https":
        stocked.configure(f'url = "https://{Island.NAME}:7000"\n[tls]')
    stocked.serve(on=island)
    return sandbox.enter(stocked, *flags)


@pytest.fixture(params=["proxy", "direct"])
def enter(request, project, island, tmp_path):
    """Starts the door on an island, and gives a sandbox there that has a pass."""

    def enter(tls=False):
        url = f"{'https' if tls else 'http'}://{Island.NAME}:7000"
        project.configure(f'anonymous = false\nlisten = "0.0.0.0:7000"\nurl = "{url}"\n' + "[tls]" * tls)
        project.configure('[proxy]\nlisten = "0.0.0.0:7001"')
        flags = ["--token", project.token("eval-1")] + ["--proxy"] * (request.param == "proxy")
        project.serve(on=island)
        return Sandbox(tmp_path / "inside", island).enter(project, *flags)

    enter.mode = request.param
    return enter


@pytest.fixture
def packages(project):
    """The project's npm and Go upstreams."""
    with Packages() as packages:
        packages.add_samples()
        project.configure(packages.upstreams())
        yield packages


@pytest.fixture(scope="session")
def door_image(tmp_path_factory):
    with image_of_the_door(tmp_path_factory.mktemp("image")) as tag:
        yield tag


@pytest.fixture(scope="session")
def package(tmp_path_factory):
    """The programs of a new virtual environment that has the built wheel, with both harnesses."""
    return install_wheel(tmp_path_factory.mktemp("package") / "venv")


@pytest.fixture(scope="session")
def docker_example(tmp_path_factory):
    """A machine with a new enough Docker engine, on which the examples can be started."""
    with docker_host(tmp_path_factory.mktemp("docker")) as host:
        yield host


@pytest.fixture(scope="session")
def operator(docker_example, stock, tmp_path_factory):
    """Someone on that machine who uses `door run` and `door build`. No door is running."""
    with operator_on(docker_example, stock, tmp_path_factory.mktemp("runs")) as operator:
        yield operator
