"""The container image, the systemd unit, completions and manual pages, each given to the program that reads it."""

import json
import os
import re
import signal
from pathlib import Path

import pytest
from fleet import get
from images import CONFINEMENT, Container
from support import DOOR, REPOSITORY, Door, run, write

UNIT = REPOSITORY / "deploy/systemd/door.service"


def test_the_gate_is_confined_under_dockers_default_profile(door_image):
    with Container(door_image, "--read-only", "--network=none") as container:
        assert "name=seccomp,profile=" in run("docker", "info", "--format={{.SecurityOptions}}").stdout
        assert not container.inspect()["HostConfig"]["SecurityOpt"]
        assert set(container.exec("door", "status", "--json").json()["gate"]["confinement"]) == CONFINEMENT

        # The kernel's word for it, beside the gate's own.
        processes = run("docker", "top", container.name, "-o", "pid,args").stdout
        keeper, gate = (Path("/proc", re.search(rf"(\d+) .*door {name}", processes)[1]) for name in ("serve", "gate"))
        of_keeper, of_gate = (dict(re.findall(r"(\w+):\s*(\S*)", (p / "status").read_text())) for p in (keeper, gate))
        assert of_keeper["Uid"] == of_gate["Uid"] == "65532"
        assert int(of_gate["Seccomp_filters"]) == int(of_keeper["Seccomp_filters"]) + 1 >= 2
        assert (of_gate["NoNewPrivs"], int(of_gate["CapEff"], 16), int(of_gate["CapPrm"], 16)) == ("1", 0, 0)
        assert re.search(r"Max file size +0 +0 ", (gate / "limits").read_text())

        run("docker", "stop", "--time=60", container.name)
        assert container.inspect()["State"]["ExitCode"] == 0
        run(
            "docker", "run", "--rm", "--network=none", f"--volumes-from={container.name}", door_image, "audit", "verify"
        )


def test_a_profile_that_forbids_landlock_keeps_the_door_shut(door_image, tmp_path):
    rule = {"names": ["landlock_create_ruleset"], "action": "SCMP_ACT_ERRNO"}
    profile = write(tmp_path / "profile.json", json.dumps({"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [rule]}))
    refusal = run("docker", "run", "--rm", "--network=none", f"--security-opt=seccomp={profile}", door_image, code=2)
    assert "cannot confine the gate (it lacks landlock)" in refusal.stderr


def test_systemd_accepts_the_unit_and_finds_it_hardened(tmp_path):
    unit = write(tmp_path / UNIT.name, UNIT.read_text().replace("/usr/local/bin/door", str(DOOR)))
    assert UNIT.name not in run("systemd-analyze", "verify", "--man=no", unit).text
    run("systemd-analyze", "security", "--offline=true", "--threshold=20", unit)
    (tmp_path / "etc").mkdir()
    run("systemd-sysusers", f"--root={tmp_path}", UNIT.with_suffix(".sysusers"))
    assert (tmp_path / "etc/passwd").read_text().startswith("door:")


def system_calls(words):
    """Expands systemd's `@groups`."""
    calls = {word for word in words if not word.startswith("@")}
    for group in set(words) - calls:
        members = run("systemd-analyze", "syscall-filter", group).stdout.splitlines()[1:]
        calls |= system_calls([member.strip() for member in members if re.fullmatch(r"\s*@?[\w-]+", member)])
    return calls


def test_the_unit_allows_every_system_call_that_the_door_makes(stocked, tmp_path):
    allowed = system_calls(["@default"])
    for removes, words in re.findall(r"^SystemCallFilter=(~?)(.*)", UNIT.read_text(), re.MULTILINE):
        allowed = (set.difference if removes else set.union)(allowed, system_calls(words.split()))

    stocked.configure('listen = "127.0.0.1:0"\n[tls]\n[proxy]\nlisten = "127.0.0.1:0"')
    trace = tmp_path / "trace"
    with Door("strace", "-f", "-o", trace, DOOR, "serve", log=tmp_path / "log", cwd=stocked.root) as door:
        status = stocked.door("status", "--json").json()
        try:
            wheel = f"{door.url}/pypi/packages/any/six-1.16.0-py2.py3-none-any.whl"
            run("curl", "--fail", "--cacert", stocked.root / ".door/ca.pem", "--output", tmp_path / "wheel", wheel)
            assert get(door.proxy.removeprefix("http://"), "/").status == 400
            stocked.door("reload")
            stocked.door("audit", "rotate")
        finally:
            os.kill(status["pid"], signal.SIGTERM)
        assert door.process.wait(60) == 0

    made = set(re.findall(r"^\d+ +(\w+)\(", trace.read_text(errors="replace"), re.MULTILINE))
    assert made >= {"seccomp", "landlock_restrict_self", "capset"}
    assert made - allowed == set()


BASH = 'source "$1"; COMP_WORDS=(door audit ver); COMP_CWORD=2; _door door ver audit; echo "${COMPREPLY[@]}"'


@pytest.mark.parametrize(
    ("shell", "command", "expected"),
    [
        ("bash", ["-c", BASH, "bash"], "verify"),
        ("fish", ["--no-config", "-c", "source $argv[1]; complete -C 'door audit ver'"], "verify"),
        (
            "zsh",
            ["-fc", "fpath+=${1:h}; autoload compinit; compinit -uD; zsh -n $1 && echo $_comps[door]", "-"],
            "_door",
        ),
    ],
)
def test_a_shell_loads_its_completions(shell, command, expected, sandbox):
    script = sandbox.write("functions/_door", run(DOOR, "completions", shell).stdout)
    assert sandbox.run(shell, *command, script).stdout.split()[0] == expected


def test_the_manual_pages_render(tmp_path):
    run(DOOR, "man", "--out", tmp_path)
    run("mandoc", "-Tlint", "-Werror", *tmp_path.iterdir())
    assert "--max-requests" in re.sub(".\b", "", run("mandoc", "-Tascii", tmp_path / "door-sandbox-create.1").stdout)
