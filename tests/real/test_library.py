"""`necessary_door.Door` from the built wheel, and the commands under it. Each dialled address is the island's."""

import json
import re
import signal
import textwrap

import pytest
from harnesses import await_nothing_left, ended_by
from runs import DATA, DIAL, UNPINNED, Witness, unix_socket
from support import write

OPENING = """
import json, subprocess, sys
from pathlib import Path
from necessary_door import Door, DoorError

def inside(sandbox, image, *command):
    command = ["docker", "run", "--rm", *sandbox.docker_arguments, image, *command]
    return subprocess.run(command, capture_output=True, text=True).stdout

def refusal(work):
    try:
        work()
    except DoorError as error:
        return str(error)
"""

STACK = """
from necessary_door.compose.bounds import Bounds
from necessary_door.compose.images import Images
from necessary_door.compose.plan import Plan
from necessary_door.compose.source import Source
from necessary_door.compose.stack import Stack
from necessary_door.grants import Pass

def up(door, folder):
    bounds, stack = Bounds(folder, door.job.private), Stack(door.program, "tried")
    project = Source([folder / "compose.yaml"], folder, {}, bounds).resolve(door.scope, door.job.folder)
    plan = Plan.of(project, bounds)
    try:
        stack.start(plan, Images(door, lambda _: Pass("built", "web", (), repr), ["tiny"]).of(plan), None)
    finally:
        stack.close()
"""


@pytest.fixture
def python(operator, package):
    """Runs a script, and gives the JSON that it prints."""

    def python(script, *arguments):
        return operator.shell(package / "python", "-c", OPENING + textwrap.dedent(script), *arguments).json()

    yield python
    await_nothing_left(operator)


def test_a_sandbox_has_one_route_ends_on_an_error_and_gives_its_account(operator, python, tmp_path):
    script = f"""
        said = []
        with Door() as door:
            try:
                with door.sandbox("mine", list="web", labels=dict(run="7"), volumes=[".:/work:ro"]) as sandbox:
                    said.append(inside(sandbox, "tiny", "sh", "-c", "wget -qO- {DATA}/pinned; cat /work/door.toml"))
                    said.append(inside(sandbox, "tiny", "wget", "-qO-", "{DATA}/unpinned"))
                    said.append(inside(sandbox, "base", "python3", "-c", sys.argv[1], sys.argv[2]))
                    said.append(refusal(lambda: sandbox.account))
                    said.append(refusal(door.sandbox("mine").__enter__))
                    subprocess.run(["docker", "create", *sandbox.docker_arguments, "tiny", "sh"], capture_output=True)
                    raise KeyError
            except KeyError:
                said.append(subprocess.check_output(["docker", "ps", "-aq", "--filter=label=door.network"], text=True))
            passes = door.command("sandbox", "list")["sandboxes"]
        print(json.dumps([said, sandbox.account.as_json(), [it for it in passes if it["name"] == "mine"]]))
    """
    with Witness(operator, tmp_path / "s") as witness:
        said, account, (own,) = python(script, DIAL, witness.path)
    assert said[:3] == ["the pinned file\n", "", "blocked\n" * 3]
    assert ("has no account until" in said[3], "has a live pass" in said[4], said[5]) == (True, True, "")
    assert [file["package"] for file in account["fetched"]] == [f"file:{DATA}/pinned"]
    assert [refusal["reason"] for refusal in account["refused"]] == ["not-allowed"]
    assert account["text"][-1].strip() == UNPINNED
    assert (own["state"], own["labels"]) == ("revoked", {"run": "7"})


def test_mistakes_are_named(python, tmp_path):
    unix_socket(tmp_path / "s")
    script = """
        door = Door()
        tried = [door.sandbox("a", list="none"), door.sandbox("a b"), door.sandbox("a", hosts=["a:1.2.3.4"])]
        tried += [door.sandbox("a", volumes=[f"{sys.argv[1]}:/m:ro"]), Door("missing.toml").sandbox("a")]
        print(json.dumps([refusal(sandbox.__enter__) for sandbox in tried]))
    """
    causes = ["no allowlist `none`", "a sandbox's name is", "a host's name is", "is a socket", "missing.toml. Check"]
    for said, cause in zip(python(script, tmp_path), causes, strict=True):
        assert cause in said


def test_compose_files_that_reach_out_or_clash_are_refused(operator, python, tmp_path):
    operator.image("listens", {"bin/busybox": "/usr/bin/busybox"}, "EXPOSE 80", 'CMD ["sleep", "900"]')
    serves = "image: base, command: 'python3 -m http.server 80'"
    waits = "image: tiny, command: 'sleep 900', depends_on: {a: {condition: service_healthy}}"
    cases = {
        "a: {image: tiny, volumes: ['/etc:/m:ro']}": "outside the task's folder",
        "a: {image: tiny, volumes: ['./link:/m:ro']}": "outside the task's folder",
        "a: {image: tiny, volumes: ['${UNSET:-/etc}:/m:ro']}": "outside the task's folder",
        "a: {image: tiny, volumes: ['.:/m']}": "Add :ro",
        "a: {image: tiny, volumes: ['./sockets:/m:ro']}": "is a socket",
        "a: {build: {context: ., dockerfile: link/hosts}}": "outside the task's folder",
        "a: {extends: b}, b: {image: tiny, privileged: true, profiles: []}": "leave `privileged` out",
        "a: {image: tiny, ports: ['80']}": "leave `ports` out",
        "a: {image: other}": "door allow oci:docker.io/library/other",
        "a: {image: listens}, b: {image: listens}": "both have the port 80/tcp",
        f"a: {{{serves}, healthcheck: {{test: 'nc 127.0.0.1 80 </dev/null', interval: 1s, retries: 300}}}},"
        f"b: {{{serves}, depends_on: {{a: {{condition: service_healthy}}}}}},"
        f"c: {{{waits.replace('a: {condition: service_healthy', 'b: {condition: service_completed_successfully')}}}": (
            "give each its own port"
        ),
    }
    for number, services in enumerate(cases):
        folder = write(tmp_path / str(number) / "compose.yaml", f"services: {{{services}}}").parent
        (folder / "link").symlink_to("/etc")
        (folder / "sockets").mkdir()
        unix_socket(folder / "sockets/s")
    script = "with Door() as door: print(json.dumps([refusal(lambda: up(door, Path(it))) for it in sys.argv[1:]]))"
    said = python(STACK + script, *(tmp_path / str(number) for number in range(len(cases))))
    for (services, cause), message in zip(cases.items(), said, strict=True):
        assert cause in (message or ""), services


def test_a_harness_that_is_killed_takes_its_build_and_its_images_with_it(operator, package, tmp_path):
    write(tmp_path / "quick/Dockerfile", "FROM tiny\nENV A=1\n")
    write(tmp_path / "slow/Dockerfile", f"FROM tiny\nRUN wget -qO- {DATA}/killed; sleep 900\n")
    write(tmp_path / "compose.yaml", "services: {a: {build: quick}, b: {build: slow}}")
    script = OPENING + STACK + "with Door() as door: up(door, Path(sys.argv[1]))"
    command = [*operator.entry, package / "python", "-c", script, tmp_path]
    with ended_by(signal.SIGKILL, command, tmp_path / "output", env=operator.env) as running:
        asked = f"file:{DATA}/killed".replace("http:", "https:")
        running.wait_until("the second build has begun", lambda: operator.project.requests(package=asked))
        assert operator.shell("docker", "images", "--quiet", "--filter=label=door.job").stdout
    await_nothing_left(operator)


def test_an_image_is_pulled_by_its_digest_once_and_stays(operator):
    lock = (operator.project.root / "allowlists/web.lock").read_text()
    image = "small@sha256:" + re.search(r'\[\[oci\]\].*?(?:digest|sha256) = "(?:sha256:)?(\w+)"', lock, re.DOTALL)[1]
    first, second = (operator.door("pull", "--json", "--list=web", image) for _ in range(2))
    assert first.json() == second.json()
    assert json.loads(first.stderr)["bytes"] > 0 == json.loads(second.stderr)["bytes"]
    operator.await_nothing_left()
    (name,) = operator.shell("docker", "images", "--format={{.Repository}}:{{.Tag}}", "*/door-pulled").stdout.split()
    assert operator.shell("docker", "inspect", name).json()[0]["Id"] == first.json()["images"][image]
    operator.shell("docker", "rmi", name)
