"""Debian 13's Docker engine on an island, with images made from this machine's files and the Docker example on it.

Inspect needs a newer engine than Debian 12's. On the island it can neither disturb this machine's own nor reach
anything but the servers started here.
"""

import contextlib
import json
import os
import re
import shutil
import sys
import tarfile
from pathlib import Path

from support import DOOR, REPOSITORY, TOOLS, Island, Sandbox, run, write

DOCKER = TOOLS / "docker-13/usr"
PYTHON = Path("/usr/bin/python3")

# The island's own addresses stand for the world outside a sandbox.
OUTSIDE = "192.0.2.1"
OUTSIDE_V6 = "2001:db8::1"
OUTSIDE_NAME = "outside.test"
PORT = 8000

NAME_SERVER = [
    *["dnsmasq", "--no-daemon", "--conf-file=/dev/null", "--no-resolv", "--no-hosts", "--bind-interfaces"],
    *[f"--listen-address={OUTSIDE}", f"--host-record={OUTSIDE_NAME},{OUTSIDE},{OUTSIDE_V6}"],
]


class Host(Sandbox):
    """The operator's shell, on a machine with Docker and a copy of `examples/`."""

    def __init__(self, root, island):
        super().__init__(root, island)
        self.env |= {
            "PATH": os.pathsep.join([str(DOCKER / "bin"), str(DOCKER / "sbin"), self.env["PATH"]]),
            "BASE_IMAGE": "base",
            "PYPI_URL": f"http://{OUTSIDE}:{PORT}/simple/",
        }
        self.write(".docker/config.json", json.dumps({"cliPluginsExtraDirs": [f"{DOCKER}/libexec/docker/cli-plugins"]}))
        shutil.copytree(
            REPOSITORY / "examples", root / "examples", ignore=shutil.ignore_patterns("door.toml", "run", "logs")
        )

    def docker(self, *arguments, **options):
        return self.run("docker", *arguments, **options)

    def door(self, *arguments, **options):
        return self.docker("exec", "door", "door", *arguments, **options)

    def records(self, *filters):
        return [json.loads(line) for line in self.door("audit", "log", "--json", *filters).stdout.splitlines()]


@contextlib.contextmanager
def docker_host(root):
    """Gives a `Host` with the images `base` and `door`, an index that has six and idna, and a name server."""
    with contextlib.ExitStack() as stack:
        host = Host(root / "host", stack.enter_context(Island(root / "island.log")))
        host.run("ip", "address", "add", f"{OUTSIDE_V6}/128", "dev", "lo")
        for name, version in [("six", "1.17.0"), ("idna", "3.10")]:
            folder = host.root / "index/simple" / name
            run("python3", "-m", "pip", "download", "--quiet", "--no-deps", "--dest", folder, f"{name}=={version}")
        index = stack.enter_context(host.start("python3", "-um", "http.server", "--bind=::", "-d", "index", PORT))
        names = stack.enter_context(host.start(*NAME_SERVER))
        index.wait_until("the index answers", lambda: "Serving" in index.output())
        names.wait_until("the name server answers", lambda: "started" in names.output())
        engine = stack.enter_context(host.start("dockerd", f"--dns={OUTSIDE}", "--cgroup-parent=door-tests"))
        engine.wait_until("Docker answers", lambda: host.docker("info", code=None).code == 0)
        stack.callback(host.run, "sh", "-c", "docker ps --all --quiet | xargs -r docker rm --force")
        _build_images(host)
        yield host


def _build_images(host):
    archive = host.root / "base.tar"
    _pack_base(archive, host.root / "extras")
    host.docker("import", archive, "base")
    archive.unlink()
    context = host.root / "context"
    for name in ["Dockerfile", "deploy/door.toml"]:
        write(context / name, (REPOSITORY / name).read_bytes())
    run("strip", "-o", context / "door", DOOR)
    arguments = [f"--build-arg={pair}" for pair in ["BUILD_IMAGE=base", "RUNTIME_IMAGE=base", "BINARY=door"]]
    host.docker("build", "--network=none", "--tag=door", *arguments, context)


def _pack_base(archive, extras):
    """A root file system with a shell, socat, Python and pip."""
    library = Path(run(PYTHON, "-c", "import sysconfig; print(sysconfig.get_path('stdlib'))").stdout.strip())
    programs = {name: shutil.which(name) for name in ["busybox", "bash", "install", "socat", "timeout"]}
    programs["python3"] = PYTHON
    linked = run("ldd", DOOR, *programs.values(), *library.glob("lib-dynload/*.so"), code=None).stdout
    (pip,) = TOOLS.glob("pip-new/lib/*/site-packages/pip")

    write(extras / "usr/bin/pip", '#!/bin/sh\nexec python3 -m pip "$@"\n').chmod(0o755)
    write(extras / "etc/passwd", "root:x:0:0::/root:/bin/sh\n")
    shutil.copytree(pip, extras / "usr/lib/python3/dist-packages/pip")
    run(sys.executable, "-m", "compileall", "-q", extras)
    (extras / "tmp").mkdir()
    (extras / "tmp").chmod(0o1777)
    (extras / "bin").symlink_to("usr/bin")
    for applet in set(run("busybox", "--list").stdout.split()) - set(programs):
        (extras / "usr/bin" / applet).symlink_to("busybox")

    def wanted(member):
        return None if re.search(r"/(test|config-[^/]*|EXTERNALLY-MANAGED)$", member.name) else member

    with tarfile.open(archive, "w") as tar:
        tar.add(extras, ".")
        tar.add(library, filter=wanted)
        for name, path in programs.items():
            tar.add(Path(path).resolve(), f"usr/bin/{name}")
        for path in set(re.findall(r"(/\S+) \(0x", linked)):
            tar.add(Path(path).resolve(), path)
