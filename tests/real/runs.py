"""A door for `door run` and `door build`, on the island that has a Docker engine."""

import contextlib
import os
import re
import shutil
import socket
import subprocess
import tarfile
from pathlib import Path

from engine import OUTSIDE, PORT
from support import DOOR, Project, eventually, run, write

SYSROOT = Path(run("rustc", "--print", "sysroot").stdout.strip())
DATA = f"http://{OUTSIDE}:{PORT}/data"
# A route has no scheme, so the advice always has HTTPS.
UNPINNED = f"door allow file:https://{OUTSIDE}:{PORT}/data/unpinned --list web"
REGISTRY = "127.0.0.1:5000"
WITNESS_PORT = 8100

# Notes each connection in a file. The Unix socket's path is the first argument.
WITNESS = f"""
import select, socket, sys
unix = socket.socket(socket.AF_UNIX)
unix.bind(sys.argv[1])
unix.listen()
listeners = [unix, socket.create_server(("", {WITNESS_PORT}))]
print("ready", flush=True)
while True:
    for listener in select.select(listeners, [], [])[0]:
        listener.accept()[0].close()
        print("seen", listener.family.name, flush=True)
"""

# Says which of the witness's three addresses it reaches.
DIAL = f"""
import socket, sys
for address in [sys.argv[1], ("127.0.0.1", {WITNESS_PORT}), ("{OUTSIDE}", {WITNESS_PORT})]:
    try:
        socket.socket(socket.AF_UNIX if isinstance(address, str) else socket.AF_INET).connect(address)
        print("reached")
    except OSError:
        print("blocked")
"""

# Says which families it can make a socket of. It dials nothing.
FAMILIES = """
import socket
for family in ["INET", "NETLINK", "VSOCK"]:
    try:
        socket.socket(getattr(socket, "AF_" + family), socket.SOCK_RAW if family == "NETLINK" else socket.SOCK_STREAM)
        print("has", family)
    except OSError:
        pass
"""


class Operator:
    """Runs `door` on the island. The list `default` is the stock's, and `web` has `small:1` and `DATA/pinned`."""

    def __init__(self, host, project):
        self.host = host
        self.project = project
        self.scratch = project.root.with_name("scratch")
        self.scratch.mkdir()
        # podman's own limits are more than some machines let it have.
        containers = write(
            project.root.with_name("containers.conf"),
            '[containers]\ndefault_ulimits = ["nofile=1024:1024", "nproc=999:999"]\n',
        )
        self.env = host.env | {"TMPDIR": str(self.scratch), "CONTAINERS_CONF": str(containers)}
        self.entry = host.island.entry(project.root)

    def shell(self, *command, env=None, **options):
        return run(*self.entry, *command, env=self.env | (env or {}), **options)

    def door(self, *arguments, **options):
        return self.shell(DOOR, *arguments, **options)

    def start(self, *arguments, **options):
        """The process is `door` itself, with pipes for its three streams."""
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE) | options
        return subprocess.Popen([*self.entry, DOOR, *arguments], env=self.env, text=True, **pipes)

    def states(self):
        return {it["name"]: it["state"] for it in self.door("sandbox", "list", "--json").json()["sandboxes"]}

    def containers(self, engine="docker"):
        names = self.shell(engine, "ps", "--all", "--format={{.Names}}").stdout.split()
        return [name for name in names if re.fullmatch(r"door-[0-9a-f]{12}(-relay|-network)?", name)]

    def processes(self):
        """Those that runs have started: each has the scratch folder in a variable."""
        found = []
        for process in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if f"={self.scratch}".encode() in (process / "environ").read_bytes():
                    found.append((process / "cmdline").read_bytes())
        return found

    def await_nothing_left(self):
        eventually("no process is left", lambda: not self.processes())
        eventually("no container is left", lambda: not self.containers())
        assert list(self.scratch.iterdir()) == []
        assert "active" not in self.states().values()

    def image(self, tag, files, *changes, engine="docker"):
        """Imports `files`, by their paths in the image, with the libraries that they load."""
        loaded = run("ldd", *files.values(), code=None).stdout
        archive = self.project.root.with_name("image.tar")
        with tarfile.open(archive, "w", dereference=True) as tar:
            libraries = {path: path for path in re.findall(r"(/\S+) \(0x", loaded) if str(SYSROOT) not in path}
            for name, path in (files | libraries).items():
                tar.add(path, name.lstrip("/"))
            for applet in ["sh", "wget", "cat", "env", "sleep", "ls", "nc"] if "bin/busybox" in files else []:
                link = tarfile.TarInfo(f"bin/{applet}")
                link.type, link.linkname = tarfile.SYMTYPE, "busybox"
                tar.addfile(link)
        self.shell(engine, "import", *(f"--change={change}" for change in changes), archive, tag)
        archive.unlink()


class Witness:
    """Listens on the island's loopback and outer address, and on a Unix socket. `with` checks that it saw nothing."""

    def __init__(self, operator, path):
        self.operator, self.path = operator, path

    def __enter__(self):
        self.daemon = self.operator.host.start("env", "python3", "-c", WITNESS, self.path)
        self.daemon.wait_until("the witness listens", lambda: "ready" in self.daemon.output())
        assert self.operator.shell("python3", "-c", DIAL, self.path).stdout.split() == ["reached"] * 3
        eventually("the witness has seen the control", lambda: self.daemon.output().count("seen") == 3)
        return self

    def __exit__(self, *_):
        self.daemon.stop()
        assert self.daemon.output().count("seen") == 3


def unix_socket(path):
    with socket.socket(socket.AF_UNIX) as stand_in:
        stand_in.bind(os.fspath(path))


@contextlib.contextmanager
def registry_on(host, root):
    storage = f"storage: {{filesystem: {{rootdirectory: {root}/registry}}}}"
    settings = write(root / "registry.yml", f"version: 0.1\n{storage}\nhttp: {{addr: '{REGISTRY}'}}\n")
    with host.start("docker-registry", "serve", settings) as registry:
        registry.wait_until("the registry listens", lambda: "listening on" in registry.output())
        yield


@contextlib.contextmanager
def operator_on(host, stock, root):
    with Project(shutil.copytree(stock, root / "project")) as project:
        operator = Operator(host, project)
        operator.image(f"{REGISTRY}/library/small:1", {"bin/busybox": shutil.which("busybox")})
        for name in ["pinned", "unpinned"]:
            host.write(f"index/data/{name}", f"the {name} file\n")
        project.configure(f'upstream.oci."docker.io".url = "http://{REGISTRY}"')
        project.configure(f'upstream.file.trusted_hosts = ["{OUTSIDE}:{PORT}"]')
        aliases = project.config()["upstream"]["pypi"]["default"].get("aliases", [])
        project.configure(f"upstream.pypi.default.aliases = {[*aliases, 'index.example']}")
        project.allowlist(f'files = ["{DATA}/pinned"]\n[oci]\n"docker.io/library/small" = "1"', "web")
        with registry_on(host, root):
            host.docker("push", f"{REGISTRY}/library/small:1")
            operator.door("lock", "--list=web")
            operator.door("fetch")
        host.docker("tag", f"{REGISTRY}/library/small:1", "tiny")
        host.docker("rmi", f"{REGISTRY}/library/small:1")
        yield operator
