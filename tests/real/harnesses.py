"""The Python package, as a user installs it. `DOOR_TEST_FULL=1` runs its tests with more samples and tasks."""

import contextlib
import json
import os

from support import PATIENCE, TOOLS, Daemon, run, write

IS_FULL = os.environ.get("DOOR_TEST_FULL") == "1"
# Neither harness is to report to its makers, or to look up prices.
QUIET = {"HARBOR_TELEMETRY": "0", "LITELLM_LOCAL_MODEL_COST_MAP": "True"}


def install_wheel(folder):
    run("uv", "venv", "--no-config", "--python", TOOLS / "python3.12/bin/python", folder)
    wheel = f"{os.environ['DOOR_WHEEL']}[inspect,harbor]"
    run("uv", "pip", "install", "--python", folder, "--constraints", TOOLS / "harnesses/versions.txt", wheel)
    return folder / "bin"


def write_all(folder, files):
    assert not [name for name, text in files.items() if "door" in text.lower()], "a task must need no change"
    for name, text in files.items():
        write(folder / name, text)
    return folder


@contextlib.contextmanager
def ended_by(ending, command, log, **options):
    """Gives a `Daemon` in a group of its own, as a shell's job is, and then sends that group the signal."""
    # A test run that was started in the background ignores Ctrl-C, and so would its children.
    with Daemon("setsid", "env", "--default-signal=INT", *command, log=log, **options) as job:
        yield job
        os.killpg(job.process.pid, ending)
        job.process.wait(PATIENCE)


def await_nothing_left(operator):
    operator.await_nothing_left()
    for listing in (["ps", "--all"], ["volume", "ls"], ["images", "--all"]):
        for label in ("door.network", "door.job", "door.relay"):
            assert operator.shell("docker", *listing, "--quiet", f"--filter=label={label}").stdout == ""


def require_on_record(operator, accounts, tmp_path):
    """Each account is of a pass of its own, has just that pass's requests, and a checkpoint that covers them."""
    report = operator.door("audit", "report", "--out", "-").stdout
    assert len({account["sandbox"] for account in accounts}) == len(accounts)
    requests = operator.project.records("request")
    for account in accounts:
        own = {record["seq"]: record for record in requests if record["sandbox"] == account["sandbox"]}
        assert account["sandbox"] in report or not own
        assert len({record["pass"] for record in own.values()}) <= 1
        assert all(own[file["seq"]]["sha256"] == file["sha256"] for file in account["fetched"])
        assert all(own[refusal["seq"]]["reason"] == refusal["reason"] for refusal in account["refused"])
        assert int(account["checkpoint"].split("\n")[1]) > max(own, default=0)
    kept = [write(tmp_path / f"checkpoint-{number}", it["checkpoint"]) for number, it in enumerate(accounts)]
    operator.door("audit", "verify", *(f"--since={path}" for path in kept))
    assert "door1_" not in json.dumps(accounts)
