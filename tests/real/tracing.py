"""Which absent modules and programs a real installer looks for in the environment that it installs into."""

import io
import re
import shutil
import tarfile
import zipfile

# Last in line, so it hears only of the modules that the standard library and site-packages both lack.
LISTENER = """
import os, sys

class Listener:
    def find_spec(self, name, path=None, target=None):
        if path is None or name.startswith("backports."):
            with open({log!r}, "a") as log:
                log.write(name + "\\n")

    def invalidate_caches(self):
        pass

sys.meta_path.append(Listener())
"""
BACKEND = """
import shutil

def build_wheel(folder, config_settings=None, metadata_directory=None):
    shutil.copy("built-1.0-py3-none-any.whl", folder)
    return "built-1.0-py3-none-any.whl"
"""
GIT_SETTINGS = {"GIT_CONFIG_PARAMETERS": "'protocol.file.allow=always' 'user.name=test' 'user.email=test@door.example'"}


def wheel(name, files):
    """The bytes of version 1.0 of a project."""
    about = {
        "METADATA": f"Metadata-Version: 2.2\nName: {name}\nVersion: 1.0\n",
        "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "RECORD": "",
    }
    members = files | {f"{name}-1.0.dist-info/{path}": text for path, text in about.items()}
    members[f"{name}-1.0.dist-info/RECORD"] = "".join(f"{path},,\n" for path in members)
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as opened:
        for path, content in members.items():
            opened.writestr(path, content)
    return archive.getvalue()


def project_files():
    return {
        "pyproject.toml": b'[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n',
        "backend.py": BACKEND.encode(),
        "built-1.0-py3-none-any.whl": wheel("built", {"built.py": ""}),
    }


def write_index(folder):
    """An index with a wheel, `plain`, and an sdist, `built`, that needs nothing to build."""
    for name in ["plain", "built"]:
        (folder / name).mkdir(parents=True)
    (folder / "plain/plain-1.0-py3-none-any.whl").write_bytes(wheel("plain", {"plain.py": ""}))
    with tarfile.open(folder / "built/built-1.0.tar.gz", "w:gz") as sdist:
        for path, content in project_files().items():
            member = tarfile.TarInfo(f"built-1.0/{path}")
            member.size = len(content)
            sdist.addfile(member, io.BytesIO(content))


class Trace:
    """A new environment of `python`, activated, in which commands are watched."""

    def __init__(self, sandbox, python, name):
        self.sandbox = sandbox
        self.venv = sandbox.root / name
        sandbox.run(python, "-m", "venv", "--without-pip", self.venv)
        self.python = self.venv / "bin/python"
        (self.site,) = self.venv.glob("lib/*/site-packages")
        self._imports, self._calls = self.venv / "imports.log", self.venv / "calls.log"
        (self.site / "_listener.py").write_text(LISTENER.format(log=str(self._imports)))
        # Many projects share this namespace, so what is looked for inside it counts too.
        (self.site / "backports").mkdir()
        (self.site / "_listener.pth").write_text("import _listener\n")

    def add_package(self, folder):
        shutil.copytree(folder, self.site / folder.name)

    def run(self, *command, **options):
        # Debian's git, which unlike some others is built to use gettext.
        activated = {"VIRTUAL_ENV": str(self.venv), "PATH": f"{self.venv}/bin:/usr/bin:{self.sandbox.env['PATH']}"}
        strace = ["strace", "-f", "--seccomp-bpf", "-qq", "-Z", "-e", "trace=%file", "-A", "-o", self._calls]
        return self.sandbox.run(*strace, *command, env=activated | GIT_SETTINGS, **options)

    def repository(self):
        """The URL of a project in git that has a submodule, for which installers start git's shell scripts."""
        folder = self.venv / "repository"
        for name in ["inner", "outer"]:
            (folder / name).mkdir(parents=True)
            for path, content in project_files().items():
                (folder / name / path).write_bytes(content)
            adding = [["submodule", "add", (folder / "inner").as_uri()]] if name == "outer" else []
            for words in [["init"], *adding, ["add", "."], ["commit", "--message", name]]:
                self.sandbox.run("git", *words, cwd=folder / name, env=GIT_SETTINGS)
        return f"git+{(folder / 'outer').as_uri()}"

    def modules(self):
        return set(self._imports.read_text().split())

    def programs(self):
        """The files that were looked for, and not found, at the front of PATH."""
        sought = rf'"{re.escape(str(self.venv))}/bin/([^"/]+)".*ENOENT'
        return set(re.findall(sought, self._calls.read_text()))


def trace_pip(trace, package, index):
    trace.add_package(package)
    for words in [
        ["install", "--index-url", index, "plain", "built"],
        ["install", "--force-reinstall", trace.repository()],
        ["download", "--index-url", index, "plain"],
        ["list"],
        ["freeze"],
        ["uninstall", "--yes", "plain"],
    ]:
        trace.run(trace.python, "-m", "pip", *words)
    trace.run(trace.python, "-m", "pip", "install", "--index-url", index, "absent", code="failure")


def trace_uv(trace, uv, index):
    project = f"{trace.venv.name}-project"
    trace.sandbox.write(f"{project}/pyproject.toml", '[project]\nname = "a"\nversion = "1"\ndependencies = ["plain"]\n')
    for words in [
        ["pip", "install", "--compile-bytecode", "--index-url", index, "plain", "built"],
        ["pip", "install", "--reinstall", trace.repository()],
        ["pip", "install", "--reinstall", "--torch-backend=auto", "--index-url", index, "plain"],
        ["pip", "freeze"],
        ["pip", "uninstall", "plain"],
        ["run", "--active", "--python", trace.python, "--default-index", index, "python", "-c", ""],
        ["venv", "other"],
    ]:
        trace.run(uv, "--no-cache", "--no-python-downloads", *words, cwd=project)
