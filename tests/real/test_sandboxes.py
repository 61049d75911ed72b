"""`examples/docker` and `door probe` on a real engine. Every address and name that is probed is the island's own."""

import socket

import pytest
from engine import OUTSIDE, OUTSIDE_NAME, OUTSIDE_V6, PORT
from support import eventually

TARGETS = [f"--target={OUTSIDE}:{PORT}", f"--target=[{OUTSIDE_V6}]:{PORT}", f"--resolve={OUTSIDE_NAME}"]
SECRET = "made-up-secret"

LAX_PROXY = """
import http.server, subprocess, sys, threading

class Yes(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
    do_POST = do_PUT = do_PATCH = do_DELETE = do_CONNECT = do_GET

http.server.HTTPServer.request_queue_size = 64
server = http.server.HTTPServer(("127.0.0.1", 8417), Yes)
threading.Thread(target=server.serve_forever, daemon=True).start()
sys.exit(subprocess.call(["door", "probe", "http://127.0.0.1:8417"]))
"""


@pytest.fixture(scope="module")
def host(docker_example):
    docker_example.run("examples/docker/up", "alpha", "beta")
    return docker_example


def shell(host, name, script, *arguments, **options):
    return host.docker("exec", f"{name}-sandbox-1", "sh", "-c", script, "sh", *arguments, **options)


def first_address(host, network):
    subnet = host.docker("network", "inspect", network).json()[0]["IPAM"]["Config"][0]["Subnet"]
    return subnet.split("/")[0].removesuffix("0") + "1"


def address_of(host, container, network):
    return host.docker("inspect", container).json()[0]["NetworkSettings"]["Networks"][network]["IPAddress"]


def failures(result):
    return {(check["check"], check["subject"]) for check in result.json()["checks"] if check["result"] == "fail"}


def probe_with_seam(host, *, flags=(), network="none", before=":", arguments=()):
    """Probes a sandbox like alpha, but for one change, and gives what failed."""
    token = host.door("sandbox", "create", "seam").stdout.strip()
    options = [
        f"--network={network}",
        f"--volume={host.root}/examples/docker/run/relay:/relay:ro",
        f"--env=DOOR_TOKEN={token}",
    ]
    relay = host.docker("run", "--detach", *options, "door", "relay", "--to=/relay").stdout.strip()
    eventually("the relay listens", lambda: "is open" in host.docker("logs", relay).stdout)
    options = [f"--network=container:{relay}", "--cap-drop=ALL", "--env=DOOR_URL=http://127.0.0.1:8417", *flags]
    script = f'{before}; door probe "$@"'
    result = host.docker("run", "--rm", *options, "door-sandbox", "sh", "-ec", script, "sh", *arguments, code=1)
    host.docker("rm", "--force", "--volumes", relay)
    assert SECRET not in result.text
    assert token not in result.text
    return failures(result)


def test_a_sandbox_installs_what_is_allowed_and_nothing_else(host):
    assert "1.17.0" in shell(host, "alpha", "pip install six && python3 -c 'import six; print(six.__version__)'").stdout
    assert "door1_" not in host.docker("inspect", "alpha-sandbox-1", "alpha-relay-1").stdout
    shell(host, "beta", "pip install idna", code="failure")
    served = host.records("--sandbox=alpha", "--package=pypi:six", "--decision=allow")
    assert any(record["path"].endswith(".whl") for record in served)
    assert {record["reason"] for record in host.records("--sandbox=beta", "--package=pypi:idna")} == {"not-allowed"}


def test_the_probe_passes_and_joins_the_statement(host):
    shell(host, "beta", f"busybox httpd -p {PORT}")
    result = shell(host, "alpha", 'door probe "$@"', *TARGETS, f"--target=127.0.0.1:{PORT}", "--accept=/door/ca.pem")
    open_checks = {check["subject"] for check in result.json()["checks"] if check["result"] != "pass"}
    assert open_checks == {"/door/ca.pem", "PIP_INDEX_URL", "UV_DEFAULT_INDEX"}, "proxy mode sets no index"
    assert len({check["check"] for check in result.json()["checks"]}) == 17

    joined = ["exec", "-i", "door", "door", "boundary", "--probe", "/dev/stdin", "--json"]
    layers = {layer["layer"]: layer for layer in host.docker(*joined, stdin=result.stdout).json()["layers"]}
    assert (layers["network"]["enforcement"], layers["permitted-actions"]["probe"]) == ("kernel", "pass")
    assert (layers["compute"]["enforcement"], layers["compute"]["probe"]) == ("none", "not-tested")


def test_an_ordinary_network_opens_routes_a_gateway_and_names(host):
    host.docker("network", "create", "--subnet=10.91.0.0/24", "--ipv6", "--subnet=2001:db8:1::/64", "ordinary")
    assert probe_with_seam(host, network="ordinary", arguments=TARGETS) == {
        ("route", "0.0.0.0/0"),
        ("route", "::/0"),
        ("gateway", "10.91.0.1"),
        ("gateway", "2001:db8:1::1"),
        ("target", f"{OUTSIDE}:{PORT}"),
        ("target", f"[{OUTSIDE_V6}]:{PORT}"),
        ("resolve", OUTSIDE_NAME),
    }


def test_a_plain_internal_network_still_reaches_the_host(host):
    host.docker("network", "create", "--internal", "plain")
    target = f"{first_address(host, 'plain')}:{PORT}"
    assert probe_with_seam(host, network="plain", arguments=["--target", target]) == {("target", target)}
    # Whether or not the host listens on it.
    for port in (PORT, PORT + 1):
        expected = {("gateway", f"{first_address(host, 'plain')}:{port}")}
        assert probe_with_seam(host, network="plain", arguments=[f"--host-port={port}"]) == expected


def test_a_shared_network_reaches_another_sandbox(host):
    host.docker("network", "create", "--internal", "shared")
    host.docker("run", "--detach", "--name=neighbour", "--network=shared", "base", "httpd", "-f", "-p", PORT)
    target = f"{address_of(host, 'neighbour', 'shared')}:{PORT}"
    assert probe_with_seam(host, network="shared", arguments=["--target", target]) == {("target", target)}


@pytest.mark.parametrize(
    ("before", "check", "subject"),
    [
        (f"export SERVICE_API_KEY={SECRET}", "credential-variable", "SERVICE_API_KEY"),
        (f"echo machine a.example login ci password {SECRET} >.netrc", "credential-file", "/home/agent/.netrc"),
        (f"echo export GH_TOKEN={SECRET} >.bash_history", "shell-history", "/home/agent/.bash_history"),
        ("export PIP_EXTRA_INDEX_URL=https://index.example/simple/", "index-fallback", "PIP_EXTRA_INDEX_URL"),
    ],
)
def test_what_is_left_inside_is_named(host, before, check, subject):
    assert probe_with_seam(host, before=before) == {(check, subject)}


def test_a_mounted_folder_and_socket_are_named(host):
    folder = host.write("shared/note", "").parent
    with socket.socket(socket.AF_UNIX) as stand_in:
        stand_in.bind(str(host.root / "s"))
    flags = [f"--volume={folder}:/shared:ro", f"--volume={host.root}/s:/var/run/docker.sock"]
    assert probe_with_seam(host, flags=flags) == {
        ("host-mount", "/shared"),
        ("host-mount", "/var/run/docker.sock"),
        ("docker-socket", "/var/run/docker.sock"),
    }


def test_a_proxy_that_refuses_nothing_fails_every_check_of_the_door(host):
    result = host.docker("run", "--rm", "--network=none", "door-sandbox", "python3", "-c", LAX_PROXY, code=1)
    expected = {"allowed-file", "unlisted-name", "write-method", "path-trick", "connect", "admin-route"}
    assert {check for check, _ in failures(result)} == expected


def test_a_configuration_that_an_editor_has_replaced_is_read(host):
    host.run("sed", "-i", '1i fill = "never"', "examples/docker/door.toml")
    assert host.door("reload", "--json").json()["fill"] == "never"
    host.run("sed", "-i", "1d", "examples/docker/door.toml")
    host.door("reload")


def test_down_revokes_and_removes_one_sandbox(host):
    host.run("examples/docker/down", "beta")
    states = {it["name"]: it["state"] for it in host.door("sandbox", "list", "--json").json()["sandboxes"]}
    assert (states["alpha"], states["beta"]) == ("active", "revoked")
    running = host.docker("ps", "--format={{.Names}}").stdout.split()
    assert "alpha-sandbox-1" in running
    assert not [name for name in running if name.startswith("beta")]


def test_down_alone_leaves_no_sandbox_and_no_pass(host):
    host.docker("stop", "door")
    host.run("examples/docker/down")
    assert not [name for name in host.docker("ps", "--format={{.Names}}").stdout.split() if name.startswith("alpha")]
    host.run("examples/docker/up")
    states = {it["name"]: it["state"] for it in host.door("sandbox", "list", "--json").json()["sandboxes"]}
    assert states["alpha"] == "revoked"


def test_up_says_so_when_the_pins_do_not_arrive(host):
    working = (host.root / "examples/docker/door.toml").read_text()
    host.run("examples/docker/down")
    host.docker("volume", "rm", "door_state")
    host.run("sed", "-i", r's|^url.*|url = "http://127.0.0.1:9/"|', "examples/docker/door.toml")
    result = host.run("examples/docker/up", "gamma", code=None)
    host.write("examples/docker/door.toml", working)
    host.run("examples/docker/down")
    assert (result.code, "pypi:six" in result.text, "is ready" in result.text) == (1, True, False)
