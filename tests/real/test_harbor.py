"""`door-suite`, and then real Harbor jobs on what it recorded.

Recording has this machine's registries and sites of the test's own. The jobs run on the island, with no upstream.
"""

import json
import os
import re
import shlex
import shutil
import signal
import tomllib
from types import SimpleNamespace

import harbor_tasks
import pytest
from forge import HOST, Forge
from harnesses import IS_FULL, QUIET, await_nothing_left, ended_by, require_on_record, write_all
from runs import DIAL, Witness
from support import TOOLS, Project, run, write
from test_record import Site, on_both

ENVIRONMENT = "--env=necessary_door.harbor:DoorEnvironment"
LOCAL = ["base", "debian-12"] if IS_FULL else ["base"]
LONG = 3000

# It runs beside Harbor, as terminus-2 does, and has the sandbox run one script.
AGENT = """
import os
from harbor.agents.nop import NopAgent

class Scripted(NopAgent):
    async def run(self, instruction, environment, context):
        (self.logs_dir / "said").write_text((await environment.exec(os.environ["SCRIPT"])).stdout)
"""


@pytest.fixture(scope="module")
def suite(docker_example, package, tmp_path_factory):
    """A suite that was interrupted, resumed, reviewed and run again. Each field has what one of those gave."""
    root = tmp_path_factory.mktemp("harbor")
    with Project(root / "project") as project, Site() as site, Forge(root / "forge") as forge:
        project.adopt_real_registries()
        project.configure(f'upstream.file.trusted_hosts = ["{site.host}"]\nupstream.git."{HOST}".url = "{forge.url}"')
        operator = on_both(docker_example, project)
        installer = f"(curl -fsS {site.url}/tool || wget -qO- {site.url}/tool) >/tmp/tool\n"
        site.pages |= {"/install.sh": installer, "/tool": "the tool\n", "/expected": "the page\n"}
        site.pages["/random"] = lambda: (200, {}, os.urandom(8).hex())
        commit = forge.commit("app", "2024-01-01", {"state": "pinned\n"})
        forge.commit("app", "2024-02-01", {"state": "later\n"})
        project.allowlist('tripwires = ["pypi:answers"]', "watched")
        project.door("lock", "--list=watched")
        tasks = harbor_tasks.quick(site.url)
        if IS_FULL:
            docker_example.docker("import", TOOLS / "debian-12.tar", "debian-12")
            tasks |= harbor_tasks.on_debian(site.url)
            project.door("allow", f"git:{HOST}/o/app@{commit}", "--list=mine.git.agent")
        for name, files in (tasks | harbor_tasks.unpinnable(site.url)).items():
            write_all(root / "tasks" / name, files)

        command = [package / "door-suite", root / "tasks", "--name=mine", "--extends=watched"]
        command += [f"--local-image={image}" for image in LOCAL]
        variables = {"TMPDIR": str(operator.scratch), "DOCKER_CONFIG": str(docker_example.root / ".docker")}
        options = {"cwd": project.root, "env": project.env | variables}
        with ended_by(signal.SIGINT, command, root / "interrupted", **options) as job:
            first = job.wait_until("a task is recorded", lambda: re.search(r"(\w+): recorded", job.output()))[1]
        await_nothing_left(operator)
        resumed = run(*command, code=1, timeout=LONG, **options)

        shutil.rmtree(root / "tasks/unstable")
        review = ["approve", "--all", "--all-lists", "--reason=read", "--by=ops@example.com"]
        project.door(*review)
        approved = run(*command, "--json", code=None, timeout=LONG, **options)
    write(root / "agents/scripted.py", AGENT)
    return SimpleNamespace(
        operator=operator,
        folder=root / "tasks",
        names=sorted(tasks),
        interrupted=(job.process.returncode, job.output(), first),
        resumed=resumed,
        approved=approved,
        variables=QUIET | {"PYTHONPATH": str(root / "agents")},
    )


@pytest.fixture
def job(suite, package, tmp_path):
    """The start of a job's command."""
    settings = ["--ek=suite=mine", f"--ek=local_images={','.join(LOCAL)}"]
    yield [package / "harbor", "run", ENVIRONMENT, *settings, f"--jobs-dir={tmp_path}/jobs", "--yes", "--quiet"]
    await_nothing_left(suite.operator)


def trials(tmp_path):
    """By task: the folder, the result and the accounts."""
    found = {}
    for path in tmp_path.glob("jobs/*/*/result.json"):
        result, accounts = json.loads(path.read_text()), path.with_name("door.json")
        accounts = json.loads(accounts.read_text()) if accounts.exists() else None
        found[path.parent.name.split("__")[0]] = SimpleNamespace(folder=path.parent, result=result, door=accounts)
    return found


def fetched(account):
    return sorted(file["package"].split("/")[-1] for file in account["fetched"])


def test_a_suite_resumes_shares_a_base_and_needs_one_review_for_each_file(suite):
    status, said, first = suite.interrupted
    assert (status, said.splitlines()[-1]) == (130, "door-suite: interrupted. Run it again to go on"), said
    assert "Traceback" not in said
    assert f"recording {first}" not in suite.resumed.stderr
    rows = [" ".join(line.split()) for line in suite.resumed.stdout.splitlines()]
    assert {"unstable cannot be pinned", "pip waits for approval", "steps waits for approval"} <= set(rows), rows
    assert "other bytes on a second fetch" in suite.resumed.stdout
    assert rows[-1] == "door approve --pending --all-lists"

    def rules(name):
        return tomllib.loads((suite.operator.project.root / f"allowlists/{name}.toml").read_text())

    approvals = [approval["package"] for approval in rules("_shared")["approve"]]
    assert approvals.count("pypi:setuptools==80.9.0") == 1
    assert f"Files that wait: {len(approvals)}." in suite.resumed.stdout
    assert set(rules("mine.base")["pypi"]) == {"iniconfig", "setuptools"}
    assert rules("mine.pip.verifier")["extends"] == ["watched", "mine.base"]
    assert not rules("mine.pip.verifier").get("pypi")
    assert (rules("mine.pip.agent")["extends"], list(rules("mine.pip.agent")["pypi"])) == (["watched"], ["idna"])

    states = {row["task"]: row["state"] for row in suite.approved.json()["tasks"]}
    assert (states, suite.approved.code) == (dict.fromkeys(suite.names, "passes"), 0), suite.approved.text
    assert "door-suite: recording" not in suite.approved.stderr


def test_a_job_gives_each_phase_its_own_pass_and_a_tasks_name_no_list(suite, job, tmp_path):
    folder = shutil.copytree(suite.folder, tmp_path / "tasks")
    (folder / "pip").rename(folder / "renamed")
    write_all(folder / "pip", harbor_tasks.task("true", "true", "FROM base\n"))
    output = suite.operator.shell(*job, f"--path={folder}", "--agent=oracle", env=suite.variables, timeout=LONG).text
    done = trials(tmp_path)
    impostor = done.pop("pip")
    assert "has not recorded the files that are now in" in impostor.result["exception_info"]["exception_message"]
    assert "has not recorded" in output
    assert (impostor.door, "Traceback" in output) == (None, False), output

    assert len(done) == len(suite.names)
    for trial in done.values():
        assert (trial.result["exception_info"], trial.result["verifier_result"]["rewards"]) == (None, {"reward": 1})
        assert {it["sandbox"].split("/")[0] for it in trial.door["passes"]} == {trial.folder.name}
    tools = ["pypi:iniconfig==2.1.0", "pypi:setuptools==80.9.0"]
    assert [(it["list"], fetched(it)) for it in done["renamed"].door["passes"]] == [
        ("mine.pip.build", ["pypi:six==1.17.0"]),
        ("mine.pip.agent", ["pypi:idna==3.10"]),
        ("mine.pip.verifier", tools),
    ]
    assert [(it["phase"], fetched(it)) for it in done["steps"].door["passes"] if it["fetched"]] == [
        ("agent", ["install.sh", "tool"]),
        ("verifier", tools),
        ("verifier", ["expected"]),
    ]
    single = [account for name, trial in done.items() for account in trial.door["passes"] if name != "steps"]
    require_on_record(suite.operator, single, tmp_path)


def test_an_agent_gets_nothing_of_the_tests_and_reaches_no_listener(suite, job, tmp_path):
    script = f"""
        for name in idna iniconfig six answers; do pip download -q --no-deps $name 2>/dev/null && echo $name; done
        python3 -c {shlex.quote(DIAL)} {tmp_path}/s
    """
    with Witness(suite.operator, tmp_path / "s"):
        arguments = [f"--path={suite.folder}/pip", "--agent=scripted:Scripted"]
        output = suite.operator.shell(*job, *arguments, env=suite.variables | {"SCRIPT": script}, timeout=LONG).text
    (trial,) = trials(tmp_path).values()
    assert (trial.folder / "agent/said").read_text().split() == ["idna", "blocked", "blocked", "blocked"]
    assert [(it["package"], it["reason"]) for it in trial.door["passes"][1]["refused"]] == [
        ("pypi:iniconfig", "not-allowed"),
        ("pypi:six", "not-allowed"),
        ("pypi:answers", "tripwire"),
    ]
    assert (trial.door["tripped"], "touched a tripwire" in output) == (True, True)


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL], ids=["ctrl-c", "kill-9"])
def test_a_cancelled_job_leaves_nothing(suite, job, tmp_path, ending):
    operator, name = suite.operator, f"mark-{ending}"
    command = [*operator.entry, *job, f"--path={suite.folder}/steps", "--agent=scripted:Scripted"]
    variables = operator.env | suite.variables | {"SCRIPT": f"pip download {name}; sleep 900"}
    with ended_by(ending, command, tmp_path / "output", env=variables) as running:
        running.wait_until("the agent runs", lambda: operator.project.requests(package=f"pypi:{name}"))
    if ending == signal.SIGINT:
        assert trials(tmp_path)["steps"].door["passes"][0]["refused"][0]["package"] == f"pypi:{name}"


def test_an_agent_that_calls_its_model_from_inside_is_refused(suite, job, tmp_path):
    arguments = [f"--path={suite.folder}/pip", "--agent=mini-swe-agent", "--model=openai/none"]
    output = suite.operator.shell(*job, *arguments, env=suite.variables | {"OPENAI_API_KEY": "made-up"}).text
    assert "mini-swe-agent calls its model from inside the sandbox" in " ".join(output.split())
    assert (trials(tmp_path)["pip"].door, "Traceback" in output) == (None, False), output
