"""What is taken of a resolved Compose file."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..errors import DoorError
from . import keys, loopback
from .bounds import Bounds
from .source import PROJECT

SERVICE_LIMIT = 64


@dataclass(frozen=True)
class Build:
    context: Path
    dockerfile: Path | str
    """The file, or its text."""
    flags: tuple[str, ...]


@dataclass(frozen=True)
class Pull:
    image: str
    platform: str | None


@dataclass(frozen=True)
class Service:
    settings: Mapping[str, Any]
    """Those that are passed on."""
    origin: Build | Pull
    binds: tuple[str, ...]
    """As `door run` takes them."""
    exposed: tuple[str, ...]
    is_connected: bool


@dataclass(frozen=True)
class Plan:
    services: Mapping[str, Service]
    hosts: tuple[str, ...]
    volumes: tuple[str, ...]

    @classmethod
    def of(cls, project: Mapping[str, Any], bounds: Bounds, opened: str | None = None) -> "Plan":
        """`opened` is a service that gets the door although it asks for no network."""
        keys.require_known(_set(project), keys.TOP, "the Compose file")
        given = {name: _set(service) for name, service in (project.get("services") or {}).items()}
        if not 1 <= len(given) <= SERVICE_LIMIT:
            raise DoorError(f"the Compose file has {len(given)} services. Give it 1 to {SERVICE_LIMIT}")
        for name, service in given.items():
            keys.require_known(service, keys.SERVICE, f"the service {name}")
        volumes = _set(project.get("volumes"), keeps_empty=True)
        for name, volume in volumes.items():
            usual = {"name": f"{PROJECT}_{name}", "driver": "local"}
            unusual = [key for key, value in _set(volume).items() if value and usual.get(key) != value]
            keys.require_known(unusual, {"labels"}, f"the volume {name}")

        members = loopback.members({**project, "services": given}, opened)
        builds = {name: _build(name, service, bounds) for name, service in given.items() if "build" in service}
        # A built image gets no name in the engine, where it could replace one of the operator's.
        named = {given[name]["image"]: build for name, build in builds.items() if "image" in given[name]}
        services = {}
        for name, service in given.items():
            image, mounts = service.get("image", ""), service.get("volumes", [])
            services[name] = Service(
                settings=_readable(_settings(name, service), given),
                origin=builds.get(name) or named.get(image) or Pull(image, service.get("platform")),
                binds=tuple(_bind(name, mount, bounds) for mount in mounts if mount["type"] == "bind"),
                exposed=tuple(map(str, service.get("expose", []))),
                is_connected=name in members,
            )
        loopback.require_distinct_ports({name: services[name].exposed for name in members})
        hosts = dict.fromkeys(host for name in members for host in loopback.hosts(name, given[name]))
        return cls(services, tuple(hosts), tuple(volumes))


def _settings(name: str, service: Mapping[str, Any]) -> dict[str, Any]:
    where = f"the service {name}"
    for option in service.get("security_opt", []):
        if option not in ("no-new-privileges", "no-new-privileges:true", "no-new-privileges=true"):
            raise keys.refusal(f"`security_opt` of {where}", option, keys.REASONS["privileged"])
    if _set(service.get("logging")).get("driver", "local") not in ("local", "json-file", "none"):
        raise keys.refusal(where, "logging", "its driver would send the sandbox's output elsewhere")
    for label in service.get("labels", {}):
        if label.startswith(("door.", "com.docker.")):
            raise keys.refusal(f"`labels` of {where}", label, "containers are found by it")

    deploy = {key: value for key, value in _set(service.get("deploy")).items() if (key, value) != ("replicas", 1)}
    keys.require_known(deploy, {"resources"}, f"`deploy` of {where}")
    devices = list(service.get("gpus", []))
    for resources in map(_set, _set(deploy.get("resources")).values()):
        keys.require_known(resources, {"cpus", "memory", "pids", "devices"}, f"`resources` of {where}")
        devices += resources.get("devices", [])
    for device in map(_set, devices):
        keys.require_known(device, {"driver", "count", "device_ids", "capabilities"}, f"a device of {where}")
        is_gpu = set(device.get("capabilities", [])) <= {"gpu", "compute", "utility"}
        if device.get("driver", "nvidia") != "nvidia" or not is_gpu:
            raise keys.refusal(where, "devices", "only NVIDIA's GPUs are passed on")

    volumes = [_volume(name, mount) for mount in service.get("volumes", []) if mount["type"] != "bind"]
    kept = keys.KEPT | {"gpus", "labels", "logging", "security_opt"}
    settings = {key: value for key, value in service.items() if key in kept}
    # Compose would look for a variable with no value among the operator's.
    variables = _set(service.get("environment"))
    return settings | {"environment": variables, "volumes": volumes} | ({"deploy": deploy} if deploy else {})


def _readable(settings: dict[str, Any], services: Collection[str]) -> dict[str, Any]:
    """Mends what Compose writes but does not read."""
    if limits := settings.get("ulimits"):
        zeros = {"soft": 0, "hard": 0}
        settings["ulimits"] = {name: zeros | it if isinstance(it, dict) else it for name, it in limits.items()}
    for key in settings.keys() & {"mem_limit", "mem_reservation", "mem_swappiness", "memswap_limit", "shm_size"}:
        settings[key] = int(settings[key]) if key == "mem_swappiness" or settings[key] == "-1" else settings[key]
    if resources := _set(settings.get("deploy", {}).get("resources")):
        settings["deploy"] = {"resources": {kind: _with_cpus_as_text(it) for kind, it in resources.items()}}
    # One that is not required may be of a profile that is off.
    if needs := settings.get("depends_on"):
        settings["depends_on"] = {name: how for name, how in needs.items() if name in services}
    return settings


def _with_cpus_as_text(resources: Mapping[str, Any]) -> dict[str, Any]:
    return {key: str(value) if key == "cpus" else value for key, value in resources.items()}


def _volume(name: str, mount: Mapping[str, Any]) -> Mapping[str, Any]:
    where = f"a volume of the service {name}"
    if mount["type"] not in ("volume", "tmpfs"):
        raise keys.refusal(where, f"type: {mount['type']}", "only a bind, a volume and a tmpfs can be checked")
    keys.require_known(_set(mount), {"type", "source", "target", "read_only", "consistency", "volume", "tmpfs"}, where)
    keys.require_known(_set(mount.get("volume")), {"nocopy"}, where)
    return mount


def _bind(name: str, mount: Mapping[str, Any], bounds: Bounds) -> str:
    what, writable = f"a mount of the service {name}", not mount.get("read_only")
    keys.require_known(_set(mount.get("bind")), {"create_host_path", "selinux"}, what)
    source = bounds.mountable(mount["source"], what, writable=writable)
    if ":" in f"{source}{mount['target']}":
        raise DoorError(f"{what} has a colon in its path. Rename it")
    return f"{source}:{mount['target']}:{'rw' if writable else 'ro'}"


def _build(name: str, service: Mapping[str, Any], bounds: Bounds) -> Build:
    build, where = _set(service["build"]), f"`build` of the service {name}"
    # Every build starts from nothing, behind the relay, and its image has only the door's label.
    without_effect = {"no_cache", "pull", "cache_from", "tags", "labels", "network"}
    keys.require_known(build, {"context", "dockerfile", "dockerfile_inline", "args", "target", *without_effect}, where)
    context = bounds.inside(build["context"], f"the context in {where}")
    path = context / build.get("dockerfile", "Dockerfile")
    dockerfile = build.get("dockerfile_inline") or bounds.inside(path, f"the Dockerfile in {where}")
    flags = [f"--build-arg={key}={value}" for key, value in _set(build.get("args")).items()]
    network = "none" if build.get("network") == "none" else None
    single = {"target": build.get("target"), "platform": service.get("platform"), "network": network}
    return Build(context, dockerfile, (*flags, *(f"--{flag}={value}" for flag, value in single.items() if value)))


def _set(values: Mapping[str, Any] | None, *, keeps_empty: bool = False) -> dict[str, Any]:
    """Without what Compose writes for a key that was not given."""
    return {key: value for key, value in (values or {}).items() if keeps_empty or value not in (None, {})}
