"""`door run`, with an image and without. Every address that is dialled is the island's own."""

import json
import os
import pty
import shutil
import signal
import sys
import tempfile
from pathlib import Path

import pytest
from engine import OUTSIDE, OUTSIDE_NAME, OUTSIDE_V6, PORT
from runs import DATA, DIAL, FAMILIES, SYSROOT, UNPINNED, WITNESS_PORT, Witness, unix_socket
from support import DOOR, TOOLS, Project, eventually, run, write

TARGETS = [f"--target={host}:{PORT}" for host in (OUTSIDE, f"[{OUTSIDE_V6}]")]
TARGETS += [f"--target=127.0.0.1:{WITNESS_PORT}", f"--resolve={OUTSIDE_NAME}", "--host-port=22"]
PAGE = "wget -Y off -qO /dev/null $DOOR_URL/pypi/simple/six/"
CRATE = """
mkdir -p /tmp/app/src && cd /tmp/app && touch src/lib.rs
printf '[package]\\nname = "app"\\nedition = "2021"\\n[dependencies]\\n%s\\n' "$0" >Cargo.toml
PATH=/rust/bin cargo fetch && ls ~/.cargo/registry/cache/*
"""

either_way = pytest.mark.parametrize("where", [["--image=tiny"], []], ids=["image", "command"])


@pytest.fixture(scope="module")
def tools(operator):
    """The flags for `base` with uv, curl and cargo."""
    programs = {"usr/bin/uv": TOOLS / "uv/bin/uv", "usr/bin/curl": shutil.which("curl")}
    operator.image("programs", programs | {"unused/cargo": SYSROOT / "bin/cargo"})
    dockerfile = "FROM base\nCOPY --from=programs / /\nENV ALL_PROXY=http://proxy.example\n"
    operator.shell("docker", "build", "--network=none", "--tag=tools", "-", stdin=dockerfile)
    return ["--image=tools", f"--volume={SYSROOT}:/rust:ro"]


def last_line(result):
    return result.stderr.splitlines()[-1].strip()


@pytest.mark.parametrize(
    ("script", "allowed", "sign", "refused", "remedy"),
    [
        ("pip install $0", "six", "six-1.16.0", "flask", "door allow pypi:flask"),
        ("uv pip install --system $0 2>&1", "six", "six==1.16.0", "flask", "door allow pypi:flask"),
        (CRATE, 'itoa = "1"', "itoa-1.0.11", 'rustversion = "1"', "door approve cargo:rustversion@1.0.17"),
        ("curl -fsS https://index.example/simple/$0/", "six", "six-1.16.0", "flask", "door allow pypi:flask"),
    ],
    ids=["pip", "uv", "cargo", "curl"],
)
def test_clients_need_no_settings_and_a_refusal_ends_with_its_remedy(
    operator, tools, script, allowed, sign, refused, remedy
):
    assert sign in operator.door("run", *tools, "--", "sh", "-c", script, allowed).stdout
    assert last_line(operator.door("run", *tools, "--", "sh", "-c", script, refused, code="failure")) == remedy


def test_a_command_installs_a_pin_and_the_account_names_it(operator, tmp_path):
    install = ["uv", "pip", "install", "--no-config", "--no-cache", "--python", sys.executable, "--target", tmp_path]
    account = json.loads(last_line(operator.door("--json", "run", "--name=named", "--", *install, "six")))
    assert (account["sandbox"], account["fetched"], account["refused"]) == ("named", ["pypi:six==1.16.0"], {})
    assert (tmp_path / "six.py").exists()
    denied = operator.door("run", "--deny=pypi:six", "--", *install, "--reinstall", "six", code="failure")
    assert last_line(denied) == "door: refused pypi:six (denied)"


def test_an_image_with_no_shell_and_another_user(operator):
    operator.image("bare", {"curl": shutil.which("curl")}, "USER 1234", 'ENTRYPOINT ["/curl", "-fsS"]')
    result = operator.door("run", "--list=web", "--image=bare", "--read-only", "--", f"{DATA}/pinned")
    assert result.stdout == "the pinned file\n"
    result = operator.door("run", "--list=web", "--image=bare", "--", f"{DATA}/unpinned", code=22)
    assert last_line(result) == UNPINNED


@pytest.mark.parametrize("engine", ["docker", "podman"])
def test_an_absent_image_is_pulled_through_the_door_if_it_is_pinned(operator, engine):
    flags = ["--list=web", f"--engine={engine}", f"--name=pull-{engine}"]
    assert (
        operator.door("run", *flags, "--image=small:1", "--", "wget", "-qO-", f"{DATA}/pinned").stdout
        == "the pinned file\n"
    )
    assert operator.project.requests(sandbox=f"pull-{engine}", package="oci:docker.io/library/small:1", status=200)
    assert "127.0.0.1" not in operator.shell(engine, "images").stdout
    operator.shell(engine, "rmi", "small:1")
    refusal = operator.door("run", *flags, "--image=other:1", "--", "sh", code=125)
    assert last_line(refusal) == "door allow oci:docker.io/library/other:1 --list web"
    eventually("no container is left", lambda: not operator.containers(engine))


def test_the_probe_passes_in_an_image(operator, tmp_path):
    with Witness(operator, tmp_path / "s") as witness:
        probe = [
            "--entrypoint=/usr/local/bin/door",
            "--",
            "probe",
            "--accept=/door",
            "--accept=/etc/apt/apt.conf.d/zz-door",
            *TARGETS,
        ]
        operator.shell(
            "docker", "build", "--tag=probed", "-", stdin="FROM base\nCOPY --from=door /usr /usr\nWORKDIR /root\n"
        )
        checks = operator.door("run", "--image=probed", *probe).json()["checks"]
        dialled = operator.door("run", "--image=base", "--", "python3", "-c", DIAL, witness.path)
    # Proxy mode sets no index, which the probe leaves untested.
    untested = {it["subject"]: it["detail"] for it in checks if it["result"] != "pass"}
    assert set(untested) == {"/door", "/etc/apt/apt.conf.d/zz-door", "PIP_INDEX_URL", "UV_DEFAULT_INDEX"}, untested
    assert dialled.stdout.split() == ["blocked"] * 3


@pytest.mark.parametrize("has_landlock", [True, False])
def test_the_probes_network_checks_pass_without_an_image(operator, tmp_path, has_landlock):
    older_kernel = ["strace", "--follow-forks", "--output=/dev/null", "--inject=landlock_create_ruleset:error=ENOSYS"]
    door = [DOOR] if has_landlock else [*older_kernel, DOOR]
    # A door that started under strace would not be the same.
    with Witness(operator, tmp_path / "s") as witness, operator.project.serve(on=operator.host.island):
        checks = operator.shell(*door, "run", "--", DOOR, "probe", *TARGETS, code=None).json()["checks"]
        dialled = operator.shell(*door, "run", "--", "python3", "-c", DIAL, witness.path)
    network = {"route", "gateway", "target", "resolve", "capability", "allowed-file", "unlisted-name", "connect"}
    assert {(it["check"], it["result"]) for it in checks if it["check"] in network} == {(it, "pass") for it in network}
    assert dialled.stdout.split() == ["blocked"] * 3


@pytest.mark.parametrize("where", [["--image=base"], ["--image=base", "--engine=podman"], []], ids=str)
def test_no_socket_leads_to_a_virtual_machines_host(operator, where):
    if "--engine=podman" in where:
        operator.shell("sh", "-c", "docker save base | podman load")
    assert operator.door("run", *where, "--", "python3", "-c", FAMILIES).stdout == "has INET\nhas NETLINK\n"


@either_way
def test_the_doors_files_and_the_shells_secrets_are_out_of_reach(operator, where):
    mounts = ["--volume=.:/work:ro", "--workdir=/work"] if where else []
    script = "cat door.toml; ls -A .door allowlists; env; cat /proc/[0-9]*/environ; echo x >door.toml; true"
    variables = {"UPSTREAM_SECRET": "made-up", "WANTED": "passed-on"}
    result = operator.door("run", *where, *mounts, "-e", "WANTED", "--", "sh", "-c", script, env=variables)
    assert "WANTED=passed-on" in result.stdout
    assert not [it for it in ["made-up", "door1_", "[upstream", "pass.key", "default.lock"] if it in result.stdout]
    assert "upstream" in operator.project.config()


def test_mounts_that_lead_past_the_door_are_refused(operator, tmp_path):
    (tmp_path / "deep").mkdir()
    unix_socket(tmp_path / "deep/s")
    for source, why in [
        ("/var/run/docker.sock", "is a socket"),
        (tmp_path, "is a socket"),
        ("/run", "holds the host's"),
        ("./.door/relay", "the door's own"),
        (".", "could come to change"),
        (operator.scratch, "the files of this run"),
    ]:
        assert why in operator.door("run", "--image=tiny", f"--volume={source}:/m", "--", "ls", code=125).stderr


@either_way
def test_streams_status_and_signals_are_the_commands(operator, where):
    result = operator.door("run", *where, "--", "sh", "-c", "cat; echo aside >&2; exit 7", stdin="given", code=7)
    assert (result.stdout, result.stderr.splitlines()[0]) == ("given", "aside")
    operator.door("run", *where, "--", "no-such-program", code=127)
    with operator.start("run", *where, "--", "sh", "-c", "trap 'exit 9' TERM; echo up; sleep 300 & wait") as process:
        assert process.stdout.readline() == "up\n"
        process.terminate()
        assert process.wait(60) == 9
    operator.await_nothing_left()


@either_way
def test_ctrl_c_on_a_terminal(operator, where):
    pid, terminal = pty.fork()
    if not pid:
        script = "test -t 0 && test -t 1 && echo up && exec sleep 300"
        os.execvpe("nsenter", [*operator.entry, DOOR, "run", *where, "--", "sh", "-c", script], operator.env)
    shown = b""
    while b"up" not in shown:
        shown += os.read(terminal, 1000)
    os.write(terminal, b"\x03")
    assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == 128 + signal.SIGINT
    os.close(terminal)
    operator.await_nothing_left()


@either_way
def test_nothing_stays_after_kill_9(operator, where):
    script = f"busybox {PAGE} && echo up; trap '' TERM HUP; sleep 300 & sleep 300"
    with operator.start("run", *where, "--", "sh", "-c", script) as process:
        assert process.stdout.readline() == "up\n"
        assert "active" in operator.states().values()
        process.kill()
        operator.await_nothing_left()
    assert not list(operator.project.root.glob(".door/**/*.sock"))


@pytest.mark.parametrize("victim", ["relay", "door"])
def test_with_the_relay_or_the_door_dead_there_is_no_route(operator, victim):
    script = f"{PAGE} && echo up; read go; {PAGE} || echo closed; cat /proc/net/dev"
    with operator.start("run", "--image=tiny", "--", "sh", "-c", script) as process:
        assert process.stdout.readline() == "up\n"
        if victim == "relay":
            operator.shell("docker", "kill", *(name for name in operator.containers() if name.endswith("-relay")))
        else:
            status = operator.door("status", "--json").json()
            os.kill(status["pid"], signal.SIGKILL)
            eventually("the gate ends", lambda: not Path(f"/proc/{status['gate']['pid']}/fd/0").exists())
        lines = process.communicate("go\n")[0].splitlines()
    assert (lines[0], [line.split(":")[0].strip() for line in lines[3:]]) == ("closed", ["lo"])
    operator.await_nothing_left()


def test_a_door_that_was_started_for_one_run_stays_for_the_next(operator):
    script = f"echo up; read go; busybox {PAGE}"
    processes = []
    for name in ["first", "second"]:
        processes.append(operator.start("run", f"--name={name}", "--", "sh", "-c", script))
        assert processes[-1].stdout.readline() == "up\n"
    assert "has a live pass" in operator.door("run", "--name=first", "--", "true", code=125).stderr
    for process in processes:
        process.communicate("go\n")
        assert process.returncode == 0
    operator.await_nothing_left()


def test_a_door_that_is_up_for_another_run_takes_a_changed_list(operator):
    fetch = ["run", "--list=changing", "--", "busybox", "wget", "-qO-", f"{DATA}/pinned"]
    for ending in ["toml", "lock"]:
        shutil.copy(*(operator.project.root / f"allowlists/{name}.{ending}" for name in ["web", "changing"]))
    with operator.start("run", "--", "sh", "-c", "echo up; read go") as other:
        assert other.stdout.readline() == "up\n"
        operator.door(*fetch)
        operator.door("remove", "--list=changing", f"file:{DATA}/pinned")
        assert "refused" in operator.door(*fetch, code=1).stderr
        other.communicate("go\n")
    operator.await_nothing_left()


def test_of_runs_that_start_with_one_name_only_one_does(operator):
    runs = [operator.start("run", "--name=twin", "--", "sh", "-c", "echo up; read go") for _ in range(4)]
    assert sorted(process.stdout.readline() for process in runs) == ["", "", "", "up\n"]
    for process in runs:
        process.communicate("go\n")
    operator.await_nothing_left()


@either_way
def test_a_run_under_nohup_outlasts_a_hangup(operator, where):
    def as_nohup():
        os.setpgid(0, 0)
        signal.signal(signal.SIGHUP, signal.SIG_IGN)

    script = "echo up; read go; sleep 1; echo survived"
    with operator.start("run", *where, "--", "sh", "-c", script, preexec_fn=as_nohup) as process:
        assert process.stdout.readline() == "up\n"
        os.killpg(process.pid, signal.SIGHUP)
        assert process.communicate("go\n")[0] == "survived\n"
    operator.await_nothing_left()


def test_a_command_cannot_signal_the_harness(operator):
    harness = f"trap 'echo hit' USR1; {DOOR} run -- sh -c 'trap \"\" USR1; kill -USR1 0'; echo done"
    assert operator.shell("setsid", "--wait", "sh", "-c", harness).stdout == "done\n"


def test_a_command_cannot_lead_the_relay_to_another_socket(operator, stock, tmp_path):
    shutil.copytree(stock, tmp_path / "door")
    with Witness(operator, tmp_path / "s") as witness:
        swap = f"mv door moved; mkdir -p door/.door/relay; ln -s {witness.path} door/.door/relay/gate.sock"
        script = f"cd {tmp_path}; {swap}; busybox {PAGE}; rm -r door; mv moved door"
        result = operator.door(f"--config={tmp_path}/door/door.toml", "run", "--", "sh", "-c", script)
    assert "503 door: the audit log cannot be written" in result.stderr, "the door answered, from where it was moved"
    operator.await_nothing_left()


def test_a_mount_is_writable_unless_an_allowlist_lies_in_it(operator, tmp_path):
    write_in = ["run", "--image=tiny", f"--volume={tmp_path}:/m", "--", "sh", "-c", "echo >/m/task.toml"]
    operator.door(*write_in)
    link = operator.project.root / "allowlists/linked.toml"
    link.symlink_to(tmp_path / "task.toml")
    try:
        assert "could come to change" in operator.door(*write_in, code=125).stderr
    finally:
        link.unlink()


def test_a_command_needs_no_root_and_says_so_where_namespaces_are_forbidden(stock):
    with tempfile.TemporaryDirectory() as folder:
        root = Project(shutil.copytree(stock, Path(folder) / "project")).root
        door = shutil.copy(DOOR, folder)
        run("chown", "-R", "nobody:", folder)
        nobody = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups", "env", "PATH=/usr/bin:/bin"]
        result = run(*nobody, door, "run", "--", "sh", "-c", f"busybox {PAGE} && id -un && ls -A .door", cwd=root)
        assert result.stdout == "nobody\n"

        # The limit is that of a namespace which is made here, and not the machine's.
        forbid = 'echo 0 >/proc/sys/user/max_user_namespaces && exec "$@"'
        limited = ["unshare", "--map-root-user", "sh", "-c", forbid, "sh"]
        result = run(*nobody, *limited, door, "run", "--", "echo", "ran", cwd=root, code=125)
        assert (result.stdout, "user.max_user_namespaces is 0" in result.stderr) == ("", True)


def test_a_hundred_containers_at_once_and_one_revoked(operator):
    names = [f"crowd-{number}" for number in range(100)]
    script = f"{PAGE} && echo up; read go; {PAGE}"
    log = write(operator.scratch.with_name("crowd.log"), "")
    with operator.project.serve(on=operator.host.island), log.open("a") as errors:
        flags = ["--image=tiny", "--", "sh", "-c", script]
        crowd = {name: operator.start("run", f"--name={name}", *flags, stderr=errors) for name in names}
        assert [process.stdout.readline() for process in crowd.values()] == ["up\n"] * 100, log.read_text()
        assert len(operator.containers()) == 200
        operator.door("sandbox", "revoke", "crowd-7")
        for process in crowd.values():
            process.stdin.close()
        assert [name for name, process in crowd.items() if process.wait(300)] == ["crowd-7"], log.read_text()
    records = operator.project.requests(package="pypi:six")
    for name in names:
        expected = ["pinned", "revoked" if name == "crowd-7" else "pinned"]
        assert [record["reason"] for record in records if record["sandbox"] == name] == expected
    operator.await_nothing_left()
