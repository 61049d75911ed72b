"""The operator's `--ek` settings."""

import difflib
import shlex
from collections.abc import Collection
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from .. import options
from ..errors import DoorError
from ..suite.manifest import Manifest, Phase, digest_of


@dataclass(frozen=True)
class Settings:
    config: str | None = None
    list: str | None = None
    build_list: str | None = None
    agent_list: str | None = None
    verifier_list: str | None = None
    suite: str | None = None
    terms: options.Many = None
    local_images: options.Many = None
    pass_env: options.Many = None

    @classmethod
    def take(cls, given: dict[str, Any]) -> "Settings":
        """Removes its own from `given`. Harbor makes a number of `--ek list=2026`."""
        own = {field.name: given.pop(field.name) for field in fields(cls) if field.name in given}
        plain: dict[str, Any] = {name: str(value) for name, value in own.items() if isinstance(value, int | float)}
        return cls(**own | plain)

    def require_no_others(self, others: Collection[str]) -> None:
        """Harbor passes over a setting that nothing takes, and a misspelt list would become the default one."""
        known = [field.name for field in fields(self)]
        for name in others:
            likely = difflib.get_close_matches(name, known, n=1) or known
            raise DoorError(f"the door has no setting `{name}`. Give {', '.join(likely)}")

    def lists(self, task: Path, allowlists: Path) -> dict[Phase, str]:
        """Nothing that a task says of itself chooses these: a suite knows its tasks by the digest of their files."""
        named: dict[Phase, str | None]
        named = {"build": self.build_list, "agent": self.agent_list, "verifier": self.verifier_list}
        if self.suite is None:
            return {phase: name or self.list or "default" for phase, name in named.items()}
        if self.list:
            raise DoorError("`suite` and `list` both name every phase's list. Give one of them")
        manifest = Manifest.read(allowlists, self.suite)
        if not (known := manifest.task_with(digest_of(task))):
            command = ["door-suite", "--name", self.suite, str(task)]
            command += [f"--config={self.config}"] if self.config else []
            command += [f"--local-image={image}" for image in options.names(self.local_images)]
            command += [f"--pass-env={name}" for name in options.names(self.pass_env)]
            raise DoorError(
                f"the suite `{self.suite}` has not recorded the files that are now in {task}. If you trust them, run "
                f"`{shlex.join(command)}`"
            )
        return {phase: name or manifest.list_of(known, phase) for phase, name in named.items()}
