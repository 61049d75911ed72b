"""Runs one task's reference solution and tests in Harbor: with the recorder, or behind the door."""

import asyncio
import json
from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from harbor.models.trial.config import AgentConfig, EnvironmentConfig, TaskConfig, TrialConfig
from harbor.models.trial.result import TrialResult
from harbor.trial.hooks import HookCallback, TrialEvent, TrialHookEvent
from harbor.trial.trial import Trial

from ..errors import DoorError
from ..grants import Grant, Rehearsal
from ..harbor.environment import ACCOUNTS, DoorEnvironment
from .manifest import Phase

RECORDING_SLACK = 5
"""A task's time limits are multiplied by this while it is recorded, as locking a list counts against them."""


@dataclass
class Outcome:
    failure: str | None = None
    reports: list[Any] = field(default_factory=list)
    """Of each phase: the recorder's report, or the pass's account."""
    logs: Path | None = None


@dataclass
class _Recording:
    lists: Mapping[Phase, str]
    reports: list[Any]
    is_cancelled: bool = False


_recording: ContextVar[_Recording] = ContextVar("recording")


class RecordingEnvironment(DoorEnvironment):
    """It keeps none of the door's promises, so it starts only within `Trials.record`, and no `--env` can choose it."""

    def _choose_lists(self, task: Path, allowlists: Path) -> dict[Phase, str]:
        if not (recording := _recording.get(None)):
            raise DoorError("this environment is door-suite's own. Use necessary_door.harbor:DoorEnvironment")
        return dict(recording.lists)

    def _grant(self, phase: Phase) -> Grant:
        return Rehearsal(self._lists[phase], _recording.get().reports.append)

    def _abandons(self) -> bool:
        recording = _recording.get(None)
        return not recording or recording.is_cancelled


@dataclass(frozen=True)
class Trials:
    logs: Path
    config: Path
    local_images: Sequence[str]
    pass_env: Sequence[str]

    async def record(self, task: Path, lists: Mapping[Phase, str]) -> Outcome:
        recording = _Recording(lists, [])

        async def on_cancel(_: TrialHookEvent) -> None:
            recording.is_cancelled = True

        token = _recording.set(recording)
        try:
            outcome = await self._run(task, RecordingEnvironment, {}, RECORDING_SLACK, on_cancel)
        finally:
            _recording.reset(token)
        outcome.reports = recording.reports
        return outcome

    async def verify(self, task: Path, suite: str) -> Outcome:
        outcome = await self._run(task, DoorEnvironment, {"suite": suite}, 1, None)
        if outcome.logs and (path := outcome.logs / ACCOUNTS).exists():
            outcome.reports = json.loads(path.read_text())["passes"]
        return outcome

    async def _run(
        self, task: Path, kind: type, settings: dict[str, Any], slack: float, on_cancel: HookCallback | None
    ) -> Outcome:
        settings |= {"config": str(self.config), "local_images": self.local_images, "pass_env": self.pass_env}
        config = TrialConfig(
            task=TaskConfig(path=task),
            trials_dir=self.logs,
            timeout_multiplier=slack,
            agent=AgentConfig(name="oracle"),
            environment=EnvironmentConfig(import_path=f"{kind.__module__}:{kind.__name__}", kwargs=settings),
        )
        try:
            trial = await Trial.create(config)
        except (OSError, ValueError, RuntimeError) as error:
            return Outcome(f"Harbor does not take it: {error}")
        if on_cancel:
            trial.add_hook(TrialEvent.CANCEL, on_cancel)
        result = await trial.run()
        # Harbor swallows a cancellation that comes while an environment stops, and its last list is not yet locked.
        if (this := asyncio.current_task()) and this.cancelling():
            raise asyncio.CancelledError
        return Outcome(_failure(result), logs=trial.paths.trial_dir)


def _failure(result: TrialResult) -> str | None:
    errors = [result.exception_info, *(step.exception_info for step in result.step_results or ())]
    if error := next(filter(None, errors), None):
        return error.exception_message or error.exception_type
    rewards = (result.verifier_result.rewards if result.verifier_result else None) or {}
    # Beside `reward`, a verifier may report measures that are no verdicts.
    deciding = [rewards["reward"]] if "reward" in rewards else list(rewards.values())
    return None if deciding and min(deciding) >= 1 else f"its tests give its reference solution {json.dumps(rewards)}"
