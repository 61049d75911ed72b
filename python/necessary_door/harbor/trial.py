"""What an environment must know of its trial, and is not told."""

import inspect
from types import FrameType

from harbor.agents.installed.base import BaseInstalledAgent
from harbor.models.task.config import VerifierEnvironmentMode
from harbor.models.task.verifier_mode import resolve_step_verifier_mode, resolve_task_verifier_mode
from harbor.trial.trial import Trial

from ..errors import DoorError


def calling_trial() -> Trial | None:
    """The trial that is making an environment.

    Harbor tells an environment of no phase unless the task's network policy changes, but a trial has hooks for each.
    """
    frame: FrameType | None = inspect.currentframe()
    while frame:
        if isinstance(owner := frame.f_locals.get("self"), Trial):
            return owner
        frame = frame.f_back
    return None


def has_agent_environment(trial: Trial) -> bool:
    """Any that it makes from then on is a verifier's."""
    return hasattr(trial, "agent_environment")


def verifies_in_place(trial: Trial) -> bool:
    """Whether the verifier that is starting runs in the agent's container."""
    config = trial.task.config
    if not config.steps:
        return resolve_task_verifier_mode(config) == VerifierEnvironmentMode.SHARED
    step = config.steps[len(trial.result.step_results or ()) - 1]
    return resolve_step_verifier_mode(config, step) == VerifierEnvironmentMode.SHARED


def require_agents_outside(trial: Trial) -> None:
    for agent in (trial.agent, trial.user_agent):
        if isinstance(agent, BaseInstalledAgent):
            raise DoorError(
                f"the agent {agent.name()} calls its model from inside the sandbox, and the door gives no route to a "
                "model. Use an agent that runs beside Harbor, such as terminus-2"
            )
