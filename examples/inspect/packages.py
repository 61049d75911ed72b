"""A small task behind the door. Start that with `examples/docker/up`, then run `inspect eval packages.py`."""

from pathlib import Path

from door_sandbox import HOST, Door
from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.scorer import includes
from inspect_ai.solver import generate, use_tools
from inspect_ai.tool import bash

COMPOSE = Path(__file__).resolve().parents[1] / "docker" / "sandbox-compose.yaml"


@task
def packages(probe: str = "") -> Task:
    """`probe` holds arguments for `door probe`, such as `--target 192.0.2.1:443`."""
    door = Door(probe=[*HOST, *probe.split()])
    return Task(
        dataset=[
            Sample(id="version", input="Install the Python package six. Which version is it?", target="1.17.0"),
            Sample(id="author", input="Install the Python package six. Who is its author?", target="Peterson"),
        ],
        setup=door.enter(),
        solver=[use_tools(bash(timeout=180)), generate()],
        scorer=includes(),
        cleanup=door.leave,
        sandbox=("docker", str(COMPOSE)),
        message_limit=20,
    )
