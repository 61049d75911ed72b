"""The parts of `door-suite` and of Harbor's settings that need no engine."""

import asyncio
import contextlib
import os
import shlex
import shutil
from unittest import mock

import pytest

from necessary_door import DoorError
from necessary_door.harbor.settings import Settings
from necessary_door.suite.base import shared
from necessary_door.suite.command import main
from necessary_door.suite.lists import Allowlist
from necessary_door.suite.manifest import PHASES, Entry, Manifest, digest_of
from necessary_door.suite.run import Run
from necessary_door.suite.table import Row, render
from necessary_door.suite.trials import Outcome, Trial, Trials


@pytest.fixture
def task(tmp_path):
    (tmp_path / "tasks/one/tests").mkdir(parents=True)
    (tmp_path / "tasks/one/task.toml").write_text("")
    return tmp_path / "tasks/one"


def test_a_task_is_known_by_its_files_and_never_by_its_name(task, tmp_path):
    Manifest(tmp_path, "mine", {"one": Entry(digest_of(task))}).save()
    moved = shutil.copytree(task, tmp_path / "default")
    lists = Settings(suite="mine", agent_list="broad").lists(moved, tmp_path)
    assert lists == {"build": "mine.one.build", "agent": "broad", "verifier": "mine.one.verifier"}
    assert Settings(verifier_list="v").lists(task, tmp_path) == {
        "build": "default",
        "agent": "default",
        "verifier": "v",
    }
    (task / "tests/test.sh").symlink_to("elsewhere")
    for settings, cause in [
        (Settings(suite="mine"), "has not recorded the files"),
        (Settings(suite="other"), "there is no suite `other`"),
        (Settings(suite="../mine"), "no suite's name"),
        (Settings(suite="mine", list="all"), "Give one of them"),
    ]:
        with pytest.raises(DoorError, match=cause):
            settings.lists(task, tmp_path)


def test_no_two_tasks_share_a_list(tmp_path):
    tasks = ["a", "a.agent", "a_agent", "a agent", "../a", "base", "x" * 200, "x" * 201]
    names = {Manifest(tmp_path, "s" * 40).list_of(task, "verifier") for task in tasks}
    assert len(names) == len(tasks)
    assert not [name for name in names if "/" in name or len(name) > 128]


def test_a_misspelt_setting_is_not_passed_over():
    given = {"list": 2026, "agent_lsit": "narrow"}
    settings = Settings.take(given)
    assert settings.list == "2026"
    with pytest.raises(DoorError, match=r"no setting `agent_lsit`\. Give agent_list"):
        settings.require_no_others(given)


@pytest.mark.parametrize("text", ["", "[]", '{"version": 1, "tasks": {"a": {}}}'])
def test_a_damaged_manifest_is_named(tmp_path, text):
    Manifest(tmp_path, "mine").save()
    (tmp_path / "suites/mine.json").write_text(text)
    with pytest.raises(DoorError, match=r"cannot read .*mine\.json"):
        Manifest.read(tmp_path, "mine")


def test_a_rule_is_shared_if_two_tasks_have_it_and_it_breaks_no_list():
    six, jq, repository = ("pypi", "six"), ("apt", "jq"), ("git", "forge.example/a")
    usual = {six: "==2", jq: {"upstream": "debian"}, repository: "abc"}
    tasks = [[{six: "==1"}, {six: "==1"}], [usual], [{}, usual]]
    assert shared(tasks, {}, []) == {jq: usual[jq], six: "==2"}
    assert shared(tasks[:2], {}, []) == {}
    assert shared(tasks, {six: "==0"}, [{jq: {"upstream": "ubuntu"}}]) == {}


def test_a_list_keeps_its_comments_as_it_gains_rules(tmp_path):
    allowlist = Allowlist(tmp_path, "a")
    allowlist.path.write_text('# Why.\n[pypi]\nsix = "*"  # needed\n')
    rules = {("pypi", "b"): [{"files": ["b.whl"]}], ("oci", "r.example/a"): "1", ("files", "https://a"): "https://a#x"}
    allowlist.add(rules)
    allowlist.add_to("extends", ["base", "base"])
    assert (allowlist.rules(), allowlist.values()["extends"]) == (rules | {("pypi", "six"): "*"}, ["base"])
    assert all(comment in allowlist.text() for comment in ["# Why.", "# needed"])


def test_an_interruption_that_harbor_swallows_still_ends_the_recording(task, tmp_path):
    async def run():
        asyncio.current_task().cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.sleep(0)

    created = mock.AsyncMock(return_value=mock.Mock(run=run))
    with mock.patch.object(Trial, "create", created), pytest.raises(asyncio.CancelledError):
        asyncio.run(Trials(tmp_path, tmp_path / "door.toml", [], []).record(task, {}))


def test_the_table_keeps_a_tasks_words_inert():
    rows = [Row("a\x1b[2J", "fails", ["\x1b]0;title\x07\npasses " + "x" * 9000] * 7), Row("b", "passes")]
    lines = render(rows, "approve", "run").splitlines()
    assert all(line.isprintable() and len(line) < 500 for line in lines)
    assert (lines[-4].strip(), lines[-1]) == ("and 2 more", "fails: 1, passes: 1")


@pytest.mark.parametrize(
    ("docker", "cause"),
    [
        (None, "Docker, which is not on the PATH"),
        ("exit 1", "engine does not answer"),
        ("test $1 = version", "Compose"),
    ],
)
def test_without_docker_it_fails_once_and_writes_nothing(task, tmp_path, monkeypatch, capsys, docker, cause):
    (programs := tmp_path / "bin").mkdir()
    if docker:
        (programs / "docker").write_text(f"#!/bin/sh\n{docker}\n")
        (programs / "docker").chmod(0o755)
    monkeypatch.setenv("PATH", str(programs))
    monkeypatch.chdir(tmp_path)
    assert main(["tasks"]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
    assert sorted(os.listdir()) == ["bin", "tasks"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [(["none"], "is no folder"), (["."], "has a task.toml"), (["tasks", "--name=a.b"], "no suite's name")],
)
def test_a_mistake_in_the_arguments_is_named(task, tmp_path, monkeypatch, capsys, arguments, cause):
    monkeypatch.chdir(tmp_path)
    assert main(arguments) == 2
    assert cause in capsys.readouterr().err


def test_a_renamed_task_is_checked_with_the_lists_that_a_job_gives_it(task, tmp_path):
    def command(name, *_, **__):
        lists = [path.stem for path in tmp_path.glob("*.toml")]
        return {"lists": [{"name": it, "list": it, "policy": it, "stale": None, "blocked": []} for it in lists]}

    def run(folder, extends):
        trials = mock.AsyncMock(**{"record.return_value": Outcome(), "verify.return_value": Outcome()})
        manifest, door = Manifest.read(tmp_path, "mine", may_be_new=True), mock.Mock(command=command)
        tasks = {folder.name: folder}
        return asyncio.run(Run(door, manifest, trials, tasks, dict.fromkeys(PHASES, extends), 1, print).rows())

    run(task, [])
    renamed = task.rename(task.with_name("two"))
    assert run(renamed, ["tripwires"]) == [Row("two", "passes")]
    for name in Settings(suite="mine").lists(renamed, tmp_path).values():
        assert Allowlist(tmp_path, name).values().get("extends") == ["tripwires"]


@pytest.mark.parametrize(("place", "flags"), [("tasks/one", []), (".", ["--logs=tasks/one/logs"])])
def test_nothing_is_written_into_a_task(task, tmp_path, monkeypatch, capsys, place, flags):
    monkeypatch.setattr("necessary_door.docker.require", lambda: None)
    monkeypatch.setattr("necessary_door.program._installed", lambda: "/no/such/door")
    monkeypatch.delenv("DOOR_CONFIG", raising=False)
    monkeypatch.chdir(tmp_path / place)
    assert main([str(task), *flags]) == 2
    assert f"is in the task {task}" in capsys.readouterr().err


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_that_were_saved_on_windows_are_read(tmp_path, encoding):
    allowlist, manifest = Allowlist(tmp_path, "a"), Manifest(tmp_path, "mine", {"one": Entry("digest")})
    allowlist.path.write_text('# Café.\n[pypi]\nsix = "*"\n', encoding=encoding, newline="\r\n")
    allowlist.add({("apt", "jq"): "*", ("files", "https://a"): "https://a#x"})
    assert set(allowlist.rules()) == {("pypi", "six"), ("apt", "jq"), ("files", "https://a")}
    assert allowlist.text().count("\n") == allowlist.text().count("\r\n")
    manifest.save()
    manifest.path.write_text(manifest.path.read_text(), encoding=encoding, newline="\r\n")
    assert Manifest.read(tmp_path, "mine") == manifest


def test_the_command_that_records_a_task_can_be_pasted(task, tmp_path):
    Manifest(tmp_path, "mine").save()
    task = task.rename(task.with_name("it's $(a); b"))
    with pytest.raises(DoorError) as raised:
        Settings(suite="mine", config="my door.toml", local_images="base").lists(task, tmp_path)
    words = ["door-suite", "--name", "mine", str(task), "--config=my door.toml", "--local-image=base"]
    assert shlex.split(str(raised.value).split("`")[-2]) == words
