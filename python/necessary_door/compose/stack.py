"""A plan's containers, in a network of their own."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .. import docker
from ..errors import DoorError
from ..grants import Grant
from ..network import Mount, Network
from ..process import Scope
from ..program import Program
from . import loopback
from .images import Image
from .plan import Plan, Service
from .source import replaced

UP_WAIT = 1800
"""Seconds for the services to start and be healthy."""
LOG_LINES = 10
"""Of a service that did not start, in the error."""


class Stack:
    """`close` may be called from any thread, at any time."""

    def __init__(self, program: Program, project: str) -> None:
        self.project, self.scope = project, Scope()
        self._program = program
        self._network: Network | None = None

    @property
    def network(self) -> Network:
        if not self._network:
            raise DoorError("the sandbox is not running")
        return self._network

    @property
    def file(self) -> Path:
        """The Compose file that is in force."""
        return self.network.folder / "compose.json"

    def start(self, plan: Plan, images: Mapping[str, Image], grant: Grant | None) -> list[str]:
        """Gives the services that run. Any other has ended well."""
        connected = {name: service for name, service in plan.services.items() if service.is_connected}
        loopback.require_distinct_ports({name: _ports(service, images[name]) for name, service in connected.items()})
        binds = list(dict.fromkeys(bind for service in plan.services.values() for bind in service.binds))
        network = self._network = Network(self._program, self.scope, plan.hosts, binds)
        self.file.write_bytes(encoded(document(plan, images, network)))
        if grant:
            network.admit(grant)
        up = ["compose", f"--project-name={self.project}", f"--file={self.file}", "--ansi=never", "up", "--wait"]
        # `up` also fails where a service has only done its work and ended.
        complaints = docker.run(self.scope, *up, limit=UP_WAIT, outlasts=network.process).complaints
        return self._running(plan, complaints)

    def close(self, *, abandons: bool = False) -> None:
        """Ends the pass first, so that its account is of all that was served. One that is abandoned gives none."""
        network, self._network = self._network, None
        try:
            if network and not abandons:
                network.dismiss()
        finally:
            self.scope.close()
        if network:
            network.end()

    def _running(self, plan: Plan, complaints: str) -> list[str]:
        columns = '--format={{.Label "com.docker.compose.service"}} {{.ID}} {{.Status}}'
        listed = docker.run(self.scope, "ps", "--all", f"--filter=label={self.network.label}", columns).checked()
        found = {line.split()[0]: line.split(maxsplit=2)[1:] for line in listed.output.splitlines()}
        # One that ended is the likelier cause than one that waited for it.
        for name, (container, status) in sorted(found.items(), key=lambda each: each[1][1] == "Created"):
            if not re.match(r"Up (?!.*unhealthy)|Exited \(0\)", status):
                logs = docker.run(self.scope, "logs", f"--tail={LOG_LINES}", container)
                said = (logs.output + logs.complaints)[-2000:].strip() or complaints
                raise DoorError(f"the service {name} did not start ({status}).{_clash(said)}\n{said}")
        if found.keys() != plan.services.keys():
            raise DoorError(f"the services did not start:\n{complaints}")
        return [name for name in plan.services if found[name][1].startswith("Up")]


def document(plan: Plan, images: Mapping[str, Image], network: Network) -> dict[str, Any]:
    key, _, value = network.label.partition("=")
    services = {}
    for name, service in plan.services.items():
        own = service.settings
        mounts = [mount for bind in service.binds for mount in network.volumes[bind]]
        variables = dict.fromkeys(network.unset) | network.variables
        services[name] = {
            **own,
            "image": images[name].id,
            "pull_policy": "never",
            "network_mode": network.mode if service.is_connected else "none",
            "cap_drop": sorted({*own.get("cap_drop", []), "NET_RAW"}),
            "labels": {**own.get("labels", {}), key: value},
            "environment": own["environment"] | variables,
            "volumes": [*own["volumes"], *map(_bind, [*mounts, *network.mounts])],
        }
    return {"services": services, "volumes": {name: {"labels": {key: value}} for name in plan.volumes}}


def encoded(project: Mapping[str, Any]) -> bytes:
    """Compose reads JSON as YAML, which has no pairs of surrogates, and takes some other characters only as escapes."""
    text = json.dumps(replaced(project, "$", "$$"), ensure_ascii=False)
    return re.sub(r"[\x7f-\uffff]", lambda found: f"\\u{ord(found[0]):04x}", text).encode()


def _bind(mount: Mount) -> dict[str, Any]:
    return {"type": "bind", "source": mount["source"], "target": mount["target"], "read_only": not mount["writable"]}


def _ports(service: Service, image: Image) -> tuple[str, ...]:
    """An image that is given another command, such as a database's client, need not listen where it says."""
    is_as_built = not {"command", "entrypoint"} & service.settings.keys()
    return service.exposed + (image.ports if is_as_built else ())


def _clash(said: str) -> str:
    is_clash = re.search(r"address (already )?in use|EADDRINUSE", said, re.IGNORECASE)
    return " Behind the door all services share one address, so give each its own port." if is_clash else ""
