"""A network of loopback alone, and the passes that it has one after another."""

import threading
from collections.abc import Sequence
from pathlib import Path
from typing import TypedDict

from .grants import Grant, Pass
from .process import Process, Scope
from .program import START_WAIT, WORK_WAIT, Program


class Mount(TypedDict):
    source: str
    target: str
    writable: bool


class Network:
    """`door hold network`. It ends with its scope, and so do the containers and volumes that have its label."""

    def __init__(self, program: Program, scope: Scope, hosts: Sequence[str], volumes: Sequence[str]) -> None:
        self._program, self._scope = program, scope
        self._lock = threading.Lock()
        self._open: tuple[Grant, Process] | None = None
        flags = [*(f"--host={host}" for host in hosts), *(f"--volume={volume}" for volume in volumes)]
        self.process, held = program.hold(scope, "network", *flags)
        self.mode: str = held["network"]
        self.label: str = held["label"]
        self.folder = Path(held["folder"])
        self.variables: dict[str, str] = held["variables"]
        self.unset: list[str] = held["unset"]
        self.mounts: list[Mount] = held["mounts"]
        self.volumes: dict[str, list[Mount]] = dict(zip(volumes, held["volumes"], strict=True))
        """Each that was asked for, with the mounts that cover the door's files in it."""

    def admit(self, grant: Grant) -> str:
        """For a network that has no pass. Gives the name of the relay's container."""
        # A rehearsal goes on to lock its list after the end of its input, so only a signal stops it.
        arguments = [*grant.arguments("hold"), "--", str(self.folder)]
        process = self._program.start(self._scope, *arguments, follows_input=isinstance(grant, Pass))
        first = process.first_line(START_WAIT)
        if "relay" not in first:
            raise process.finish().error()
        with self._lock:
            self._open = grant, process
        return str(first["relay"])

    def dismiss(self) -> None:
        """Ends the pass, if it has one, and hands over its account. The network then has no route."""
        with self._lock:
            ending, self._open = self._open, None
        if ending:
            grant, process = ending
            grant.settle(process.finish(WORK_WAIT))

    def end(self) -> None:
        """Raises if something of it could not be removed."""
        self.process.finish().checked()
