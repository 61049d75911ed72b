"""Which tasks a suite has recorded. It is kept with the allowlists, as it says which task may use which."""

import hashlib
import json
import os
import re
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal

from .. import files
from ..errors import DoorError

Phase = Literal["build", "agent", "verifier"]
PHASES: tuple[Phase, ...] = ("build", "agent", "verifier")

VERSION = 1
FILE_LIMIT = 200_000
"""In one task."""
NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,39}")
"""Of a suite. Dots part the names of its lists, so no two suites or tasks can share one."""


@dataclass
class Entry:
    digest: str
    """Of the task's files when they were recorded."""
    is_complete: bool = False
    """Whether there is no need to record it again."""
    blocked: list[str] = field(default_factory=list)
    """The digests of the files that it took and that needed an approval."""
    passed_with: list[str] = field(default_factory=list)
    """The policies of its lists when it last passed behind the door."""


@dataclass
class Manifest:
    allowlists: Path
    name: str
    tasks: dict[str, Entry] = field(default_factory=dict)

    @classmethod
    def read(cls, allowlists: Path, name: str, *, may_be_new: bool = False) -> "Manifest":
        if not NAME.fullmatch(name):
            raise DoorError(f"{name!r} is no suite's name. Use up to 40 letters, digits, `-` and `_`")
        manifest = cls(allowlists, name)
        if not manifest.path.exists():
            if not may_be_new:
                raise DoorError(f"there is no suite `{name}` in {manifest.path.parent}. Record it with `door-suite`")
            return manifest
        try:
            stored = json.loads(manifest.path.read_bytes())
            if stored["version"] != VERSION:
                raise DoorError(f"{manifest.path} is of a later release. Upgrade necessary-door")
            manifest.tasks = {task: Entry(**entry) for task, entry in stored["tasks"].items()}
        except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
            raise DoorError(f"cannot read {manifest.path}: {error}. Restore it, or remove it and record") from None
        return manifest

    @property
    def path(self) -> Path:
        return self.allowlists / "suites" / f"{self.name}.json"

    @property
    def base(self) -> str:
        return f"{self.name}.base"

    def list_of(self, task: str, phase: Phase) -> str:
        plain = re.sub(r"[^A-Za-z0-9_-]", "_", task)[:60]
        distinct = "" if plain == task else f".{hashlib.sha256(os.fsencode(task)).hexdigest()[:12]}"
        return f"{self.name}.{plain}{distinct}.{phase}"

    def task_with(self, digest: str) -> str | None:
        return next((task for task, entry in self.tasks.items() if entry.digest == digest), None)

    def save(self) -> None:
        self.path.parent.mkdir(exist_ok=True)
        tasks = {task: asdict(entry) for task, entry in sorted(self.tasks.items())}
        files.replace(self.path, json.dumps({"version": VERSION, "tasks": tasks}, indent=2) + "\n")


def digest_of(task: Path) -> str:
    """Of the paths and contents of a task's files, so that it is the same in any checkout. No link is followed."""
    whole, waiting, seen = hashlib.sha256(), [task], 0
    try:
        while waiting:
            path, seen = waiting.pop(), seen + 1
            if seen > FILE_LIMIT:
                raise DoorError(f"{task} has over {FILE_LIMIT} files. Pack some into an archive")
            if path.is_symlink() and path != task:
                content = b"link " + os.fsencode(path.readlink())
            elif path.is_dir():
                waiting += sorted(each for each in path.iterdir() if each.name not in (".git", "__pycache__"))
                continue
            elif path.is_file():
                with path.open("rb") as file:
                    content = b"file " + hashlib.file_digest(file, "sha256").hexdigest().encode()
            else:
                content = b"other"
            whole.update(os.fsencode(path.relative_to(task)) + b"\0" + content + b"\0")
    except OSError as error:
        raise DoorError(f"cannot read the task in {task}: {error}") from None
    return whole.hexdigest()
