"""Inspect's `--sandbox door`. Commands and files go through Inspect's own Docker sandbox."""

import contextlib
import inspect
import logging
import os
import secrets
import tempfile
import threading
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import yaml
from inspect_ai import Task
from inspect_ai._util.error import PrerequisiteError
from inspect_ai.log import transcript
from inspect_ai.solver._task_state import sample_state
from inspect_ai.util import ComposeConfig, SandboxEnvironment, SandboxEnvironmentConfigType, sandboxenv
from inspect_ai.util._sandbox.compose import is_docker_compatible_config, is_dockerfile
from inspect_ai.util._sandbox.docker.config import COMPOSE_GENERIC_YAML
from inspect_ai.util._sandbox.docker.docker import DockerSandboxEnvironment, resolve_config_environment
from inspect_ai.util._sandbox.docker.util import ComposeProject
from inspect_ai.util._sandbox.environment import sandbox_prebuilt
from rich.markup import escape

from . import docker, options, threads
from .account import Account
from .compose.bounds import Bounds
from .compose.images import Images
from .compose.plan import Build, Plan, Pull
from .compose.source import Source
from .compose.stack import Stack
from .door import Door
from .errors import DoorError
from .grants import Pass

logger = logging.getLogger(__name__)

Config = SandboxEnvironmentConfigType | None


class _Evaluation:
    """What the samples of one evaluation share: the door, and each plan and image, which are made once."""

    def __init__(self) -> None:
        self.door = Door()
        self.list = os.environ.get("DOOR_LIST") or "default"
        self.terms = options.flags(os.environ.get("DOOR_TERMS"))
        self.samples: set[_Sample] = set()
        self.is_closed = False
        self._builds: dict[Build | Pull, Account] = {}
        self._plans: dict[str, tuple[Plan, str]] = {}
        self._lock = threading.Lock()

    def open(self) -> None:
        docker.require()
        self.door.__enter__()
        self.images = Images(self.door, self._pass_to_build, options.names(os.environ.get("DOOR_LOCAL_IMAGES")))

    def plan(self, config: Config, metadata: dict[str, str]) -> tuple[Plan, str]:
        """With the name of the default service."""
        used = resolve_config_environment(config, metadata)
        passed = options.names(os.environ.get("DOOR_PASS_ENV"))
        variables = {name: os.environ[name] for name in passed if name in os.environ} | (used.env if used else {})
        key = repr((config, variables))
        with self._lock:
            if key not in self._plans:
                self._plans[key] = self._new_plan(config, variables)
            return self._plans[key]

    def builds_of(self, plan: Plan) -> list[Account]:
        origins = dict.fromkeys(service.origin for service in plan.services.values())
        return [self._builds[origin] for origin in origins if origin in self._builds]

    def close(self) -> None:
        self.is_closed = True
        with contextlib.ExitStack() as ending:
            ending.callback(self.door.close)
            for sample in list(self.samples):
                ending.callback(sample.close)

    def _new_plan(self, config: Config, variables: Mapping[str, str]) -> tuple[Plan, str]:
        job, root = self.door.job, os.environ.get("DOOR_TASK_ROOT")
        folder = Path(config).resolve().parent if isinstance(config, str) else Path.cwd()
        bounds = Bounds(Path(root).resolve() if root else folder, job.private)
        with _compose_file(config, job.folder) as file:
            # Unless the task has a Compose file, a `.env` is Inspect's own, with the keys to its models.
            source = Source([file], folder, variables, bounds, reads_dotenv=_is_compose_file(config))
            project = source.resolve(self.door.scope, job.folder)
        services = project.get("services") or {}
        default = next((name for name, service in services.items() if service.get("x-default")), "default")
        if default not in services:
            raise DoorError("no service is the default. Name one `default`, or give one `x-default: true`")
        for service in services.values():
            if sandbox_prebuilt() and service.get("image"):
                service.pop("build", None)
        return Plan.of(project, bounds, opened=default), default

    def _pass_to_build(self, origin: Build | Pull) -> Pass:
        name, own = f"inspect-build/{secrets.token_hex(6)}", os.environ.get("DOOR_BUILD_LIST")
        return Pass(name, own or self.list, (), lambda account: self._builds.update({origin: account}))


class _Sample:
    def __init__(self, evaluation: _Evaluation, task: str) -> None:
        self._evaluation = evaluation
        self._accounts: list[Account] = []
        self._builds: list[Account] = []
        state, unique = sample_state(), secrets.token_hex(6)
        sample, epoch = (state.sample_id, state.epoch) if state else ("", 1)
        # Revocation goes by name, so no retry or other run may share it.
        self.name = "/".join([options.name_part(task, 40), options.name_part(sample, 60), str(epoch), unique])
        labels = {"task": task, "sample": sample, "epoch": epoch, "uuid": state.uuid if state else ""}
        self._labels = [f"--label={key}={str(value)[:200]}" for key, value in labels.items()]
        # A task may have metadata of that name itself.
        self._key = "necessary_door" if state and "door" in state.metadata else "door"
        self.note({"sandbox": self.name})
        self.stack = Stack(evaluation.door.program, f"door-{unique}")
        evaluation.samples.add(self)

    def start(self, config: Config, metadata: dict[str, str]) -> dict[str, SandboxEnvironment]:
        evaluation = self._evaluation
        plan, default = evaluation.plan(config, metadata)
        images = evaluation.images.of(plan)
        self._builds = evaluation.builds_of(plan)
        grant = Pass(self.name, evaluation.list, [*self._labels, *evaluation.terms], self._accounts.append)
        running = self.stack.start(plan, images, grant)
        if default not in running:
            raise DoorError(f"the service {default} has ended. Give it a command that waits, like `tail -f /dev/null`")
        project = ComposeProject(self.stack.project, str(self.stack.file), sample_id=None, epoch=None, env=None)
        return {
            name: DoorSandboxEnvironment(
                name, project, plan.services[name].settings.get("working_dir") or images[name].working_dir, self
            )
            for name in sorted(running, key=lambda name: name != default)
        }

    def close(self) -> None:
        self._evaluation.samples.discard(self)
        self.stack.close()

    def note(self, entry: dict[str, Any]) -> None:
        if state := sample_state():
            state.metadata[self._key] = entry

    async def end(self) -> None:
        """Closes it, and puts its account into the sample's log."""
        try:
            await threads.to_its_end(self.close)
        finally:
            for account in self._accounts:
                self.note(account.as_json() | {"builds": [build.as_json() for build in self._builds]})
                if account.tripped:
                    transcript().info({"tripped": True, "sandbox": self.name}, source="door")
                    logger.warning("%s touched a tripwire", self.name)


_evaluation: ContextVar[_Evaluation | None] = ContextVar("door_evaluation", default=None)


@sandboxenv(name="door")
class DoorSandboxEnvironment(DockerSandboxEnvironment):
    """A service of a task's Dockerfile or Compose file, with the sample's pass as its only route."""

    def __init__(self, service: str, project: ComposeProject, working_dir: str, sample: _Sample) -> None:
        super().__init__(service, project, working_dir)
        self._sample = sample

    @classmethod
    def config_files(cls) -> list[str]:
        """Under `--sandbox door`, Inspect would prefer any of these in a task's folder to what the task names."""
        frame = inspect.currentframe()
        caller = frame.f_back if frame else None
        task = caller.f_locals.get("task") if caller and caller.f_code.co_name == "resolve_task_sandbox" else None
        if isinstance(task, Task) and (own := task.sandbox):
            if own.type == "docker" and isinstance(own.config, str):
                return [own.config]
            if is_docker_compatible_config(own.config):
                return []
        return super().config_files()

    @classmethod
    async def task_init_environment(cls, config: Config, metadata: dict[str, str]) -> dict[str, str]:
        """Images that depend on a sample are made when it starts."""
        return {}

    @classmethod
    async def task_init(cls, task_name: str, config: Config) -> None:
        evaluation, is_new = _evaluation.get(), False
        try:
            if not evaluation or evaluation.is_closed:
                evaluation, is_new = _Evaluation(), True
                await threads.until_cancelled(evaluation.open)
                _evaluation.set(evaluation)
            if not _depends_on_the_sample(config):
                await threads.until_cancelled(lambda: evaluation.images.of(evaluation.plan(config, {})[0]))
        except BaseException as error:
            # Inspect cleans up only after a start that succeeded.
            if evaluation and is_new:
                await threads.to_its_end(evaluation.close)
            if isinstance(error, DoorError):
                raise PrerequisiteError(escape(f"door: {error}")) from None
            raise

    @classmethod
    async def sample_init(
        cls, task_name: str, config: Config, metadata: dict[str, str]
    ) -> dict[str, SandboxEnvironment]:
        if not (evaluation := _evaluation.get()):
            raise DoorError("the sandbox `door` was not set up. Call its `task_init` first")
        sample = _Sample(evaluation, task_name)
        try:
            return await threads.until_cancelled(lambda: sample.start(config, metadata))
        except BaseException:
            with contextlib.suppress(DoorError):
                await sample.end()
            raise

    @classmethod
    async def sample_cleanup(
        cls, task_name: str, config: Config, environments: dict[str, SandboxEnvironment], interrupted: bool
    ) -> None:
        await next(iter(environments.values())).as_type(cls)._sample.end()

    @classmethod
    async def task_cleanup(cls, task_name: str, config: Config, cleanup: bool) -> None:
        """Nothing is kept, whatever `cleanup` says: it would end with this process anyway."""
        if evaluation := _evaluation.get():
            await threads.to_its_end(evaluation.close)

    @classmethod
    async def cli_cleanup(cls, id: str | None) -> None:
        print("The door removes its sandboxes by itself, however a run ends.")


@contextlib.contextmanager
def _compose_file(config: Config, scratch: Path) -> Iterator[Path]:
    """The task's own, or one like that which Inspect would make."""
    if _is_compose_file(config):
        yield Path(str(config)).resolve()
        return
    project = yaml.safe_load(COMPOSE_GENERIC_YAML)
    if isinstance(config, str):
        build = {"context": ".", "dockerfile": Path(config).resolve().name.replace("$", "$$")}
        del project["services"]["default"]["image"]
        project["services"]["default"]["build"] = build
    elif isinstance(config, ComposeConfig):
        project = config.model_dump(mode="json", by_alias=True, exclude_none=True)
    elif config is not None:
        raise DoorError(f"a {type(config).__name__} is no Dockerfile, Compose file or ComposeConfig. Give one of those")
    with tempfile.NamedTemporaryFile("w", dir=scratch, suffix=".yaml", encoding="utf-8") as file:
        yaml.safe_dump(project, file)
        file.flush()
        yield Path(file.name)


def _is_compose_file(config: Config) -> bool:
    return isinstance(config, str) and not is_dockerfile(config)


def _depends_on_the_sample(config: Config) -> bool:
    used = resolve_config_environment(config, {})
    return bool(used and "SAMPLE_METADATA_" in used.config_text)
