"""What is taken of a Compose file. `tests/real/test_library.py` has the same with the real Compose."""

import json

import pytest
import yaml

from necessary_door import DoorError
from necessary_door.compose.bounds import Bounds
from necessary_door.compose.plan import Build, Plan, Pull
from necessary_door.compose.source import Source
from necessary_door.compose.stack import encoded


@pytest.fixture
def bounds(tmp_path):
    (tmp_path / "task/.door").mkdir(parents=True)
    (tmp_path / "task/deep/er").mkdir(parents=True)
    (tmp_path / "task/out").symlink_to(tmp_path)
    (tmp_path / "task/in").symlink_to("deep/er")
    return Bounds(tmp_path / "task", [tmp_path / "task/.door"], [tmp_path / "logs"])


def check(bounds, text):
    (file := bounds.root / "compose.yaml").write_text(text)
    return Source([file], bounds.root, {}, bounds).check(file)


def plan(bounds, opened=None, top=None, **services):
    services = {name: {"image": "any", "command": None} | service for name, service in services.items()}
    return Plan.of({"services": services, **(top or {})}, bounds, opened)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("include: [other.yaml]", "leave `include` out"),
        ("services: {a: {extends: {file: other.yaml, service: b}}}", "leave `file` out"),
        ("services: {a: {label_file: labels}}", "leave `label_file` out"),
        ("services: {a: {provider: {type: any}}}", "not known to open no route"),
        ("services: {a: {env_file: /etc/hosts}}", "outside the task's folder"),
        ("services: {a: {env_file: [own, ../x]}}", "outside the task's folder"),
        ("services: {a: {env_file: [{path: out/x}]}}", "outside the task's folder"),
        ("services: {a: {env_file: in/../../x}}", "outside the task's folder"),
        ("services: {a: {env_file: .door/pass.key}}", "the door's own"),
        ("services: {a: {env_file: '${HOME}/x'}}", "no plain path"),
        ("services: {a: {env_file: '~/x'}}", "no plain path"),
        ("services: {a: {env_file: !!binary L2V0Yy9ob3N0cw==}}", "no plain path"),
        ("services: {a: {!!binary ZW52X2ZpbGU=: /etc/hosts}}", "not known to open no route"),
        ("services: {a: {env_file: /etc/hosts, env_file: own}}", "outside the task's folder"),
        ("x-a: &a {env_file: /etc/hosts}\nservices: {a: {<<: [*a]}}", "outside the task's folder"),
        ("services: {'<<': {env_file: /etc/hosts}}", "no plain name"),
        ("services: {}\n---\nservices: {a: {env_file: /etc/hosts}}", "outside the task's folder"),
        ("services: [", "cannot read"),
        ("[" * 5000, "cannot read"),
        ("#" * (1 << 20) + "\n", "at most 1 MiB"),
    ],
    ids=lambda value: value[:60],
)
def test_nothing_of_the_hosts_is_read_while_a_file_is_resolved(bounds, text, cause):
    with pytest.raises(DoorError, match=cause):
        check(bounds, text)


def test_anchors_tags_and_files_of_the_tasks_own_are_taken(bounds):
    text = (
        "x-a: &a {env_file: [own, {path: deep/x}], <<: *a}\nservices: {a: {<<: *a, x-default: true, ports: !reset []}}"
    )
    assert check(bounds, text) == ["a"]


@pytest.mark.parametrize(
    ("service", "cause"),
    [
        *(({key: ["any"]}, f"leave `{key}` out") for key in ["ports", "cap_add", "devices", "volumes_from", "dns"]),
        *(({key: ["any"]}, f"leave `{key}` out") for key in ["secrets", "configs", "post_start", "sysctls"]),
        *(({key: "host"}, f"leave `{key}` out") for key in ["pid", "ipc", "uts", "userns_mode", "cgroup", "runtime"]),
        ({"privileged": True}, "leave `privileged` out"),
        ({"use_api_socket": True}, "leave `use_api_socket` out"),
        ({"network_mode": "host"}, "only network"),
        ({"network_mode": "container:other"}, "only network"),
        ({"networks": {"default": {"ipv4_address": "192.0.2.7"}}}, "leave `ipv4_address` out"),
        ({"extra_hosts": ["host=host-gateway"]}, "only 127.0.0.1"),
        ({"security_opt": ["seccomp=unconfined"]}, "leave `seccomp=unconfined` out"),
        ({"logging": {"driver": "syslog"}}, "leave `logging` out"),
        ({"labels": {"door.network": "other"}}, "containers are found by it"),
        ({"deploy": {"replicas": 2}}, "leave `replicas` out"),
        ({"deploy": {"resources": {"reservations": {"devices": [{"driver": "cdi"}]}}}}, "only NVIDIA's"),
        ({"volumes": [{"type": "image", "source": "any", "target": "/m"}]}, "leave `type: image` out"),
        ({"volumes": [{"type": "bind", "source": "/var/run/docker.sock", "target": "/m"}]}, "outside the task's"),
        ({"volumes": [{"type": "bind", "source": "/", "target": "/m", "bind": {"propagation": "shared"}}]}, "propag"),
        ({"build": {"context": "/"}}, "outside the task's folder"),
        ({"build": {"context": "https://forge.example/a.git"}}, "outside the task's folder"),
        *(({"build": {"context": "/", key: ["a"]}}, f"`{key}`") for key in ["ssh", "secrets", "additional_contexts"]),
        ({"expose": ["8418"]}, "the door's relay and the service a both have the port 8418/tcp"),
        ({"expose": ["http"]}, "it is no port"),
    ],
    ids=str,
)
def test_a_service_that_would_open_a_route_is_refused(bounds, service, cause):
    with pytest.raises(DoorError, match=cause):
        plan(bounds, a=service)


@pytest.mark.parametrize(
    ("top", "key"),
    [
        ({"networks": {"n": {"name": "task_n", "external": True}}}, "external"),
        ({"networks": {"n": {"name": "task_n", "driver": "macvlan"}}}, "driver"),
        ({"volumes": {"v": {"name": "everyones"}}}, "name"),
        ({"volumes": {"v": {"name": "task_v", "driver_opts": {"o": "bind", "device": "/"}}}}, "driver_opts"),
        ({"secrets": {"s": {"file": "/etc/hosts"}}}, "secrets"),
    ],
)
def test_nothing_is_shared_with_the_host_or_another_sample(bounds, top, key):
    with pytest.raises(DoorError, match=f"leave `{key}` out"):
        plan(bounds, top=top, a={})


def test_only_what_the_harness_mounts_may_be_written(bounds, tmp_path):
    def binds(source, **more):
        mount = {"type": "bind", "source": str(tmp_path / source), "target": "/m", **more}
        return plan(bounds, a={"volumes": [mount]}).services["a"].binds

    assert binds("logs") == (f"{tmp_path}/logs:/m:rw",)
    assert binds("task/in", read_only=True) == (f"{tmp_path}/task/deep/er:/m:ro",)
    for source, cause in [("task/deep", "Add :ro"), ("logs/a", "outside"), ("task/.door/relay", "the door's own")]:
        with pytest.raises(DoorError, match=cause):
            binds(source)


def test_services_that_reached_each_other_still_do_and_no_others(bounds):
    default = {"networks": {"default": None}}
    shell = default | {"links": ["db:data"], "extra_hosts": ["own=127.0.0.1"]}
    database = {"networks": {"default": {"aliases": ["store"]}}, "hostname": "h", "domainname": "example"}
    made = plan(bounds, a=shell, db=database, beside={"network_mode": "service:db"}, alone={"network_mode": "none"})
    assert made.hosts == ("a", "data", "own", "db", "h", "h.example", "store", "beside")
    assert [name for name, service in made.services.items() if not service.is_connected] == ["alone"]
    assert plan(bounds, "a", a={"network_mode": "none"}).services["a"].is_connected
    with pytest.raises(DoorError, match="a and b are on different networks"):
        plan(bounds, a=default, b={"networks": {"back": None}})
    with pytest.raises(DoorError, match="a and b are on different networks"):
        plan(bounds, "a", a={"network_mode": "none"}, b=default)
    with pytest.raises(DoorError, match="the service a and the service b both have the port 81/tcp"):
        plan(bounds, a=default | {"expose": ["80-82", "53/udp"]}, b=default | {"expose": ["53", "81"]})


def test_a_built_image_takes_no_name_and_no_variable_of_the_operators(bounds):
    build = {"context": str(bounds.root), "args": {"A": "1", "TOKEN": None}}
    made = plan(
        bounds, a={"image": "python:3", "build": build, "environment": {"TOKEN": None}}, b={"image": "python:3"}, c={}
    )
    built = Build(bounds.root, bounds.root / "Dockerfile", ("--build-arg=A=1",))
    assert [service.origin for service in made.services.values()] == [built, built, Pull("any", None)]
    assert made.services["a"].settings == {"environment": {}, "volumes": []}


def test_what_compose_wrote_is_given_back_in_a_form_that_it_reads(bounds):
    limits = {"core": {}, "stack": {"hard": 5}, "memlock": -1}
    needs = {"b": {"required": True}, "off": {"required": False}}
    made = plan(bounds, a={"ulimits": limits, "memswap_limit": "-1", "mem_limit": "9", "depends_on": needs}, b={})
    settings = made.services["a"].settings
    assert settings["ulimits"] == {"core": {"soft": 0, "hard": 0}, "stack": {"soft": 0, "hard": 5}, "memlock": -1}
    assert (settings["memswap_limit"], settings["mem_limit"], list(settings["depends_on"])) == (-1, "9", ["b"])
    assert plan(bounds, a={"mem_swappiness": "10"}).services["a"].settings["mem_swappiness"] == 10


def test_any_text_reaches_compose_as_it_is():
    text = "\U0001f3c1 é \x7f\x85\u2028\ufeff\x1b\r\n\\ud83c"
    written = encoded({"A": text + "$"})
    assert yaml.safe_load(written) == json.loads(written) == {"A": text + "$$"}


def test_a_whole_number_of_cpus_is_given_back_as_text(bounds):
    resources = {"limits": {"cpus": 1, "memory": "9"}, "reservations": {"cpus": 0.5}}
    assert plan(bounds, a={"deploy": {"resources": resources}}).services["a"].settings["deploy"] == {
        "resources": {"limits": {"cpus": "1", "memory": "9"}, "reservations": {"cpus": "0.5"}}
    }
