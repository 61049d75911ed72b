"""The `door` command, on one configuration."""

import os
import shutil
from importlib import metadata
from pathlib import Path
from typing import Any

from .errors import DoorError
from .process import Process, Scope

START_WAIT = 3600
"""Seconds for a door to open. It has a limit of its own, `fill_wait`, which is usually far less."""
WORK_WAIT = 6 * 3600
"""Seconds for a build, a pull, or locking a list."""

PathLike = str | os.PathLike[str]


class Program:
    def __init__(self, config: PathLike | None, binary: PathLike | None) -> None:
        self.binary = os.fspath(binary or _installed())
        # A harness may change its working directory later.
        self.config = Path(config or os.environ.get("DOOR_CONFIG") or "door.toml").absolute()
        # With the flag, each command that the door advises has it too.
        self._flags = [f"--config={self.config}"] if config else []

    def start(self, scope: Scope, *arguments: str, follows_input: bool = False) -> Process:
        name = " ".join(["door", *(word for word in arguments[:2] if not word.startswith("-"))])
        variables = os.environ | {"DOOR_CONFIG": str(self.config), "DOOR_LOG_FORMAT": "text"}
        command = [self.binary, "--json", *self._flags, *arguments]
        return scope.start(name, command, follows_input=follows_input, variables=variables)

    def hold(self, scope: Scope, *arguments: str) -> tuple[Process, Any]:
        """A `door hold` that is ready, and what it printed."""
        process = self.start(scope, "hold", *arguments, follows_input=True)
        try:
            return process, process.first_line(START_WAIT)
        except BaseException:
            process.stop()
            raise


def _installed() -> str:
    """The wheel's own comes first, as its environment need not be on the PATH."""
    try:
        files = metadata.files("necessary-door") or []
    except metadata.PackageNotFoundError:
        files = []
    own = (os.path.normpath(file.locate()) for file in files if file.parts[-2:] == ("bin", "door"))
    found = next(filter(os.path.isfile, own), None) or shutil.which("door")
    if not found:
        raise DoorError("there is no `door` program. Install the wheel of necessary-door, or put one on the PATH")
    return found
