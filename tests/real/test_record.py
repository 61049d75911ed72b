"""`door record`. Sites are this process's own, on loopback or on an island."""

import collections
import contextlib
import hashlib
import json
import os
import signal
import subprocess
import sys
import threading
import tomllib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from engine import OUTSIDE, PORT
from runs import DATA, REGISTRY, SYSROOT, Operator, registry_on
from support import DOOR, TOOLS, Daemon, eventually, run, write

APPROVE = ["approve", "--all", "--reason=read", "--by=ops@example.com"]
# 127.0.0.1 is the sandbox's own, and is not asked of the door.
HOST = "127.0.0.2"


class Site(ThreadingHTTPServer):
    """`pages` has a body for each path, or a function that gives a status, headers and a body."""

    def __init__(self, host=HOST):
        super().__init__((host, 0), Handler)
        self.host = f"{host}:{self.server_port}"
        self.url = f"http://{self.host}"
        self.pages, self.requests, self.hits = {}, [], collections.Counter()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    def answer(self):
        site, path = self.server, self.path.split("?")[0]
        site.requests.append(f"{self.requestline}\n{self.headers}")
        site.hits[path] += 1
        page = site.pages.get(path, lambda: (404, {}, ""))
        status, headers, body = page() if callable(page) else (200, {}, page)
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body.encode())

    do_GET = do_HEAD = do_POST = do_PUT = answer

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def site_of(project):
    """Its installer is behind a link that is signed anew each time."""
    with Site() as site:
        project.configure(f'upstream.file.trusted_hosts = ["{site.host}"]')
        site.pages["/install.sh"] = lambda: (302, {"Location": f"/signed?sig={site.hits['/install.sh']}"}, "")
        site.pages["/signed"] = f"curl -fsS {site.url}/tool\n"
        site.pages["/tool"] = "the tool\n"
        yield site


@pytest.fixture
def site(project):
    with site_of(project) as site:
        yield site


def record(project, script, *flags, **options):
    """Gives the report."""
    result = project.door("record", "--json", *flags, "--", "sh", "-c", script, **options)
    assert "FOR TRUSTED SCRIPTS ONLY" in result.stderr
    return json.loads(result.stderr.splitlines()[-1])


def reasons(remarks):
    return {remark["subject"].rsplit("/")[-1]: remark["why"] for remark in remarks}


def rules(project, name="default"):
    return tomllib.loads((project.root / f"allowlists/{name}.toml").read_text())


def lists(project):
    return {path.name: path.read_bytes() for path in project.root.glob("allowlists/*")}


def on_both(host, project):
    """The project's own commands have this machine's network and the island's engine. The operator has no network."""
    socket = f"unix:///proc/{host.island.process.pid}/root/run/docker.sock"
    project.env |= {"DOCKER_HOST": socket, "PATH": host.env["PATH"]}
    return Operator(host, project)


def test_a_task_of_every_kind_is_recorded_once_and_then_needs_no_upstream(docker_example, real_project):
    docker_example.docker("import", TOOLS / "debian-12.tar", "debian-12")
    project, operator = real_project, on_both(docker_example, real_project)
    with site_of(project) as site:
        script = f"""
            apt-get update && apt-get install -y --no-install-recommends python3-venv curl
            python3 -m venv /venv && . /venv/bin/activate
            pip install docopt==0.6.2 uv
            uv pip install --no-binary six six==1.17.0 iniconfig
            curl -fsSL {site.url}/install.sh | sh
            export PATH=/rust/bin:$PATH
            cargo new --vcs=none /app && cd /app && cargo add itoa@=1.0.11 home@=0.5.9 && cargo check
            python -c 'import docopt, six, iniconfig; print("imported")'
        """
        task = ["--image=debian-12", f"--volume={SYSROOT}:/rust:ro", "--", "sh", "-ec", script]
        assert "Blocked until approved" in project.door("record", *task, timeout=900).stderr
    learnt = rules(project)
    assert learnt["pypi"]["six"] == {"version": "==1.17.0", "files": ["six-1.17.0.tar.gz"]}
    assert {"setuptools", "docopt", "uv"} < set(learnt["pypi"]), "what builds an sdist is learnt"
    assert learnt["cargo"]["itoa"] == {"version": "=1.0.11", "dependencies": False}
    assert "windows-sys" in learnt["cargo"], "cargo resolves for other targets too"
    assert learnt["apt"]["curl"]["dependencies"] is False
    assert [url.split("#")[0] for url in learnt["files"]] == [f"{site.url}/install.sh", f"{site.url}/tool"]
    assert "approve" not in learnt
    assert project.records("request") == []
    assert "403" in operator.door("run", *task, code=100).stderr

    project.door(*APPROVE)
    project.door("lock", "--check")
    fetches = len(project.records("fetch"))
    result = operator.door("run", *task, timeout=900)
    assert result.stdout.endswith("the tool\nimported\n")
    assert "refused" not in result.stderr
    assert len(project.records("fetch")) == fetches
    project.door("audit", "verify", "--strict")


def test_recording_again_keeps_comments_and_repeats_nothing_of_a_base(project, site):
    project.allowlist(f'files = ["{site.url}/tool"]', "base")
    project.allowlist('# Why this list exists.\nextends = ["base"]  # the usual tools\n')
    site.pages["/more"] = "more"
    report = record(project, f"curl -fsSL {site.url}/install.sh | sh")
    assert (report["added"], report["known"], report["hosts"]) == ([f"file:{site.url}/install.sh"], 1, [])
    report = record(project, f"curl -fsSL {site.url}/install.sh {site.url}/more", "--verify")
    assert (report["added"], report["verified"]) == ([f"file:{site.url}/more"], 0)
    entry = '    "{}#sha256={}",\n'.format
    installer, more = (hashlib.sha256(site.pages[path].encode()).hexdigest() for path in ["/signed", "/more"])
    assert lists(project)["default.toml"].decode() == (
        '# Why this list exists.\nextends = ["base"]  # the usual tools\nfiles = [\n'
        f"{entry(f'{site.url}/install.sh', installer)}{entry(f'{site.url}/more', more)}]\n"
    )

    site.pages["/more"] = "other"
    assert record(project, f"test $(curl -fsS {site.url}/more) = more")["known"] == 1


def test_what_cannot_be_pinned_is_named_and_nothing_of_the_clients_goes_out(project, site):
    site.pages |= {
        "/random": lambda: (200, {}, os.urandom(8).hex()),
        "/api": lambda: (200, {"Content-Type": "application/json", "Cache-Control": "no-store"}, "{}"),
        "/private": lambda: (401, {}, ""),
        "/denied": "the answer",
        "/head": "",
        "/around": lambda: (302, {"Location": "/denied2"}, ""),
        "/denied2": "the answer",
        "/latest/a": "a",
        "/query": "q",
    }
    project.allowlist(f'deny = ["file:{site.url}/denied*"]')
    with Site("127.0.0.3") as unnamed:
        site.pages["/away"] = lambda: (302, {"Location": f"{unnamed.url}/a"}, "")
        script = f"""
            cd /; S={site.url}
            curl -s -d made-up $S/upload; curl -s -X PUT -d made-up $S/put; curl -sI $S/head
            curl -s -u user:made-up -b made-up=1 -A made-up -H 'X-Key: made-up' $S/tool $S/private
            curl -s $S/random $S/api $S/denied $S/around $S/missing $S/latest/a "$S/query?v=1" $S/away {unnamed.url}/b
            git ls-remote $S/repository
            exit 128
        """
        report = record(project, script, code=128)
        assert unnamed.requests == []
    unpinned = reasons(report["unpinned"])
    for subject, why in {
        "upload": "was sent a POST",
        "put": "was sent a PUT",
        "head": "only asked for with HEAD",
        "private": "needs the client's credential",
        "random": "other bytes on a second fetch",
        "api": "is an API call",
        "denied": "is denied by the list",
        "around": "leads to a URL that is denied",
        "away": "refused to dial",
        "b": "refused to dial",
        "refs?service=git-upload-pack": "is a git repository",
        "the command": "failed with status 128",
    }.items():
        assert why in unpinned.pop(subject)
    assert unpinned == {}
    assert set(reasons(report["cautions"])) == {"missing", "a", "query?v=1"}
    assert report["added"] == [f"file:{site.url}/{path}" for path in ["latest/a", "query?v=1", "tool"]]
    assert [it for it in site.requests if "made-up" in it or "Authorization" in it or it.startswith("P")] == []
    assert site.hits["/denied"] == 0
    assert project.records("alert") == []


def test_an_installer_sees_no_denied_version_and_verifying_says_what_waits(real_project, sandbox):
    real_project.allowlist('deny = ["pypi:six>1.15"]\npython = "3.9"')
    install = f"uv pip install --quiet --python={sys.executable} --target=$(mktemp -d -p {sandbox.root})"
    script = ["sh", "-c", f"{install} six setuptools==80.9.0"]
    result = real_project.door("record", "--verify", "--", *script, code="failure")
    assert rules(real_project)["pypi"]["six"]["version"] == "==1.15.0"
    assert "Blocked until approved: 1 file" in result.stderr
    assert "Not verified" in result.stderr
    real_project.door(*APPROVE)
    real_project.serve()
    result = real_project.door("record", "--verify", "--", *script[:-1], f"{script[-1]} iniconfig")
    assert "gains 1 package" in result.stderr
    assert result.stderr.endswith("Verified: it runs behind the door.\n")


def test_a_file_that_is_not_its_indexs_is_not_pinned_and_one_ecosystem_does_not_stop_another(project, site):
    project.configure(f'[upstream.pypi.default]\nurl = "{site.url}/simple/"\naliases = ["index.example"]')
    html = {"Content-Type": "text/html"}
    site.pages["/simple/a/"] = lambda: (200, html, f'<a href="/a-1.tar.gz#sha256={"0" * 64}">a-1.tar.gz</a>')
    site.pages["/a-1.tar.gz"] = "tampered"
    site.pages["/simple/b/"] = lambda: (200, html, '<a href="/b-1.tar.gz">b-1.tar.gz</a>')
    site.pages["/b-1.tar.gz"] = lambda: (200 if site.hits["/b-1.tar.gz"] == 1 else 404, {}, "gone later")
    files = [f"https://index.example/simple/{name}/{name}-1.tar.gz" for name in "ab"]
    report = record(project, f"curl -fsS {' '.join(files)} {site.url}/tool", code=1)
    unpinned = reasons(report["unpinned"])
    assert "did not have the SHA-256" in unpinned["pypi:a==1"]
    assert "could not be locked" in unpinned["pypi:*"]
    assert report["added"] == [f"file:{site.url}/tool"]


def test_only_the_bytes_that_the_script_got_are_pinned_and_a_credential_is_told(project, site):
    project.configure(f'[upstream.pypi.default]\nurl = "{site.url}/simple/"\naliases = ["index.example"]')
    project.configure('upstream.pypi.default.token_env = "TOKEN"')
    project.env["TOKEN"] = "made-up"
    project.allowlist('platforms = ["linux/s390x"]')
    for name in "ab":
        site.pages[f"/simple/{name}/"] = lambda it=name: (200, {}, f'<a href="/{it}-1.tar.gz">{it}-1.tar.gz</a>')
    site.pages |= {"/a-1.tar.gz": lambda: (200, {}, str(site.hits["/a-1.tar.gz"])), "/b-1.tar.gz": "steady"}
    files = [f"https://index.example/simple/{name}/{name}-1.tar.gz" for name in "ab"]
    report = record(project, f"curl -fsS {' '.join(files)} {site.url}/tool", code=1)
    assert report["added"] == ["pypi:b==1", f"file:{site.url}/tool"]
    assert "other bytes" in reasons(report["unpinned"])["pypi:a==1"]
    assert "CREDENTIAL" in reasons(report["cautions"])["tool"]
    assert rules(project)["platforms"] == ["linux/s390x"]


def test_what_a_base_pins_stays_and_allow_widens_a_recorded_rule(real_project, sandbox):
    install = f"uv pip install --quiet --python={sys.executable} --target=$(mktemp -d -p {sandbox.root})"
    real_project.door("allow", "pypi:idna==3.10", "--list=base")
    real_project.allowlist('extends = ["base"]\nmin_age = "3000d"', "old")
    assert record(real_project, f"{install} idna", "--list=old")["added"] == []
    record(real_project, f"{install} --no-deps python-dateutil==2.9.0.post0")
    assert "+ pypi:six==" in real_project.door("allow", "pypi:python-dateutil").stdout


def test_cargo_finds_an_old_series_for_another_target(real_project, sandbox):
    manifest = '[package]\nname = "a"\n[target."cfg(windows)".dependencies]\ncfg-if = "0.1"\n'
    folder = sandbox.write("Cargo.toml", manifest).parent
    sandbox.write("src/lib.rs", "")
    fetch = "CARGO_HOME=$(mktemp -d -p .) cargo fetch --target=x86_64-unknown-linux-gnu"
    assert record(real_project, f"cd {folder} && {fetch} && rm Cargo.lock", "--verify")["verified"] == 0


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
@pytest.mark.parametrize("moment", ["script", "locking"])
def test_an_interrupted_recording_leaves_the_list_as_it_was(project, site, tmp_path, moment, ending):
    record(project, f"curl -fsS {site.url}/tool")
    before, reached, over = lists(project), threading.Event(), threading.Event()

    def slow():
        if site.hits["/slow"] == (1 if moment == "script" else 2):
            reached.set()
            over.wait(60)
        return 200, {}, "slow"

    site.pages["/slow"] = slow
    (tmp_path / "scratch").mkdir()
    script = f"trap 'exit 0' INT; curl -fsSL {site.url}/install.sh; curl -fsS {site.url}/slow & wait"
    variables = project.env | {"TMPDIR": str(tmp_path / "scratch")}
    with subprocess.Popen([DOOR, "record", "--", "sh", "-c", script], cwd=project.root, env=variables) as process:
        assert reached.wait(60)
        process.send_signal(ending)
        assert process.wait(60) in (-ending, 128 + ending)
        over.set()
    assert lists(project) == before
    eventually("its folder is gone", lambda: not list((tmp_path / "scratch").iterdir()))


def test_the_probe_fails_behind_the_recorder(project, island):
    probe = [DOOR, "probe", "--target=127.0.0.1:9", f"--root={project.root}"]
    result = run(*island.entry(project.root), DOOR, "record", "--", *probe, code=1)
    assert "this is `door record`" in result.stdout


SERVE_TLS = """
import http.server, ssl, sys
server = http.server.HTTPServer((sys.argv[1], 443), http.server.SimpleHTTPRequestHandler)
context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain("site.pem", "site.key")
server.socket = context.wrap_socket(server.socket, server_side=True)
print("ready", flush=True)
server.serve_forever()
"""


def test_a_public_host_is_fetched_and_listed_for_review(project, island):
    # On the island this address is the test's own, and leads nowhere else.
    address, entry = "11.0.0.1", island.entry(project.root)
    run(*entry, "sh", "-c", f"ip address add {address}/32 dev lo && echo {address} public.example >>/etc/hosts")
    names = ["-subj=/CN=public.example", "-addext=subjectAltName=DNS:public.example"]
    make = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-keyout=site.key", "-out=site.pem"]
    run(*make, *names, "-addext=basicConstraints=CA:FALSE", cwd=project.root)
    project.configure('upstream.file.ca_file = "site.pem"')
    project.write("data", "public data")
    with Daemon(*entry, sys.executable, "-c", SERVE_TLS, address, log=project.root / "site.log") as server:
        server.wait_until("the site answers", lambda: "ready" in server.output())
        result = run(
            *entry, DOOR, "record", "--verify", "--", "wget", "--tries=1", "-qO-", "https://public.example/data"
        )
    assert result.stdout == "public data" * 2
    assert "Hosts that door.toml does not name. Review each:\n  public.example\n" in result.stderr


def test_a_build_and_an_absent_image_are_recorded(operator, project, tmp_path):
    host, own = operator.host, Operator(operator.host, project)
    for key in ["docker.io", "registry.example"]:
        project.configure(f'upstream.oci."{key}".url = "http://{REGISTRY}"')
    project.configure(f'upstream.file.trusted_hosts = ["{OUTSIDE}:{PORT}"]')
    dockerfile = f"FROM registry.example/library/built-on:1\nADD {DATA}/pinned /\nRUN wget -qO- {DATA}/pinned\n"
    context = write(tmp_path / "context/Dockerfile", dockerfile).parent
    with registry_on(host, tmp_path):
        for name in ["built-on", "run-in"]:
            host.docker("tag", "tiny", f"{REGISTRY}/library/{name}:1")
            host.docker("push", f"{REGISTRY}/library/{name}:1")
            host.docker("rmi", f"{REGISTRY}/library/{name}:1")
        own.door("record", "--build", "--", context)
        own.door("record", "--image=run-in:1", "--", "ls")
    assert rules(project)["oci"] == {"registry.example/library/built-on": "1", "docker.io/library/run-in": "1"}
    assert "the pinned file" in own.door("build", "--", context).stdout
    host.docker("rmi", "run-in:1")
    own.door("run", "--image=run-in:1", "--", "ls")
