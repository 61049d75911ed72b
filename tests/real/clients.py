"""What several test files ask of the clients."""

import contextlib

from support import PYTHON

PYPROJECT = """
[project]
name = "app"
version = "0.1.0"
requires-python = "{python}"
dependencies = {dependencies}

[tool.poetry]
package-mode = false

[tool.pdm]
distribution = false
"""


def python_project(sandbox, *dependencies):
    sandbox.write("app/pyproject.toml", PYPROJECT.format(python=PYTHON, dependencies=list(dependencies)))


def cargo_project(sandbox, dependency, statement=""):
    package = '[package]\nname = "app"\nversion = "0.1.0"\nedition = "2021"\n'
    sandbox.write("app/Cargo.toml", f"{package}[dependencies]\n{dependency}\n")
    sandbox.write("app/src/main.rs", f"fn main() {{ {statement} }}\n")


def version_of(sandbox, python, module):
    return sandbox.run(python, "-c", f"import {module}; print({module}.__version__)").stdout.strip()


@contextlib.contextmanager
def docker_engine(sandbox, settings=None):
    """Runs an engine on the sandbox's island, with one of the files from `door env`."""
    flags = ["--storage-driver=vfs", "--bridge=none", "--iptables=false"]
    if settings:
        sandbox.run("cp", "-rT", sandbox.settings / "docker", "/etc/docker")
        flags.append(f"--config-file=/etc/docker/{settings}")
    with sandbox.start("dockerd", *flags) as engine:
        engine.wait_until("Docker answers", lambda: sandbox.run("docker", "info", code=None).code == 0)
        yield engine
