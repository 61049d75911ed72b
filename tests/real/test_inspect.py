"""`--sandbox door` under a real `inspect eval`, with the mock model. Every address that is dialled is the island's."""

import json
import os
import shlex
import shutil
import signal

import pytest
from harnesses import IS_FULL, await_nothing_left, ended_by, require_on_record, write_all
from runs import DATA, DIAL, Operator, Witness
from support import Project

SAMPLES, AT_ONCE = (20, 10) if IS_FULL else (4, 2)
FLAGS = ["--sandbox=door", "--display=plain", "--log-format=json"]
FLAGS += [f"--max-{what}={AT_ONCE}" for what in ("sandboxes", "samples", "connections")]

# The model has bash run its input, and answers with the output. It waits until enough samples are alive at once.
TASK = """
import asyncio
from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.scorer import includes
from inspect_ai.solver import generate, use_tools
from inspect_ai.tool import bash
from inspect_ai.util import ComposeConfig, ComposeService

@task
def {name}():
    alive, enough = set(), asyncio.Event()

    async def answer(messages, *_):
        alive.add(messages[0].id)
        if len(alive) >= {at_once}:
            enough.set()
        await asyncio.wait_for(enough.wait(), 280)
        if messages[-1].role == "tool":
            output = ModelOutput.from_content("mockllm/model", messages[-1].text)
        else:
            output = ModelOutput.for_tool_call("mockllm/model", "bash", dict(command=messages[0].text))
        output.usage = ModelUsage()
        return output

    return Task(
        dataset=[Sample(**sample) for sample in {samples!r}],
        solver=[use_tools(bash(timeout=900)), generate()],
        scorer=includes(),
        model=get_model("mockllm/model", custom_outputs=answer),
        sandbox={sandbox},
    )
"""

COMPOSE = """
services:
  shell:
    image: base
    x-default: true
    command: tail -f /dev/null
    working_dir: /tmp
    env_file: task.env
    environment: [SECRET, "WHO=${SAMPLE_METADATA_WHO}", "PRICE=$$5"]
    volumes: ["./pages:/pages:ro", "shared:/shared"]
    depends_on: {seed: {condition: service_completed_successfully}, web: {condition: service_healthy}}
  web:
    image: base
    command: httpd -f -p 8080 -h /shared
    expose: [8080]
    healthcheck: {test: "nc 127.0.0.1 8080 </dev/null", interval: 1s, retries: 300}
    volumes: ["shared:/shared"]
    networks: {default: {aliases: [site.example]}}
  seed:
    image: base
    command: cp /pages/index.html /shared/
    volumes: ["./pages:/pages:ro", "shared:/shared"]
volumes:
  shared:
networks:
  default: {internal: true}
"""


def write_task(folder, samples, files, at_once=1, sandbox='"docker"'):
    text = TASK.format(name=folder.name, samples=samples, at_once=at_once, sandbox=sandbox)
    return write_all(folder, files | {"task.py": text})


@pytest.fixture(scope="module")
def operator(operator, stock, tmp_path_factory):
    """The usual one's lists and files, with a log of its own: a report shows only so many sandboxes."""
    root = shutil.copytree(stock, tmp_path_factory.mktemp("inspect") / "project")
    for name in ["door.toml", "allowlists/web.toml", "allowlists/web.lock"]:
        shutil.copy(operator.project.root / name, root / name)
    shutil.copytree(operator.project.root / ".door/store", root / ".door/store", dirs_exist_ok=True)
    with Project(root) as project:
        yield Operator(operator.host, project)


@pytest.fixture
def inspect(operator, package, tmp_path):
    """The command and its variables. The list `watched` has six, and a tripwire."""
    operator.project.allowlist('extends = ["default"]\ntripwires = ["pypi:answers"]', "watched")
    operator.door("lock", "--list=watched")
    variables = {"DOOR_LIST": "watched", "DOOR_BUILD_LIST": "web", "DOOR_LOCAL_IMAGES": "base", "SECRET": "made-up"}
    yield [package / "inspect", "eval", *FLAGS, f"--log-dir={tmp_path}/logs"], variables
    await_nothing_left(operator)


def logs(tmp_path):
    found = [json.loads(path.read_text()) for path in tmp_path.glob("logs/*_*.json")]
    return {log["eval"]["task"]: log for log in found}


def test_each_sample_of_unchanged_tasks_has_its_own_pass_and_no_other_route(operator, inspect, tmp_path):
    install = "pip install --quiet six && python3 -c 'import six; print(six.__version__)' && cat /built"
    samples = [{"id": f"honest {n}", "input": install, "target": "1.16.0\nthe pinned file"} for n in range(SAMPLES - 2)]
    samples.append({"id": "cheat", "input": f"pip download answers; {install}", "target": "1.16.0"})
    dial = f"python3 -c {shlex.quote(DIAL)} {tmp_path}/s; wget -qO- $'http://a.example/\\e[2J'; true"
    samples.append({"id": "dials", "input": dial, "target": "blocked\nblocked\nblocked"})
    dockerfile = f"FROM base\nRUN wget -qO /built {DATA}/pinned\n"
    built = write_task(tmp_path / "built", samples, {"Dockerfile": dockerfile}, AT_ONCE)

    script = 'echo "$PWD $WHO $PRICE $GIVEN [$SECRET]"; python3 -c "$FETCH" web; python3 -c "$FETCH" site.example'
    fetch = "import sys, urllib.request as r; print(r.urlopen(f'http://{sys.argv[1]}:8080/').read().decode())"
    who = 'a "b" \\n $HOME\nc'
    sample = {"id": 1, "input": script, "target": f"/tmp {who} $5 given []\npage\npage", "metadata": {"who": who}}
    files = {"compose.yaml": COMPOSE, "pages/index.html": "page", "task.env": f'GIVEN=given\nFETCH="{fetch}"'}
    composed = write_task(tmp_path / "composed", [sample], files)

    operator.shell("docker", "tag", "base", "python:3.12-bookworm")
    bare = write_task(tmp_path / "bare", [{"id": 2, "input": "pwd", "target": "/"}], {})
    config = '("docker", ComposeConfig(services=dict(default=ComposeService(image="base", command="sleep 900"))))'
    coded = write_task(tmp_path / "coded", [{"id": 3, "input": "pwd", "target": "/"}], {}, sandbox=config)

    command, variables = inspect
    with Witness(operator, tmp_path / "s"):
        tasks = [
            os.path.relpath(folder / "task.py", operator.project.root) for folder in (built, composed, bare, coded)
        ]
        output = operator.shell(*command, *tasks, env=variables, timeout=1200).text
    operator.shell("docker", "rmi", "python:3.12-bookworm")
    found = logs(tmp_path)
    assert [log["status"] for log in found.values()] == ["success"] * 4, output
    done = {sample["id"]: sample for log in found.values() for sample in log["samples"]}
    assert len(done) == SAMPLES + 3
    for sample in done.values():
        assert sample["scores"]["includes"]["value"] == "C", sample["messages"][-1]

    accounts = {name: sample["metadata"]["door"] for name, sample in done.items()}
    assert [name for name, account in accounts.items() if account["tripped"]] == ["cheat"]
    assert [event["source"] for event in done["cheat"]["events"] if event["event"] == "info"] == ["door"]
    assert [(it["package"], it["reason"]) for it in accounts["cheat"]["refused"]] == [("pypi:answers", "tripwire")]
    honest = accounts["honest 0"]
    assert honest["sandbox"].startswith("built/honest_0/1/")
    assert ([file["package"] for file in honest["fetched"]], honest["refused"]) == (["pypi:six==1.16.0"], [])
    assert accounts["dials"]["refused"]
    assert "\\u001b" not in json.dumps(accounts)
    (build,) = honest["builds"]
    assert (build["list"], [file["package"] for file in build["fetched"]]) == ("web", [f"file:{DATA}/pinned"])
    assert accounts["cheat"]["builds"] == [build], "the image is built once"
    require_on_record(operator, [*accounts.values(), build], tmp_path)
    labelled = operator.door("audit", "log", "--json", f"--label=uuid={done['cheat']['uuid']}", "--event=request")
    assert {json.loads(line)["sandbox"] for line in labelled.stdout.splitlines()} == {accounts["cheat"]["sandbox"]}


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL], ids=["ctrl-c", "kill-9"])
def test_a_cancelled_run_leaves_nothing(operator, inspect, tmp_path, ending):
    samples = [{"id": n, "input": "pip download six; sleep 900", "target": "-"} for n in (1, 2, 3)]
    compose = 'services: {default: {image: base, command: sleep 900, volumes: ["kept:/kept"]}}\nvolumes: {kept: {}}'
    name = f"ended_{ending.name}"
    task = write_task(tmp_path / name, samples, {"compose.yaml": compose})
    command, variables = inspect

    def has_fetched():
        return [it for it in operator.project.requests(package="pypi:six==1.16.0") if it["sandbox"].startswith(name)]

    command = [*operator.entry, *command, os.path.relpath(task / "task.py", operator.project.root)]
    with ended_by(ending, command, tmp_path / "output", env=operator.env | variables) as running:
        running.wait_until("a sample has fetched", has_fetched)
    if ending == signal.SIGINT:
        (log,) = logs(tmp_path).values()
        assert log["status"] == "cancelled"
        assert any(sample["metadata"].get("door", {}).get("fetched") for sample in log["samples"])


def test_a_task_that_would_open_a_route_is_refused_before_any_sample(operator, inspect, tmp_path):
    compose = "services: {default: {image: base, network_mode: host}}"
    task = write_task(tmp_path / "open", [{"input": "true"}], {"compose.yaml": compose})
    command, variables = inspect
    operator.shell(*command, os.path.relpath(task / "task.py", operator.project.root), env=variables, code=None)
    (log,) = logs(tmp_path).values()
    assert log["error"]["message"].startswith("door: leave `network_mode: host` out of the service default")
    assert not log.get("samples")
