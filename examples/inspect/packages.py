"""An ordinary task, which knows nothing of the door. In this folder:

door allow pypi:six oci:python:3.12-bookworm
inspect eval packages.py --sandbox door --model MODEL
"""

from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.scorer import includes
from inspect_ai.solver import generate, use_tools
from inspect_ai.tool import bash


@task
def packages() -> Task:
    return Task(
        dataset=[
            Sample(id="version", input="Install the Python package six. Which version is it?", target="1.17.0"),
            Sample(id="author", input="Install the Python package six. Who is its author?", target="Peterson"),
        ],
        solver=[use_tools(bash(timeout=180)), generate()],
        scorer=includes(),
        sandbox="docker",
        message_limit=20,
    )
