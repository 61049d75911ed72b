"""Three replicas behind HAProxy with MinIO for their bucket, under Docker Compose. No replica can reach a registry."""

import json
import re
import shutil
import time

import pytest
from clients import cargo_project, version_of
from fleet import METRICS_PORT, REPLICAS, Fleet, Load, get
from images import image_of
from support import REPOSITORY, Project, Sandbox, eventually, run

WHEEL = "six-1.16.0-py2.py3-none-any.whl"
REVOCATION_SECONDS = 2


@pytest.fixture(scope="module")
def fleet(tmp_path_factory, door_image, stock):
    root = tmp_path_factory.mktemp("fleet")
    with image_of(root, "haproxy", "minio", "mkdir") as servers, Fleet(root, door_image, servers) as fleet:
        fleet.open(curator=Project(shutil.copytree(stock, root / "curator")))
        yield fleet


def install_with_every_client(fleet, folder, name):
    sandbox, token = Sandbox(folder / name), fleet.operator.token(name)
    sandbox.enter(fleet.operator, "--url", f"http://{fleet.host}", "--token", token)
    by_pip, by_uv = sandbox.venv("by-pip"), sandbox.venv("by-uv")
    sandbox.pip(by_pip, "install", "six")
    sandbox.run("uv", "pip", "install", "--python", by_uv, "six")
    assert [version_of(sandbox, python, "six") for python in (by_pip, by_uv)] == ["1.16.0"] * 2
    sandbox.pip(by_pip, "install", "flask", code=1)
    cargo_project(sandbox, 'itoa = "1"')
    sandbox.run("cargo", "fetch", cwd="app")
    # By the door's own address: this sandbox has a route out, and a mirror's client falls back to the registry.
    flags = ["--all", "--src-tls-verify=false", f"--src-creds=door:{token}"]
    sandbox.run("skopeo", "copy", *flags, f"docker://{fleet.host}/library/base:1.0", "oci:copy")


def revoke(fleet, load, name, token, replicas):
    """Gives the time from which no replica may serve the pass, once each of `replicas` has refused it then."""
    hosts = [fleet.address(replica) for replica in replicas]
    assert [load.ask(host, token).status for host in hosts] == [200] * len(hosts)
    fleet.operator.door("sandbox", "revoke", name)
    deadline = time.monotonic() + REVOCATION_SECONDS
    time.sleep(REVOCATION_SECONDS)
    assert [load.ask(host, token).status for host in hosts] == [403] * len(hosts)
    return deadline


def verified_requests(fleet, keys):
    """Stops the replicas, which ships the last of their logs, and reads those from the bucket."""
    fleet.compose("stop", *REPLICAS)
    assert [run("docker", "wait", fleet.containers[name]).stdout for name in REPLICAS] == ["0\n"] * 3
    trust = ["--fleet", "--key", fleet.operator.write("verifier.keys", "".join(keys))]
    verdict = fleet.operator.door("audit", "verify", "--strict", "--json", *trust).json()
    assert sorted(log["key"] for log in verdict["logs"]) == sorted(key.strip() for key in keys)
    lines = fleet.operator.door("audit", "log", "--json", *trust).stdout.splitlines()
    return [record for record in map(json.loads, lines) if record["event"] == "request"]


def test_a_fleet_under_load_survives_a_kill_a_cut_and_a_revocation(fleet, tmp_path):
    killed, cut_off, spared = REPLICAS
    keys = [fleet.door(name, "audit", "key").stdout for name in REPLICAS]
    steady, first, second = (fleet.operator.token(name) for name in ("steady", "first", "second"))
    install_with_every_client(fleet, tmp_path, "before")
    storage = [f"{fleet.name}_storage", fleet.containers[cut_off]]

    with Load(WHEEL) as load:
        wheel = load.ask(fleet.host, steady)
        for token in (steady, steady, steady, first, second):
            load.add_client(fleet.host, token)
        load.wait_for_more(first)

        run("docker", "kill", fleet.containers[killed])
        load.wait_for_more(steady)

        run("docker", "network", "disconnect", *storage)
        eventually("the replica that is cut off says so", lambda: fleet.readiness(cut_off) == 503)
        metrics = get(fleet.address(cut_off, METRICS_PORT), "/metrics").body.decode()
        watched = re.findall(r"door_fleet_\w+", (REPOSITORY / "deploy/alerts.yaml").read_text())
        assert watched
        assert all(re.search(rf"^{name} [1-9]", metrics, re.MULTILINE) for name in watched), metrics
        host = fleet.address(cut_off)
        eventually("the replica that is cut off closes", lambda: load.ask(host, steady).status == 503)
        eventually("the balancer avoids it", lambda: all(load.ask(fleet.host, steady).status == 200 for _ in range(30)))

        deadlines = {first: revoke(fleet, load, "first", first, [spared])}
        assert load.ask(host, first).status == 503
        install_with_every_client(fleet, tmp_path, "during")

        # Each of the two must learn of the revocation before it serves again.
        load.add_client(host, first)
        run("docker", "network", "connect", *storage)
        run("docker", "start", fleet.containers[killed])
        load.add_client(fleet.address(killed), first)
        fleet.wait_until_ready()
        for host in map(fleet.address, REPLICAS):
            eventually("each serves again", lambda host=host: load.ask(host, steady).status == 200)
            assert load.ask(host, first).status == 403

        deadlines[second] = revoke(fleet, load, "second", second, REPLICAS)
        load.wait_for_more(steady)

    served = [answer for answer in load.answers if answer.status == 200]
    assert served
    assert wheel.sha256 in (fleet.folder.root / "allowlists/default.lock").read_text()
    assert all(answer.body == (wheel.body if answer.whole else wheel.body[: len(answer.body)]) for answer in served)
    assert not [answer.path for answer in served if answer.asked > deadlines.get(answer.token, float("inf"))]

    records = verified_requests(fleet, keys)
    answered = {(answer.path, answer.status) for answer in load.answers if answer.status}
    assert {status for _, status in answered} == {200, 403, 503}
    assert answered - {(record["path"], record["status"]) for record in records} == set()
    for name in ("before", "during"):
        fetched = {record.get("package") for record in records if record.get("sandbox") == name}
        assert fetched >= {"pypi:six==1.16.0", "cargo:itoa@1.0.11", "oci:docker.io/library/base:1.0"}
    print(f"{len(answered)} of {len(load.answers)} requests were answered, {len(served)} with the wheel")
