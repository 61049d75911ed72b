"""Puts a task's services on one loopback, where each of their names leads to 127.0.0.1."""

from collections.abc import Iterable, Mapping
from typing import Any

from ..errors import DoorError
from . import keys
from .source import PROJECT

RELAY_PORTS = ("8417/tcp", "8418/tcp")
_NONE = frozenset({"network_mode: none"})

Service = Mapping[str, Any]


def members(project: Mapping[str, Any], opened: str | None) -> list[str]:
    """The services that share the network. One with `network_mode: none` keeps that, unless it is `opened`."""
    for name, network in _present(project.get("networks")).items():
        given = _present(network)
        usual = {"name": f"{PROJECT}_{name}", "driver": "bridge"}
        unusual = [key for key, value in given.items() if value and usual.get(key) != value]
        keys.require_known(unusual, {"internal", "attachable", "labels"}, f"the network {name}")
    services = project["services"]
    reaches = {name: _reach(name, services) for name in services}
    names = [name for name, reach in reaches.items() if reach != _NONE or _owner(name, services) == opened]
    for name in names:
        if reaches[name] != reaches[names[0]]:
            raise DoorError(
                f"the services {names[0]} and {name} are on different networks, and behind the door all share one. "
                "Give them the same networks"
            )
    return names


def hosts(name: str, service: Service) -> list[str]:
    """The names that this service has, or knows others by."""
    where, found = f"the service {name}", [name, service.get("container_name"), service.get("hostname")]
    if "hostname" in service and "domainname" in service:
        found.append(f"{service['hostname']}.{service['domainname']}")
    for network in service.get("networks", {}).values():
        keys.require_known(_present(network), {"aliases", "priority"}, f"`networks` of {where}")
        found += _present(network).get("aliases", [])
    found += [link.split(":")[-1] for link in service.get("links", [])]
    for entry in service.get("extra_hosts", []):
        host, _, address = entry.partition("=" if "=" in entry else ":")
        if address != "127.0.0.1":
            raise keys.refusal(f"`extra_hosts` of {where}", entry, "only 127.0.0.1 can be reached")
        found.append(host)
    return [host for host in found if host]


def require_distinct_ports(ports: Mapping[str, Iterable[str]]) -> None:
    """`ports` has, for each service, entries such as `80`, `53/udp` or `8000-8010`."""
    owners = dict.fromkeys(RELAY_PORTS, "the door's relay")
    for name, entries in ports.items():
        for port in (port for entry in entries for port in _each_port(name, entry)):
            if (owner := owners.setdefault(port, f"the service {name}")) != f"the service {name}":
                raise DoorError(
                    f"{owner} and the service {name} both have the port {port}, and behind the door they share one "
                    "address. Move a service to another port"
                )


def _each_port(name: str, entry: str) -> list[str]:
    span, _, protocol = entry.partition("/")
    ends = span.split("-")
    if len(ends) > 2 or not all(end.isdecimal() and len(end) <= 5 for end in ends):
        raise keys.refusal(f"`expose` of the service {name}", entry, "it is no port")
    return [f"{port}/{protocol or 'tcp'}" for port in range(int(ends[0]), int(ends[-1]) + 1)]


def _owner(name: str, services: Mapping[str, Service]) -> str:
    """The service whose network this one uses. Compose has refused any circle."""
    for _ in services:
        kind, _, other = services[name].get("network_mode", "").partition(":")
        name = other if kind == "service" and other in services else name
    return name


def _reach(name: str, services: Mapping[str, Service]) -> frozenset[str]:
    service = services[_owner(name, services)]
    mode = service.get("network_mode")
    if mode not in (None, "none", "bridge", "default"):
        raise keys.refusal(f"the service {name}", f"network_mode: {mode}", "the relay is the sandbox's only network")
    return frozenset([f"network_mode: {mode}"] if mode else service.get("networks", ()))


def _present(values: Mapping[str, Any] | None) -> Mapping[str, Any]:
    """Compose writes null for an empty mapping."""
    return values or {}
