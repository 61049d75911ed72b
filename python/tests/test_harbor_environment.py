"""What Harbor's environment decides before it needs an engine."""

from types import SimpleNamespace

import pytest
from harbor.models.task.config import EnvironmentConfig
from harbor.models.trial.paths import TrialPaths

from necessary_door import DoorError
from necessary_door.harbor import DoorEnvironment


def test_a_task_cannot_write_to_what_the_operator_mounts_read_only(tmp_path):
    task, data, out = (tmp_path / name for name in ["task", "data", "out"])
    for folder in [task / "environment", data, out]:
        folder.mkdir(parents=True)
    environment = DoorEnvironment(
        environment_dir=task / "environment",
        environment_name="task",
        session_id="task",
        trial_paths=TrialPaths(tmp_path / "trial"),
        task_env_config=EnvironmentConfig(docker_image="any"),
        mounts=[
            {"type": "bind", "source": str(data), "target": "/data", "read_only": True},
            {"type": "bind", "source": str(out), "target": "/out"},
        ],
    )
    door = SimpleNamespace(job=SimpleNamespace(folder=tmp_path, private=()))
    bounds = environment._source(task, door, force_build=False).bounds
    assert bounds.mountable(str(out), "it", writable=True) == out
    assert bounds.mountable(str(data), "it", writable=False) == data
    with pytest.raises(DoorError, match="Add :ro"):
        bounds.mountable(str(data), "it", writable=True)
