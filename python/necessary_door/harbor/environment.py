"""Harbor's Docker environment, with a pass for each phase of a trial."""

import contextlib
import dataclasses
import inspect
import json
import os
import threading
from collections.abc import Generator, Sequence
from pathlib import Path
from typing import Any

from harbor.constants import MAIN_SERVICE_NAME
from harbor.environments.base import BaseEnvironment, ExecResult
from harbor.environments.capabilities import EnvironmentCapabilities
from harbor.environments.definition import should_use_prebuilt_docker_image
from harbor.environments.docker import (
    ENV_COMPOSE_NAME,
    write_env_compose_file,
    write_mounts_compose_file,
    write_resources_compose_file,
)
from harbor.environments.docker.docker import DockerEnvironment, _sanitize_docker_compose_project_name
from harbor.environments.docker.runtime import DOCKER_RUNTIME, ContainerRuntime
from harbor.models.task.config import NetworkMode, NetworkPolicy
from harbor.models.trial.config import ResourceMode
from harbor.trial.hooks import TrialEvent, TrialHookEvent

from .. import docker, files, options, threads
from ..account import Account
from ..compose.bounds import Bounds
from ..compose.images import Images
from ..compose.plan import Plan
from ..compose.source import Source
from ..compose.stack import Stack
from ..door import Door
from ..errors import DoorError
from ..grants import Grant, Pass
from ..suite.manifest import Phase
from . import trial
from .settings import Settings

ACCOUNTS = "door.json"
"""In a trial's folder."""

_HARBORS = {
    name for base in (BaseEnvironment, DockerEnvironment) for name in inspect.signature(base.__init__).parameters
}
_writing = threading.Lock()


class DoorEnvironment(DockerEnvironment):
    """Building, the agent and the verifier each get a pass, which `door.json` in the trial's folder accounts for."""

    def __init__(self, *arguments: Any, **given: Any) -> None:
        self._settings = Settings.take(given)
        self._unknown_settings = given.keys() - _HARBORS
        super().__init__(*arguments, **given)
        self._trial = trial.calling_trial()
        self._is_verifiers = bool(self._trial and trial.has_agent_environment(self._trial))
        self._phase: Phase = "verifier" if self._is_verifiers else "agent"
        self._admitted: Phase | None = None
        self._verifier_is_next = self._has_started = self._is_stopping = False
        self._turn = threading.Lock()
        self._door: Door | None = None
        self._stack: Stack | None = None
        if self._trial and not self._is_verifiers:
            self._trial.add_hook(TrialEvent.VERIFICATION_START, self._on_verification)

    @classmethod
    def preflight(cls) -> None:
        try:
            docker.require()
        except DoorError as error:
            raise SystemExit(f"door: {error}") from None

    @classmethod
    def runtime(cls) -> ContainerRuntime:
        """Compose would otherwise take settings of its own from a task's `.env`."""
        return dataclasses.replace(DOCKER_RUNTIME, compose=(*DOCKER_RUNTIME.compose, f"--env-file={os.devnull}"))

    @property
    def capabilities(self) -> EnvironmentCapabilities:
        """No host is ever reached, so no list of hosts is ever exceeded."""
        network = [name for name in EnvironmentCapabilities.model_fields if "network" in name or "internet" in name]
        return EnvironmentCapabilities(gpus=True, mounted=True, docker_compose=True, **dict.fromkeys(network, True))

    @staticmethod
    def _requires_egress_control(
        *, startup_network_policy: NetworkPolicy, phase_network_policies: Sequence[NetworkPolicy]
    ) -> bool:
        """Harbor's own sidecar has a network, and pulls its images past the door."""
        return False

    async def start(self, force_build: bool) -> None:
        try:
            await self._start(force_build)
        except BaseException as error:
            if isinstance(error, DoorError):
                # Harbor shows only the names of a job's errors.
                self.logger.error("door: %s: %s", self._name(), error)
            with contextlib.suppress(DoorError):
                await self.stop(delete=True)
            raise

    async def _start(self, force_build: bool) -> None:
        self._settings.require_no_others(self._unknown_settings)
        if self._trial and not self._is_verifiers:
            trial.require_agents_outside(self._trial)
        policies = [self.network_policy, *self._phase_network_policies]
        if any(policy.network_mode == NetworkMode.ALLOWLIST for policy in policies):
            self.logger.warning("door: %s gets the door's list, and none of its `allowed_hosts`", self._name())
        door = self._door = Door(self._settings.config)
        stack = self._stack = Stack(door.program, _sanitize_docker_compose_project_name(self.session_id))
        await threads.until_cancelled(door.__enter__)
        task = self._trial.task.task_dir if self._trial else self.environment_dir.resolve().parent
        self._lists = await threads.until_cancelled(lambda: self._choose_lists(task, door.job.allowlists))

        source = self._source(task, door, force_build)
        images = Images(door, lambda _: self._grant("build"), options.names(self._settings.local_images))
        phase = self._wanted()

        def run() -> list[str]:
            plan = Plan.of(source.resolve(stack.scope, door.job.folder), source.bounds)
            return stack.start(plan, images.of(plan), self._grant(phase) if phase else None)

        if MAIN_SERVICE_NAME not in await threads.until_cancelled(run):
            raise DoorError(f"the service {MAIN_SERVICE_NAME} has ended. Give it a command that waits")
        self._admitted, self._has_started = phase, True
        await self.ensure_dirs(self._mount_targets(writable_only=True))
        await self._upload_environment_dir_after_start()

    def _source(self, task: Path, door: Door, force_build: bool) -> Source:
        """The files that Harbor would give Compose, with its own in a folder that the door removes."""
        self._use_prebuilt = should_use_prebuilt_docker_image(
            self.environment_dir, docker_image=self.task_env_config.docker_image, force_build=force_build
        )
        folder = door.job.folder
        self._mounts_compose_path = write_mounts_compose_file(folder / "mounts.json", list(self._host_mounts))
        self._env_compose_path = write_env_compose_file(folder / ENV_COMPOSE_NAME, self._startup_env())
        self._resources_compose_path = self._write_resources(folder / "resources.json")
        passed = {name: os.environ[name] for name in options.names(self._settings.pass_env) if name in os.environ}
        binds = [mount for mount in self._host_mounts if mount["type"] == "bind"]
        given = [Path(mount["source"]).absolute() for mount in binds if not mount.get("read_only")]
        lent = [Path(mount["source"]).absolute() for mount in binds if mount.get("read_only")]
        return Source(
            files=[path.resolve() for path in super()._docker_compose_paths],
            folder=self.environment_dir.resolve(),
            variables=passed | super()._compose_env_vars(include_os_env=False),
            bounds=Bounds(task, door.job.private, given, lent),
        )

    def _write_resources(self, path: Path) -> Path:
        """Harbor's own way runs Compose on the task's file, which is not checked yet."""
        auto = ResourceMode.LIMIT
        return write_resources_compose_file(
            path,
            cpu_request=self._resource_request_value("cpu", auto_mode=auto),
            cpu_limit=self._resource_limit_value("cpu", auto_mode=auto),
            memory_request_mb=self._resource_request_value("memory", auto_mode=auto),
            memory_limit_mb=self._resource_limit_value("memory", auto_mode=auto),
            gpus=self._effective_gpus,
        )

    async def stop(self, delete: bool) -> None:
        """Nothing is kept, whatever `delete` says: it would end with this process anyway."""
        self._is_stopping = True
        try:
            if self._has_started and self._stack:
                await self.prepare_logs_for_host()
        finally:
            door, stack, self._door, self._stack = self._door, self._stack, None, None

            def close() -> None:
                with contextlib.ExitStack() as ending:
                    if door:
                        ending.callback(door.close)
                    if stack:
                        ending.callback(stack.close, abandons=self._abandons())

            await threads.to_its_end(close)

    async def attach(self) -> None:
        raise DoorError("attaching would end the sandbox's pass. Use `docker exec` from another terminal")

    async def download_dir(self, source_dir: str, target_dir: Path | str) -> None:
        """Harbor asks even an environment that never started for its logs, and would bury the cause in errors."""
        if self._has_started:
            await super().download_dir(source_dir, target_dir)

    @contextlib.contextmanager
    def with_default_user(self, user: str | int | None) -> Generator[None, None, None]:
        """A verifier runs within one of these, so its list ends before a next step's setup."""
        before = self._phase
        if self._verifier_is_next:
            self._phase, self._verifier_is_next = "verifier", False
        try:
            with super().with_default_user(user):
                yield
        finally:
            self._phase = before

    async def _on_verification(self, _: TrialHookEvent) -> None:
        if self._trial and trial.verifies_in_place(self._trial):
            await self._admit(None)
            self._verifier_is_next = True

    async def _apply_network_policy(self, network_policy: NetworkPolicy) -> None:
        if network_policy.network_mode == NetworkMode.NO_NETWORK:
            await self._admit(None)

    async def _compose_exec(self, command: str, **given: Any) -> ExecResult:
        if not self._is_stopping:
            await self._admit(self._wanted())
        return await super()._compose_exec(command, **given)

    def _wanted(self) -> Phase | None:
        return None if self._network_disabled or self._verifier_is_next else self._phase

    async def _admit(self, phase: Phase | None) -> None:
        """Gives the network this phase's pass, or none."""

        # The turn is taken in the thread, as that goes on when a phase's time limit cancels this.
        def switch() -> None:
            with self._turn:
                if phase == self._admitted:
                    return
                network, self._admitted = self._running().network, None
                network.dismiss()
                if phase:
                    network.admit(self._grant(phase))
                self._admitted = phase

        await threads.until_cancelled(switch)

    @property
    def _docker_compose_paths(self) -> list[Path]:
        return [self._running().file]

    def _compose_env_vars(self, include_os_env: bool = True) -> dict[str, str]:
        return docker.variables()

    def _running(self) -> Stack:
        if not self._stack or not self._has_started:
            raise DoorError(f"the sandbox of {self._name()} is not running")
        return self._stack

    def _choose_lists(self, task: Path, allowlists: Path) -> dict[Phase, str]:
        return self._settings.lists(task, allowlists)

    def _grant(self, phase: Phase) -> Grant:
        terms = () if phase == "build" else options.flags(self._settings.terms)
        labels = [f"--label=trial={self._name()}", f"--label=phase={phase}"]
        return Pass(f"{self._name()}/{phase}", self._lists[phase], [*labels, *terms], lambda it: self._keep(phase, it))

    def _abandons(self) -> bool:
        """Whether to stop without the last pass's account."""
        return False

    def _name(self) -> str:
        return options.name_part(self._trial.config.trial_name if self._trial else self.session_id, 110)

    def _keep(self, phase: Phase, account: Account) -> None:
        """A separate verifier's environment adds to the agent's file."""
        for line in account.text:
            self.logger.debug("%s", line)
        if account.tripped:
            self.logger.warning("door: %s touched a tripwire", account.sandbox)
        path = self.trial_paths.trial_dir / ACCOUNTS
        with _writing:
            passes = json.loads(path.read_text())["passes"] if path.exists() else []
            passes.append({"phase": phase} | account.as_json())
            files.replace(
                path, json.dumps({"tripped": any(it["tripped"] for it in passes), "passes": passes}, indent=2)
            )
