"""What Inspect's sandbox decides before it needs an engine."""

from unittest import mock

import pytest
from inspect_ai import Task
from inspect_ai._eval.loader import resolve_task_sandbox
from inspect_ai.util import ComposeConfig, ComposeService

from necessary_door import inspect as plug_in

CODED = ComposeConfig(services={"default": ComposeService(image="any")})


@pytest.mark.parametrize("config", [None, "Dockerfile", "web-compose.yaml", "deep/box.yaml", CODED])
def test_a_task_gets_the_sandbox_that_docker_would_give_it(tmp_path, monkeypatch, config):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "deep").mkdir()
    for name in ["compose.yaml", "Dockerfile", "web-compose.yaml", "deep/box.yaml"]:
        (tmp_path / name).touch()
    task = Task(sandbox=("docker", config) if config else "docker")
    assert resolve_task_sandbox(task, "door").config == resolve_task_sandbox(task, None).config
    assert "compose.yaml" in plug_in.DoorSandboxEnvironment.config_files()


@pytest.mark.parametrize("config", [None, "Dockerfile", CODED, "compose.yaml"])
def test_only_a_tasks_own_compose_file_is_given_the_dotenv(tmp_path, monkeypatch, config):
    monkeypatch.chdir(tmp_path)
    for name in [".env", "Dockerfile", "compose.yaml"]:
        (tmp_path / name).touch()
    run = mock.Mock()
    run.return_value.checked().documents.return_value = [{"services": {"default": {"image": "any"}}}]
    monkeypatch.setattr("necessary_door.docker.run", run)
    monkeypatch.setattr(plug_in, "Door", lambda: mock.Mock(job=mock.Mock(folder=tmp_path, private=())))
    plug_in._Evaluation().plan(config, {})
    assert (f"--env-file={tmp_path}/.env" in run.call_args.args) == (config == "compose.yaml")
