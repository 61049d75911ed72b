"""`door build`, with Buildah. Every address that is dialled is the island's own."""

import json
import signal
import subprocess
import tarfile

import pytest
from engine import OUTSIDE
from runs import DATA, DIAL, FAMILIES, UNPINNED, WITNESS_PORT, Witness, unix_socket
from support import DOOR, eventually, write

# What an image would hold of the door: its variables, certificate, token or address.
TRACES = [b"_PROXY", b"_proxy", b"SSL_CERT_FILE", b"DOOR_URL", b"door1_", b"127.0.0.1:841", b"/door/"]


@pytest.fixture
def build(operator, tmp_path):
    def build(dockerfile, *flags, door_flags=("--list=web",), **options):
        write(tmp_path / "context/Dockerfile", dockerfile)
        return operator.door("build", *door_flags, "--", *flags, tmp_path / "context", **options)

    yield build
    operator.await_nothing_left()


def saved(operator, tag, path):
    """An image's settings, and the names and contents of its layers' files."""
    operator.shell("docker", "save", f"--output={path}", tag)
    with tarfile.open(path) as image:
        (manifest,) = json.load(image.extractfile("manifest.json"))
        files = {}
        for name in manifest["Layers"]:
            with tarfile.open(fileobj=image.extractfile(name)) as layer:
                files |= {it.name: layer.extractfile(it).read() if it.isfile() else b"" for it in layer}
        return image.extractfile(manifest["Config"]).read(), files


def test_an_unchanged_dockerfile_builds_and_keeps_nothing_of_the_door(operator, build, tmp_path):
    dockerfile = f"""
        FROM small:1 AS first
        ARG NAME
        RUN wget -qO /fetched {DATA}/$NAME
        FROM small:1
        COPY --from=first /fetched /
        ADD {DATA}/pinned /added
        USER 1000
        RUN cat $SSL_CERT_FILE
        USER 0
        CMD ["cat", "/fetched", "/added"]
    """
    result = build(dockerfile, "-t", "built:1", "--build-arg", "NAME=pinned", "--no-cache", "--pull")
    assert "BEGIN CERTIFICATE" in result.stdout
    assert f"file:{DATA}/pinned" in result.stderr
    assert "refused" not in result.stderr
    assert operator.shell("docker", "run", "--rm", "--network=none", "built:1").stdout == "the pinned file\n" * 2

    settings, files = saved(operator, "built:1", tmp_path / "built.tar")
    _, base = saved(operator, "tiny", tmp_path / "base.tar")
    added = {name: content for name, content in files.items() if name not in base}
    assert {name for name, content in added.items() if content} == {"fetched", "added"}
    assert not [name for name in files if "door" in name]
    assert not [trace for trace in TRACES if trace in settings.replace(b"$SSL_CERT_FILE", b"")]


def test_pip_installs_over_a_local_image(operator, build):
    flags = ["--local-image=base", "--engine=docker"]
    result = build("FROM base\nRUN pip install six\n", "--quiet", door_flags=flags)
    assert "refused" not in result.stderr
    command = ["python3", "-c", "import six; print(six.__version__)"]
    image = result.stdout.split()[-1]
    assert operator.shell("docker", "run", "--rm", "--network=none", image, *command).stdout == "1.16.0\n"


@pytest.mark.parametrize(
    ("dockerfile", "remedy"),
    [
        ("FROM other:1", "door allow oci:docker.io/library/other:1 --list web"),
        (f"FROM {OUTSIDE}:{WITNESS_PORT}/other:1", f"{OUTSIDE}:{WITNESS_PORT}"),
        (f"FROM small:1\nADD {DATA}/unpinned /", UNPINNED),
        (
            f"FROM small:1\nADD http://{OUTSIDE}:{WITNESS_PORT}/a /",
            f"door allow file:https://{OUTSIDE}:{WITNESS_PORT}/a",
        ),
        (
            f"FROM small:1\nRUN --network=host nc {OUTSIDE} {WITNESS_PORT} || nc 127.0.0.1 {WITNESS_PORT}",
            "only supports the --mount flag",
        ),
        ("FROM docker-daemon:tiny:latest", "fetched nothing"),
    ],
    ids=["from", "from-elsewhere", "add", "add-elsewhere", "host-network", "engine"],
)
def test_what_is_not_pinned_reaches_nothing(operator, build, tmp_path, dockerfile, remedy):
    with Witness(operator, tmp_path / "s"):
        assert remedy in build(dockerfile, "--tag=unbuilt", code="failure").stderr
    assert "unbuilt" not in operator.shell("docker", "images").stdout
    assert "unpinned" not in (operator.host.root / "python3.log").read_text()


def test_the_hosts_network_is_the_relays(operator, build, tmp_path):
    write(tmp_path / "context/dial.py", DIAL + FAMILIES)
    with Witness(operator, tmp_path / "s") as witness:
        dockerfile = f"# syntax={OUTSIDE}:{WITNESS_PORT}/frontend\nFROM base\nCOPY dial.py /\n"
        dockerfile += f"RUN python3 /dial.py {witness.path}\n"
        result = build(dockerfile, "--network=host", door_flags=["--local-image=base"])
    assert "blocked\n" * 3 + "has INET\nhas NETLINK\n" in result.stdout
    assert "VSOCK" not in result.stdout


def test_arguments_mean_what_they_do_to_docker(build, tmp_path):
    write(tmp_path / "context/Containerfile", "FROM small:1\nRUN exit 1\n")
    dockerfile = f"FROM small:1\nARG WORD\nADD {DATA}/pinned /\n"
    dockerfile += "RUN --mount=type=secret,id=KEY echo $WORD $(cat /run/secrets/KEY)\n"
    variables = {"WORD": "one", "KEY": "two", "HTTP_PROXY": "http://127.0.0.1:9"}
    result = build(dockerfile, "--build-arg=WORD", "--build-arg=HTTP_PROXY", "--secret=id=KEY", env=variables)
    assert "\none two\n" in result.stdout


def test_a_signal_ends_a_build_that_is_being_loaded(operator, tmp_path):
    context = write(tmp_path / "context/Dockerfile", "FROM small:1\n").parent
    stalling = f'#!/bin/sh\n[ "$1" = load ] || exec docker.real "$@"\ntouch {tmp_path}/loading; sleep 3\n'
    write(tmp_path / "bin/docker", stalling).chmod(0o755)
    (tmp_path / "bin/docker.real").symlink_to(operator.shell("which", "docker").stdout.strip())
    command = [*operator.entry, DOOR, "build", "--list=web", "--", context]
    with subprocess.Popen(command, env=operator.env | {"PATH": f"{tmp_path}/bin:{operator.env['PATH']}"}) as process:
        eventually("the image is being loaded", (tmp_path / "loading").exists)
        process.terminate()
        assert process.wait() == -signal.SIGTERM
    operator.await_nothing_left()


def test_the_context_shows_no_file_of_the_door_and_may_hold_no_socket(operator, build, tmp_path):
    dockerfile = write(tmp_path / "Dockerfile", "FROM small:1\nCOPY . /all\nRUN ls -AR /all; cat /all/door.toml\n")
    result = operator.door("build", "--list=web", "--", "-f", dockerfile, ".")
    assert "allowlists" in result.stdout
    assert not [word for word in ["pass.key", "default.lock", "[upstream"] if word in result.stdout]

    (tmp_path / "context").mkdir()
    unix_socket(tmp_path / "context/s")
    assert "is a socket" in build("FROM small:1", code=125).stderr


def test_nothing_stays_after_kill_9(operator, tmp_path):
    context = write(tmp_path / "context/Dockerfile", "FROM small:1\nRUN echo up && sleep 300\n").parent
    with operator.start("build", "--list=web", "--", context) as process:
        assert "up\n" in iter(process.stdout.readline, "")
        process.kill()
        operator.await_nothing_left()
