"""The keys of a Compose file that are taken. Any other is refused."""

from collections.abc import Collection, Iterable

from ..errors import DoorError

TOP = frozenset({"name", "networks", "services", "version", "volumes"})

KEPT = frozenset(
    {
        *("attach", "command", "depends_on", "entrypoint", "environment", "healthcheck", "init", "platform"),
        *("restart", "stdin_open", "stop_grace_period", "stop_signal", "tty", "working_dir"),
        *("cap_drop", "group_add", "read_only", "tmpfs", "user"),
        *("cpu_count", "cpu_percent", "cpu_period", "cpu_quota", "cpu_shares", "cpus", "cpuset", "pids_limit"),
        *("mem_limit", "mem_reservation", "mem_swappiness", "memswap_limit", "shm_size", "ulimits"),
    }
)
"""A service's keys that are passed on as they are."""

SERVICE = KEPT | {
    *("build", "image", "pull_policy", "env_file", "extends", "profiles", "volumes"),
    *("container_name", "domainname", "expose", "extra_hosts", "hostname", "links", "network_mode", "networks"),
    *("deploy", "gpus", "labels", "logging", "security_opt"),
}
"""With those that are checked further, and translated."""

_NETWORK = "the relay is the sandbox's only network"
_PRIVILEGE = "privileges and devices can lead past the door"
_SHARED = "what it shares with the host or another container can lead past the door"
_FILES = "it reads files or variables of the host's. Copy what the task needs into its image"
_ELSEWHERE = "only one file can be checked. Copy what it names into this one"

REASONS = {
    "ports": "it would open the sandbox to the host. Services reach each other without it",
    **dict.fromkeys(["dns", "dns_opt", "dns_search", "external_links", "mac_address"], _NETWORK),
    **dict.fromkeys(["privileged", "cap_add", "devices", "device_cgroup_rules", "sysctls", "runtime"], _PRIVILEGE),
    **dict.fromkeys(["pid", "ipc", "uts", "cgroup", "cgroup_parent", "userns_mode", "volumes_from"], _SHARED),
    **dict.fromkeys(["secrets", "configs", "label_file", "ssh", "additional_contexts"], _FILES),
    **dict.fromkeys(["include", "file"], _ELSEWHERE),
}

HARMLESS_TO_RESOLVE = frozenset(REASONS) - {"label_file", "include", "file"}
"""These are judged once Compose has left out the values that mean nothing, such as `privileged: false`."""


def require_known(keys: Iterable[str], known: Collection[str], where: str) -> None:
    for key in keys:
        if key not in known and not key.startswith("x-"):
            raise refusal(where, key, REASONS.get(key, "it is not known to open no route"))


def refusal(where: str, key: str, why: str) -> DoorError:
    return DoorError(f"leave `{key}` out of {where}: {why}")
