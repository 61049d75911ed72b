"""Docker's client, which is given none of the operator's variables but its own."""

import contextlib
import os
import shutil

from .errors import DoorError
from .process import Process, Result, Scope

ENGINE_WAIT = 300
"""Seconds, for an engine that is starting a hundred containers."""
_KEPT = ("PATH", "HOME", "XDG_RUNTIME_DIR", "TMPDIR")


def variables() -> dict[str, str]:
    """Compose hands any variable of its own to a file that names it, and the operator's may be credentials."""
    return {name: value for name, value in os.environ.items() if name in _KEPT or name.startswith("DOCKER_")}


def run(scope: Scope, *arguments: str, limit: float = ENGINE_WAIT, outlasts: Process | None = None) -> Result:
    name = f"docker {arguments[0]}"
    return scope.start(name, ["docker", *arguments], variables=variables(), outlasts=outlasts).wait(limit)


def require() -> None:
    """Raises unless there is a running engine with Compose."""
    if not shutil.which("docker"):
        raise DoorError("tasks run in Docker, which is not on the PATH. Install it, with its Compose plug-in")
    with contextlib.closing(Scope()) as scope:
        if (engine := run(scope, "version", "--format={{.Server.Version}}")).status:
            raise DoorError(f"Docker's engine does not answer. Start it, or set DOCKER_HOST.\n{engine.complaints}")
        if run(scope, "compose", "version").status:
            raise DoorError("`docker compose` does not run. Install Docker's Compose plug-in")
