"""The curation guide's commands, and the reviewing commands that need a real git or a terminal."""

import os
import pty
import re
import subprocess
import tomllib

from support import DOOR, PATIENCE, REPOSITORY, Project, run

GIT_SETTINGS = "[user]\nname = Reviewer\nemail = reviewer@example.com\n"


def with_git(project, tmp_path):
    settings = tmp_path / "gitconfig"
    settings.write_text(GIT_SETTINGS)
    project.env |= {"GIT_CONFIG_GLOBAL": str(settings), "PATH": f"{DOOR.parent}:{os.environ['PATH']}"}
    return lambda script: run("sh", "-ec", script, cwd=project.root, env=project.env)


def approvals(project):
    return tomllib.loads((project.root / "allowlists/default.toml").read_text()).get("approve", [])


def test_the_guide_leads_from_an_empty_folder_to_a_list_that_installs(tmp_path, sandbox):
    guide = (REPOSITORY / "docs/curation-guide.md").read_text()
    with Project(tmp_path / "project") as project:
        shell = with_git(project, tmp_path)
        output = "".join(shell(block).text for block in re.findall(r"^```sh\n(.*?)^```", guide, re.M | re.S))
        for expected in [
            "| from setuptools import setup",
            "needed by pypi:requests",
            "door allow pypi:flask",
            "EXAMPLE-1",
        ]:
            assert expected in output
        assert re.search("Pinned for building: .*pypi:setuptools", output)
        assert "- `pypi:six==1.16.0`" in (project.root / "pull-request.md").read_text()
        assert {approval["by"] for approval in approvals(project)} == {"reviewer@example.com"}

        project.configure('listen = "127.0.0.1:0"')
        sandbox.enter(project, "--url", project.serve().url)
        python = sandbox.venv()
        sandbox.pip(python, "install", "requests", "docopt")
        sandbox.pip(python, "install", "reqeusts", code="failure")
        assert "it looks like pypi:requests" in project.door("suggest").stdout


def test_diff_reads_the_lock_of_any_revision(real_project, tmp_path):
    shell = with_git(real_project, tmp_path)

    def added(*revision):
        return [entry["package"] for entry in real_project.door("diff", "--json", *revision).json()["added"]]

    assert "door diff OLD.lock NEW.lock" in real_project.door("diff", code=2).stderr
    shell("git init -q && door allow pypi:six==1.16.0")
    assert added() == ["pypi:six==1.16.0"]
    shell("git commit -q --allow-empty -m empty && git add allowlists && git commit -qm six")
    assert added() == []
    shell("door allow pypi:iniconfig==2.0.0")
    assert added() == ["pypi:iniconfig==2.0.0"]
    assert added("HEAD~1") == ["pypi:iniconfig==2.0.0", "pypi:six==1.16.0"]
    assert "neither a file nor a git revision" in real_project.door("diff", "no-such-branch", code=2).stderr


def test_a_terminal_is_asked_about_each_release_and_quitting_keeps_the_answers(real_project):
    rules = {"anyhow": "1.0.86", "libc": "0.2.155", "paste": "1.0.15", "proc-macro2": "1.0.86"}
    lines = [f'{name} = {{ version = "={version}", dependencies = false }}' for name, version in rules.items()]
    real_project.allowlist("\n".join(["[cargo]", *lines]))
    real_project.door("lock")
    keyboard, terminal = pty.openpty()
    try:
        os.write(keyboard, b"\nwhat?\ny\n\nonly probes rustc\nq\n")
        done = subprocess.run(
            [DOOR, "approve", "--pending", "--by", "me"],
            cwd=real_project.root,
            env=real_project.env,
            stdin=terminal,
            capture_output=True,
            text=True,
            timeout=PATIENCE,
        )
    finally:
        os.close(keyboard)
        os.close(terminal)
    assert done.returncode == 0, done.stderr
    asked = re.findall(r"Approve cargo:(\w+)", done.stderr)
    assert asked == ["paste", "proc", "proc", "anyhow"], "the riskiest come first"
    assert [(entry["package"], entry["reason"]) for entry in approvals(real_project)] == [
        ("cargo:proc-macro2@1.0.86", "only probes rustc")
    ]
    assert "Still waiting: 3 files" in done.stdout
