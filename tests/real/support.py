"""Running programs, and a folder in which the real `door` runs."""

import json
import os
import socket
import subprocess
import sys
import time
import tomllib
from dataclasses import dataclass
from pathlib import Path

import tomli_w

REPOSITORY = Path(__file__).resolve().parents[2]
DOOR = Path(os.environ["DOOR"])
TOOLS = Path(os.environ["DOOR_TEST_TOOLS"])
PYTHON = f"==3.{sys.version_info.minor}.*"
PATIENCE = 300


@dataclass
class Result:
    code: int
    stdout: str
    stderr: str

    @property
    def text(self):
        return self.stdout + self.stderr

    def json(self):
        return json.loads(self.stdout)


def run(*command, code=0, cwd=None, env=None, stdin="", timeout=PATIENCE):
    """Runs a command to its end. `code` is the exit code to expect: a number, "failure", or None for any."""
    words = [str(word) for word in command]
    done = subprocess.run(
        words, cwd=cwd, env=env, input=stdin, capture_output=True, text=True, errors="replace", timeout=timeout
    )
    result = Result(done.returncode, done.stdout, done.stderr)
    expected = result.code != 0 if code == "failure" else code in (None, result.code)
    assert expected, f"{words} exited with {result.code}:\n{result.text}"
    return result


def eventually(what, condition):
    """Waits until `condition` gives something true, and returns that."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(0.05)
    return value


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


class Daemon:
    """A program in the background, with its output in the file `log`. Use it in `with`, or call `stop`."""

    def __init__(self, *command, log, cwd=None, env=None):
        self.log = write(log, "")
        with log.open("a") as output:
            words = [str(word) for word in command]
            self.process = subprocess.Popen(
                words, cwd=cwd, env=env, stdin=subprocess.DEVNULL, stdout=output, stderr=output
            )

    def wait_until(self, what, condition):
        def holds():
            assert self.process.poll() is None, f"{self.process.args} ended:\n{self.output()}"
            return condition()

        try:
            return eventually(what, holds)
        except BaseException:
            self.stop()
            raise

    def output(self):
        return self.log.read_text(errors="replace")

    def stop(self):
        """Sends SIGTERM, and gives the exit code."""
        self.process.terminate()
        try:
            return self.process.wait(30)
        finally:
            self.process.kill()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()


class Door(Daemon):
    """A `door serve` that is ready. `url` has no final slash, and `host` is its `IP:PORT`."""

    def __init__(self, *command, **options):
        super().__init__(*command, **options)
        self.url = self.wait_until("the door opens", lambda: self._announced("door is open at "))
        self.host = self.url.split("://")[1]
        self.proxy = self._announced("proxy port is open at ")

    def _announced(self, opening):
        lines = self.output().split("\n")[:-1]
        return next((line.removeprefix(opening).split()[0] for line in lines if line.startswith(opening)), None)


class Island(Daemon):
    """Network and mount namespaces with no way out, as a real sandbox has none.

    Whatever succeeds here went through the door, and a client's fallback to a public registry reaches nothing.
    Container daemons find their folders empty, and so cannot disturb this machine's own.
    """

    NAME = "door.test"
    SETUP = f"""
        ip link set lo up
        ip address add 192.0.2.1/32 dev lo
        mkdir -p /etc/docker
        for folder in /run /var/lib /etc/docker; do mount -t tmpfs island $folder; done
        printf '127.0.0.1 localhost\\n192.0.2.1 {NAME}\\n' >/run/hosts
        mount --bind /run/hosts /etc/hosts
        echo nameserver 127.0.0.1 >/run/resolv.conf
        mount --bind /run/resolv.conf /etc/resolv.conf
        echo ready
        exec sleep infinity
    """

    def __init__(self, log):
        super().__init__("unshare", "--net", "--mount", "sh", "-ec", self.SETUP, log=log)
        self.wait_until("the island is ready", lambda: "ready\n" in self.output())

    def entry(self, cwd):
        """What goes before a command to run it here."""
        return ["nsenter", f"--target={self.process.pid}", "--net", "--mount", "env", f"--chdir={cwd}"]


class Project:
    """A folder with a `door.toml`. Leaving `with` stops the doors that it started."""

    def __init__(self, root, binary=DOOR):
        root.mkdir(parents=True, exist_ok=True)
        self.root = root
        self.binary = binary
        self.env = {name: value for name, value in os.environ.items() if not name.startswith("DOOR_")}
        self._doors = []

    def door(self, *arguments, **options):
        """Runs a command of `door`. Options are those of `run`."""
        return run(self.binary, *arguments, cwd=self.root, env=self.env, **options)

    def adopt_real_registries(self):
        """Runs `door init`, and moves the door to a free port."""
        self.door("init")
        self.configure('listen = "127.0.0.1:0"')

    def config(self):
        path = self.root / "door.toml"
        return tomllib.loads(path.read_text()) if path.exists() else {}

    def configure(self, settings):
        """Merges TOML into `door.toml`."""
        self.write("door.toml", tomli_w.dumps(_merged(self.config(), tomllib.loads(settings))))

    def allowlist(self, text, name="default"):
        self.write(f"allowlists/{name}.toml", text)

    def write(self, relative, content):
        return write(self.root / relative, content)

    def serve(self, *arguments, on=None):
        """`on` is the `Island` to listen on, if any."""
        command = [*(on.entry(self.root) if on else []), self.binary, "serve", *arguments]
        log = self.root.with_name(f"{self.root.name}-serve-{len(self._doors)}.log")
        self._doors.append(Door(*command, log=log, cwd=self.root, env=self.env))
        return self._doors[-1]

    def token(self, name, *terms):
        """Creates a pass."""
        return self.door("sandbox", "create", name, "--json", *terms).json()["token"]

    def records(self, event=None):
        log = "".join(path.read_text() for path in sorted(self.root.glob(".door/audit/*.jsonl")))
        return [record for record in map(json.loads, log.split("\n")[:-1]) if event in (None, record["event"])]

    def requests(self, **fields):
        """The request records that have these values."""
        return [record for record in self.records("request") if fields.items() <= record.items()]

    def stop(self):
        for door in self._doors:
            door.stop()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()


class Sandbox:
    """Where clients run: an empty home, no cache, and none of this machine's settings."""

    def __init__(self, root, island=None):
        root.mkdir(parents=True, exist_ok=True)
        self.root = root
        self.island = island
        self.settings = root / "settings"
        self.env = {
            "PATH": os.environ["PATH"],
            "HOME": str(root),
            "LANG": "C.UTF-8",
            "COLUMNS": "1000",
            "RUSTUP_HOME": os.environ.get("RUSTUP_HOME", str(Path.home() / ".rustup")),
            "PIP_CONFIG_FILE": os.devnull,
            "PYTHON_KEYRING_BACKEND": "keyring.backends.null.Keyring",
            "PIP_DISABLE_PIP_VERSION_CHECK": "1",
        }

    def enter(self, project, *arguments):
        """Does `eval "$(door env --out SETTINGS ARGUMENTS)"` in a real shell, and keeps the variables."""
        script = project.door("env", "--out", self.settings, *arguments).stdout
        variables = self.run("sh", "-ec", 'eval "$1"; env -0', "sh", script).stdout
        self.env = dict(variable.split("=", 1) for variable in variables.split("\0") if variable)
        return self

    def run(self, *command, cwd=".", env=None, **options):
        entry = self.island.entry(self.root / cwd) if self.island else []
        return run(*entry, *command, cwd=self.root / cwd, env=self.env | (env or {}), **options)

    def start(self, *command):
        """Starts a daemon. Only an island keeps it apart from this machine's own."""
        return Daemon(*self.island.entry(self.root), *command, log=self.root / f"{command[0]}.log", env=self.env)

    def write(self, relative, content):
        return write(self.root / relative, content)

    def venv(self, name="venv"):
        """Makes an empty virtual environment, and gives its Python."""
        run(TOOLS / "pytest/bin/python", "-m", "venv", "--without-pip", self.root / name)
        return self.root / name / "bin/python"

    def pip(self, python, *arguments, age="new", **options):
        """Runs the "new" or the "old" pip in the environment of `python`, without installing it there."""
        (package,) = TOOLS.glob(f"pip-{age}/lib/*/site-packages/pip")
        return self.run(python, "-m", "pip", *arguments, env={"PYTHONPATH": str(package.parent)}, **options)


def _merged(old, new):
    both = isinstance(old, dict) and isinstance(new, dict)
    return old | {key: _merged(old.get(key), value) for key, value in new.items()} if both else new
