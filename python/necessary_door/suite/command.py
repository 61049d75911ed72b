"""The command line of `door-suite`."""

import argparse
import asyncio
import contextlib
import dataclasses
import fcntl
import importlib.util
import json
import logging
import os
import shlex
import shutil
import signal
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from .. import docker, options
from ..door import Door
from ..errors import DoorError, printable
from . import table
from .lists import Allowlist
from .manifest import NAME, Manifest

WARNING = "FOR TRUSTED TASKS ONLY. Recording fetches whatever a task asks for, and runs no check first"
MOST_AT_ONCE = 64


def main(arguments: Sequence[str] | None = None) -> int:
    """0 if every task passes, 1 if one does not, 2 if nothing could be done, and 130 if it was interrupted."""
    asked, status = _parser().parse_args(arguments), 2
    try:
        rows = _run(asked)
        _report(asked, rows)
        status = int(any(row.state != "passes" for row in rows))
    except* (KeyboardInterrupt, asyncio.CancelledError):
        _say("interrupted. Run it again to go on")
        status = 130
    except* (DoorError, OSError) as errors:
        print(f"error: {DoorError(str(errors.exceptions[0]))}", file=sys.stderr)
    return status


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="door-suite",
        description="Record the Dockerfiles, reference solutions and tests of Harbor tasks, and then run each behind "
        f"the door. Run it again to resume, and after approving. {WARNING}.",
    )
    add = parser.add_argument
    add("folder", type=Path, help="a folder of tasks, or one task")
    add("--name", help="the suite's name, which starts those of its lists [default: the folder's]")
    add("--config", type=Path, metavar="FILE", help="the door's configuration [default: DOOR_CONFIG, or door.toml]")
    for flag, metavar, meaning in [
        ("--extends", "LIST", "have all its lists extend this one, for denials, tripwires and git's pins"),
        ("--agent-extends", "LIST", "have its agents' lists extend this one, for what an agent may need beside"),
        ("--local-image", "IMAGE", "let Dockerfiles start from this image of the engine's"),
        ("--pass-env", "NAME", "let Compose files read this variable"),
    ]:
        add(flag, action="append", default=[], metavar=metavar, help=f"{meaning}; repeat for more")
    add("--jobs", type=_at_once, default=2, metavar="N", help="how many tasks run at once [default: 2]")
    add("--logs", type=Path, default=Path("door-suite-logs"), metavar="DIR", help="for Harbor's [default: %(default)s]")
    add("--json", action="store_true", help="print the table as JSON")
    return parser


def _run(asked: argparse.Namespace) -> list[table.Row]:
    tasks = _tasks_in(asked.folder)
    asked.name = (
        options.name_part(asked.folder.resolve().name, 40).replace(".", "_") if asked.name is None else asked.name
    )
    if not NAME.fullmatch(asked.name):
        raise DoorError(f"{asked.name!r} is no suite's name. Use up to 40 letters, digits, `-` and `_`")
    _require_tools(tasks.values())
    door = Door(asked.config)
    _require_outside(tasks.values(), [door.program.config, asked.logs])
    _say(WARNING)
    if not (asked.config or os.environ.get("DOOR_CONFIG") or door.program.config.exists()):
        _say("writing door.toml, with the indexes that this machine uses")
        door.command("init")
    with door, _alone(door.job.allowlists):
        _require_outside(tasks.values(), door.job.private)
        for name in [*asked.extends, *asked.agent_extends]:
            if not Allowlist(door.job.allowlists, name).path.exists():
                raise DoorError(f"there is no allowlist `{name}` to extend. Make it with `door allow --list {name}`")
        return asyncio.run(_stages(asked, door, tasks))


async def _stages(asked: argparse.Namespace, door: Door, tasks: dict[str, Path]) -> list[table.Row]:
    # Harbor takes seconds to load, and is an extra. No model is called, so it needs no prices from the network.
    os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "True")
    from harbor.utils.logger import logger

    from .run import Run
    from .trials import Trials

    # Each trial's folder has its log, and the table has the causes.
    for handler in logger.handlers:
        handler.setLevel(logging.CRITICAL)
    if this := asyncio.current_task():
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, this.cancel)
    return await Run(
        door=door,
        manifest=Manifest.read(door.job.allowlists, asked.name, may_be_new=True),
        trials=Trials(asked.logs.absolute() / asked.name, door.program.config, asked.local_image, asked.pass_env),
        tasks=tasks,
        extends={"build": asked.extends, "agent": asked.extends + asked.agent_extends, "verifier": asked.extends},
        at_once=asked.jobs,
        say=_say,
    ).rows()


def _tasks_in(folder: Path) -> dict[str, Path]:
    if not folder.is_dir():
        raise DoorError(f"{folder} is no folder. Give one that holds Harbor tasks")
    candidates = [folder.resolve()] if (folder / "task.toml").is_file() else sorted(folder.resolve().iterdir())
    if not (tasks := {each.name: each for each in candidates if (each / "task.toml").is_file()}):
        raise DoorError(f"neither {folder} nor a folder in it has a task.toml. Give one that holds Harbor tasks")
    return tasks


def _require_tools(tasks: Iterable[Path]) -> None:
    """Otherwise every task would fail for the same reason."""
    if not importlib.util.find_spec("harbor"):
        raise DoorError("this needs Harbor, and so Python 3.12. Install necessary-door with the extra `harbor`")
    docker.require()
    if not shutil.which("buildah") and any((task / "environment/Dockerfile").exists() for task in tasks):
        raise DoorError("a build needs buildah, which is not on the PATH. Install your system's package of that name")


def _require_outside(tasks: Iterable[Path], written: Iterable[Path]) -> None:
    """A task is known by its files, so nothing that a run writes may be among them."""
    folders = {task.resolve() for task in tasks}
    for path in map(Path.resolve, written):
        for task in folders.intersection([path, *path.parents]):
            raise DoorError(
                f"{path} is in the task {task}, which would change with every run. Run this from a folder outside "
                "it, and keep the door's files and the logs there"
            )


@contextlib.contextmanager
def _alone(allowlists: Path) -> Iterator[None]:
    """The door locks the allowlists' own folder for each command, so this takes the one in it."""
    (suites := allowlists / "suites").mkdir(parents=True, exist_ok=True)
    held = os.open(suites, os.O_RDONLY)
    try:
        try:
            fcntl.flock(held, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise DoorError(f"another door-suite is changing {allowlists}. Wait for it, or end it") from None
        yield
    finally:
        os.close(held)


def _report(asked: argparse.Namespace, rows: list[table.Row]) -> None:
    if asked.json:
        print(json.dumps({"suite": asked.name, "tasks": list(map(dataclasses.asdict, rows))}, indent=2))
        return
    approve = ["door", "approve", "--pending", "--all-lists", *([f"--config={asked.config}"] if asked.config else [])]
    run = ["harbor", "run", "--path", str(asked.folder), "--env", "necessary_door.harbor:DoorEnvironment"]
    settings = {"suite": asked.name, "config": asked.config}
    settings |= {"local_images": ",".join(asked.local_image), "pass_env": ",".join(asked.pass_env)}
    run += [word for name, value in settings.items() if value for word in ["--ek", f"{name}={value}"]]
    print(table.render(rows, printable(shlex.join(approve)), printable(shlex.join([*run, "--agent", "AGENT"]))))


def _at_once(text: str) -> int:
    if not text.isdecimal() or not 1 <= int(text) <= MOST_AT_ONCE:
        raise argparse.ArgumentTypeError(f"give a number from 1 to {MOST_AT_ONCE}")
    return int(text)


def _say(text: str) -> None:
    print(f"door-suite: {printable(text)}", file=sys.stderr, flush=True)
