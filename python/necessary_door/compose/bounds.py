"""Which of the host's files a task may name."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ..errors import DoorError


@dataclass(frozen=True)
class Bounds:
    root: Path
    """The task's folder."""
    private: Sequence[Path]
    """The door's own files, which may lie in it."""
    given: Sequence[Path] = ()
    """What the harness or the operator mounts. A task may mount just these too, and write to them."""
    lent: Sequence[Path] = ()
    """The same, for those that are only to be read."""

    def inside(self, path: str | Path, what: str) -> Path:
        """`path` without links."""
        real = _real(path)
        if not Path(path).is_absolute() or not real.is_relative_to(_real(self.root)):
            raise DoorError(f"{what} is {path}, which is outside the task's folder, {self.root}. Move it there")
        if any(real.is_relative_to(_real(own)) for own in self.private):
            raise DoorError(f"{what} is {path}, which is the door's own. Name another")
        return real

    def mountable(self, path: str, what: str, *, writable: bool) -> Path:
        if _real(path) in map(_real, self.given):
            return _real(path)
        real = _real(path) if _real(path) in map(_real, self.lent) else self.inside(path, what)
        if writable:
            raise DoorError(f"{what} is {path}, through which samples could write to each other. Add :ro")
        return real


def _real(path: str | Path) -> Path:
    try:
        return Path(os.path.realpath(path))
    except ValueError:
        raise DoorError(f"{path} is no path") from None
