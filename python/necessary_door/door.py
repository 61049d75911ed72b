"""The library's entry point."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from .account import Account
from .errors import DoorError
from .grants import Pass
from .network import Network
from .process import Process, Scope
from .program import WORK_WAIT, PathLike, Program
from .sandbox import Sandbox

Accounts = list[Account]


@dataclass(frozen=True)
class Job:
    """What `door hold door` keeps."""

    process: Process
    folder: Path
    """For scratch files."""
    label: str
    """Images that have it are removed at the end."""
    allowlists: Path
    private: tuple[Path, ...]
    """The door's own files and folders."""


class Door:
    """The running door of a configuration, or else one that is started while it is needed.

    `with Door() as door` keeps it open between sandboxes. `config` is by default `DOOR_CONFIG`, or `door.toml` in the
    working directory, and `binary` the one that came with this package.
    """

    def __init__(self, config: PathLike | None = None, *, binary: PathLike | None = None) -> None:
        self.program = Program(config, binary)
        self.scope = Scope()
        self._job: Job | None = None

    def __enter__(self) -> Self:
        if self._job:
            raise DoorError("this Door is open already. Share it, or make another")
        process, held = self.program.hold(self.scope, "door")
        private = tuple(map(Path, held["private"]))
        self._job = Job(process, Path(held["folder"]), held["label"], Path(held["allowlists"]), private)
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
        self.scope = Scope()

    def close(self) -> None:
        """For good, and from any thread. A door that was started for this closes once nothing else needs it."""
        self._job = None
        self.scope.close()

    @property
    def job(self) -> Job:
        if not self._job:
            raise DoorError("the door is not open. Use it in `with Door() as door`")
        return self._job

    def command(self, *arguments: str, statuses: Sequence[int] = (0,)) -> Any:
        """Runs a command such as `("sandbox", "list")`, and gives its JSON: a list, if it prints several or none."""
        process = self.program.start(self.scope, *arguments)
        try:
            result = process.wait(WORK_WAIT)
        finally:
            process.stop()
        documents = result.documents()
        if result.status not in statuses or (result.status and not documents):
            raise result.error()
        return documents[0] if len(documents) == 1 else documents

    @contextlib.contextmanager
    def sandbox(
        self,
        name: str,
        *,
        list: str = "default",
        deny: Sequence[str] = (),
        as_of: str | None = None,
        max_requests: int | None = None,
        max_bytes: int | str | None = None,
        ttl: str | None = None,
        labels: Mapping[str, str] | None = None,
        hosts: Sequence[str] = (),
        volumes: Sequence[str] = (),
    ) -> Iterator[Sandbox]:
        """A pass and its relay, which end on any exit, and even if this process is killed.

        The terms are those of `door sandbox create`. `hosts` are further names for loopback, and `volumes` are mounts
        that are given and checked as for `door run`.
        """
        if any(isinstance(many, str) for many in (deny, hosts, volumes)):
            raise DoorError("`deny`, `hosts` and `volumes` each take a list, and not one string")
        single = {"as-of": as_of, "max-requests": max_requests, "max-bytes": max_bytes, "ttl": ttl}
        terms = [
            *(f"--{flag}={value}" for flag, value in single.items() if value is not None),
            *(f"--deny={pattern}" for pattern in deny),
            *(f"--label={key}={value}" for key, value in (labels or {}).items()),
        ]
        accounts: Accounts = []
        with contextlib.closing(Scope()) as scope:
            network = Network(self.program, scope, hosts, volumes)
            relay = network.admit(Pass(name, list, terms, accounts.append))
            try:
                yield Sandbox(name, network, relay, accounts)
            finally:
                network.dismiss()
                network.end()
