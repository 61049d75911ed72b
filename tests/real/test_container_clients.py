"""skopeo, crane, podman, containerd and Docker: each pulls what is pinned, and shows or leaves a reason for the rest.

The upstream registry is switched off throughout.
"""

import json

from clients import docker_engine

NOT_ALLOWED = "oci:docker.io/library/answers:1.0 is not on the allowlist"
BLOCKED = "oci:docker.io/library/onbuild:1.0 has install-time code"
SOCKET = "/run/containerd/containerd.sock"


def check_pulls(inside, stocked, pull, *, shown=(NOT_ALLOWED, BLOCKED)):
    """`pull(image, **options)` runs the client, for an image such as `library/base:1.0`.

    `shown` has the reasons that the client prints. The log has both.
    """
    pull("library/base:1.0")
    served = stocked.requests(sandbox=inside.name, decision="allow", method="GET")
    assert len({record["sha256"] for record in served if "/blobs/" in record["path"]}) >= 2, "a config and a layer"

    for image, words, reason in [("answers", NOT_ALLOWED, "not-allowed"), ("onbuild", BLOCKED, "install-script")]:
        refusal = pull(f"library/{image}:1.0", code="failure")
        assert (words in refusal.text) == (words in shown), refusal.text
        assert stocked.requests(sandbox=inside.name, package=f"oci:docker.io/library/{image}:1.0", reason=reason)


def test_skopeo(inside, stocked):
    inside.write(".config/containers/registries.conf", (inside.settings / "containers/registries.conf").read_text())

    def pull(image, **options):
        return inside.run("skopeo", "copy", "--all", f"docker://docker.io/{image}", "oci:copy", **options)

    check_pulls(inside, stocked, pull)


def test_crane(inside, stocked):
    insecure = ["--insecure"] if inside.env["DOOR_URL"].startswith("http:") else []

    def pull(image, **options):
        return inside.run("crane", "pull", *insecure, f"{inside.env['DOOR_REGISTRY']}/{image}", "image.tar", **options)

    check_pulls(inside, stocked, pull)


def test_podman(inside, stocked):
    def pull(image, **options):
        return inside.run("podman", "--storage-driver=vfs", "pull", f"docker.io/{image}", **options)

    check_pulls(inside, stocked, pull)


def test_containerd(inside, stocked):
    flags = ["--snapshotter=native", f"--hosts-dir={inside.settings}/containerd/certs.d"]

    def pull(image, **options):
        return inside.run("ctr", "images", "pull", *flags, f"docker.io/{image}", **options)

    with inside.start("containerd") as daemon:
        daemon.wait_until("containerd answers", lambda: inside.run("test", "-S", SOCKET, code=None).code == 0)
        check_pulls(inside, stocked, pull, shown=[BLOCKED])


def test_docker_by_name(inside, stocked):
    def pull(image, **options):
        return inside.run("docker", "pull", f"{inside.env['DOOR_REGISTRY']}/{image}", **options)

    with docker_engine(inside, "daemon.json"):
        check_pulls(inside, stocked, pull)


def test_docker_with_the_door_as_a_mirror(inside, stocked):
    # Docker gives a mirror the login for Docker Hub. `door env` writes none, since the fallback would send it there.
    logins = json.loads((inside.settings / "docker/config.json").read_text())["auths"]
    hub = {"https://index.docker.io/v1/": logins.get(inside.env["DOOR_REGISTRY"], {})}
    inside.write("settings/docker/config.json", json.dumps({"auths": hub}))

    def pull(image, **options):
        return inside.run("docker", "pull", image, **options)

    with docker_engine(inside, "daemon-mirror.json") as engine:
        check_pulls(inside, stocked, pull, shown=[])
        assert "registry-1.docker.io" in pull("library/answers:1.0", code="failure").stderr
        assert NOT_ALLOWED in engine.output()
