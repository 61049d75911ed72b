"""Gives each sample of an Inspect task a pass of its own. See docs/sandboxes.md.

Use `Task(setup=door.enter(), cleanup=door.leave)`. Inspect's hooks will not do: their failures only warn, so a
sample would run without its pass or its probe.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from inspect_ai.solver import Generate, Solver, TaskState, solver
from inspect_ai.util import sandbox, subprocess

PATIENCE = 120
HOST = ("--host-port", "22", "--accept", "/door/ca.pem")
"""Has the probe look for the host, should the sample have a network, and excuses the certificate's mount."""


@dataclass(frozen=True)
class Door:
    command: Sequence[str] = ("docker", "exec", "door", "door")
    """Runs `door` beside the running door's state."""

    url: str | None = None
    """How a sandbox reaches the door, if not through a service `relay`. The sandbox then holds its own token."""

    terms: Sequence[str] = ("--ttl", "2h")
    """For `door sandbox create`. The pass ends by itself if the harness dies before it can revoke it."""

    probe: Sequence[str] | None = HOST
    """For `door probe`, such as `(*HOST, "--target", "192.0.2.1:443")`. With `None` there is no probe."""

    attach: bool = True
    """Whether `leave` attaches the sample's records. It cannot on a fleet, where each replica has only its own."""

    def enter(self) -> Solver:
        """The task's `setup`. A sandbox with an open seam ends its sample before the model sees it."""

        @solver
        def door_pass() -> Solver:
            async def solve(state: TaskState, generate: Generate) -> TaskState:
                state.metadata["door"] = {"sandbox": _name(state)}
                if self.attach and json.loads(await self._run("status", "--json")).get("fleet"):
                    raise RuntimeError("a replica has only a part of a sample's records. Use Door(attach=False)")
                if self.probe is not None:
                    await self._run_probe(state, self.probe)
                await self._admit(state, _name(state))
                return state

            return solve

        return door_pass()

    async def leave(self, state: TaskState) -> None:
        """The task's `cleanup`. It revokes first, so that the records that it attaches are all that were served."""
        name = _name(state)
        await self._run("sandbox", "revoke", name)
        if not self.attach:
            return
        log = await self._run("audit", "log", "--json", "--sandbox", name, "--event", "request")
        state.metadata.setdefault("door", {}).update(_summary([json.loads(line) for line in log.splitlines()]))

    async def _run_probe(self, state: TaskState, arguments: Sequence[str]) -> None:
        # Under a pass of its own, so that its requests and alerts are not taken for the model's.
        name = f"{_name(state)}-probe"
        try:
            await self._admit(state, name)
            script = ("" if self.url is None else ". ~/.door/env.sh && ") + 'exec door probe "$@"'
            result = await sandbox().exec(["sh", "-c", script, "sh", *arguments], timeout=PATIENCE)
        finally:
            await self._run("sandbox", "revoke", name)
        if result.stdout:
            state.metadata["door"]["probe"] = json.loads(result.stdout)
        if not result.success:
            raise RuntimeError(f"door probe failed:\n{result.stderr}")

    async def _admit(self, state: TaskState, name: str) -> None:
        labels = [f"--label=sample={state.sample_id}", f"--label=epoch={state.epoch}"]
        token = await self._run("sandbox", "create", name, *labels, *self.terms)
        # As bytes: Inspect's transcript keeps a command's arguments, variables and text, but only the size of those.
        if self.url is None:
            service, command = sandbox("relay"), ["sh", "-c", "cat >/pass/token"]
        else:
            script = 'DOOR_TOKEN=$(cat) door env --url "$1" --out ~/.door >/dev/null'
            service, command = sandbox(), ["sh", "-c", script, "sh", self.url]
        result = await service.exec(command, input=token.encode(), timeout=PATIENCE)
        if not result.success:
            raise RuntimeError(f"cannot give the sample its pass:\n{result.stderr}")

    async def _run(self, *arguments: str) -> str:
        result = await subprocess([*self.command, *arguments], timeout=PATIENCE)
        if not result.success:
            raise RuntimeError(f"door {' '.join(arguments[:2])} failed:\n{result.stderr}")
        return result.stdout


def _name(state: TaskState) -> str:
    """Revocation goes by name, so no other sample, epoch or run may share it."""
    return f"inspect-{state.uuid}"


def _summary(requests: list[dict[str, Any]]) -> dict[str, Any]:
    def is_download(request: dict[str, Any]) -> bool:
        route = request.get("route")
        files = {"pypi-file", "cargo-crate", "oci-manifest", "oci-blob", "file"}
        return request["method"] == "GET" and isinstance(route, dict) and not files.isdisjoint(route)

    def pick(request: dict[str, Any], *fields: str) -> dict[str, Any]:
        return {field: request.get(field) for field in ("seq", "package", *fields)}

    return {
        "fetched": [pick(it, "sha256") for it in requests if it["decision"] == "allow" and is_download(it)],
        "refused": [pick(it, "reason") for it in requests if it["decision"] != "allow"],
        "tripped": any(it["reason"] == "tripwire" for it in requests),
    }
