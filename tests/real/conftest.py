"""The tier of tests that runs real programs. Start it with `tests/real/run`."""

import pytest
from registry import Registry
from support import Project, Sandbox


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
