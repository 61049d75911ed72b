"""The real apt, in Debian 12 and 13. Lists are locked outside the island, and used on it, with no upstream."""

import gzip
import hashlib
import json
import sys
import tarfile
from email.utils import formatdate

import pytest
from runs import Operator
from support import TOOLS, Daemon, Project, Sandbox, free_port, listening, run, write

UPDATE = "apt-get update --error-on=any"
KEYRING = "/usr/share/keyrings/ubuntu-archive-keyring.gpg"
APPROVE = ["approve", "--all", "--any-release", "--reason=read", "--by=ops@example.com"]


@pytest.fixture(scope="module")
def images(docker_example):
    for name in ["debian-12", "debian-13"]:
        docker_example.docker("import", TOOLS / f"{name}.tar", name)
    return docker_example


def operator_for(host, project):
    """The project's own commands have this machine's network, and the island's engine."""
    socket = f"unix:///proc/{host.island.process.pid}/root/run/docker.sock"
    project.env |= {"DOCKER_HOST": socket, "PATH": host.env["PATH"]}
    return Operator(host, project)


@pytest.fixture(scope="module")
def debian(images, tmp_path_factory):
    """jq and tree from the real mirror, for both images."""
    with Project(tmp_path_factory.mktemp("apt") / "project") as project:
        project.adopt_real_registries()
        operator = operator_for(images, project)
        project.door("allow", "apt:jq", "apt:tree", "--base=debian-12", "--base=debian-13", timeout=900)
        project.door(*APPROVE)
        yield operator


@pytest.mark.parametrize(("image", "version"), [("debian-12", "apt 2."), ("debian-13", "apt 3.")])
def test_a_stock_image_installs_and_upgrades_as_written(debian, image, version):
    script = f"apt-get -v && {UPDATE} && apt-get install -y jq && apt-get -s upgrade && echo '[7]' | jq '.[0]'"
    result = debian.door("run", f"--image={image}", "--", "sh", "-c", script)
    assert result.stdout.startswith(version)
    assert result.stdout.endswith("\n7\n")
    assert "Remv" not in result.stdout
    assert "Skipping acquire" not in result.text
    assert "apt:jq=" in result.stderr
    assert "refused" not in result.stderr
    assert debian.project.records("alert") == []


def test_sudo_and_https_sources_work(debian):
    https = "sed -i s/http:/https:/ /etc/apt/sources.list.d/debian.sources"
    user = "useradd agent && echo 'agent ALL=NOPASSWD: ALL' >/etc/sudoers.d/agent"
    install = f"su agent -c 'sudo {UPDATE} && sudo apt-get install -y tree' && tree --version"
    result = debian.door("run", "--image=debian-12", "--", "sh", "-c", f"{https} && {user} && {install}")
    assert "https://" in result.stdout
    assert "tree v" in result.stdout


def test_an_unpinned_name_ends_with_the_line_that_would_allow_it(debian):
    result = debian.door("run", "--image=debian-12", "--", "sh", "-c", f"{UPDATE}; apt-get install -y sl", code=100)
    assert "Unable to locate package sl" in result.stderr
    assert result.stderr.splitlines()[-1].strip() == "door allow apt:NAME"


def test_a_build_installs_over_several_steps_and_keeps_nothing_of_the_door(debian, tmp_path):
    https = "sed -i s/http:/https:/ /etc/apt/sources.list.d/debian.sources"
    write(tmp_path / "context/Dockerfile", f"FROM debian-12\nRUN {https} && {UPDATE}\nRUN apt-get install -y tree\n")
    debian.door("build", "--local-image=debian-12", "--", "--tag=with-tree", tmp_path / "context")
    debian.shell("docker", "save", f"--output={tmp_path}/image.tar", "with-tree")
    with tarfile.open(tmp_path / "image.tar") as image:
        names = []
        for layer in json.load(image.extractfile("manifest.json"))[0]["Layers"][1:]:
            with tarfile.open(fileobj=image.extractfile(layer)) as files:
                names += files.getnames()
    assert "usr/bin/tree" in names
    assert [name for name in names if "door" in name or "Packages" in name or "pkgcache" in name] == []


def test_a_run_replays_with_no_upstream(debian):
    script = ["sh", "-c", f"{UPDATE} && apt-get install -y tree"]
    debian.door("run", "--name=first", "--image=debian-12", "--", *script)
    debian.door("audit", "verify", "--strict")
    debian.door("audit", "replay")
    bom = debian.door("audit", "export", "--sandbox=first", "--format=cyclonedx").json()
    assert [it["purl"].split("@")[0] for it in bom["components"]] == ["pkg:deb/debian/tree"]
    door = debian.project.serve("--replay=first", on=debian.host.island)
    assert "Setting up tree" in debian.door("run", "--image=debian-12", "--", *script).stdout
    door.stop()


class Repository:
    """Shaped as Ubuntu's: pockets, components, zstd debs, phased updates, and an RSA key."""

    def __init__(self, root):
        self.root, self.home = root / "site/ubuntu", root / "gpg"
        self.home.mkdir(mode=0o700)
        self.gpg("--quick-generate-key", "Archive <archive@example.com>", "rsa2048", "sign", "never")

    def gpg(self, *arguments):
        return run("gpg", "--batch", "--yes", f"--homedir={self.home}", "--passphrase=", *arguments)

    def deb(self, name, version, fields="", postinst=None):
        """Gives its entry in an index."""
        tree, path = self.home.with_name(f"{name}-{version}"), f"pool/{name}_{version}_all.deb"
        control = f"Package: {name}\nVersion: {version}\nArchitecture: all\nMaintainer: A <a@example.com>\n{fields}"
        control += "Description: a sample\n"
        write(tree / "DEBIAN/control", control)
        write(tree / f"usr/share/{name}", version)
        if postinst:
            write(tree / "DEBIAN/postinst", f"#!/bin/sh\n{postinst}\n").chmod(0o755)
        run("dpkg-deb", "-Zzstd", "--build", tree, write(self.root / path, ""))
        content = (self.root / path).read_bytes()
        return f"{control}Filename: {path}\nSize: {len(content)}\nSHA256: {hashlib.sha256(content).hexdigest()}\n"

    def suite(self, name, components, *signing):
        release = f"Origin: Ubuntu\nSuite: {name}\nCodename: noble\nVersion: 24.04\nDate: {formatdate(usegmt=True)}\n"
        release += "Architectures: amd64 arm64\nComponents: main universe\nSHA256:\n"
        for component, entries in components.items():
            path, index = f"{component}/binary-amd64/Packages.gz", gzip.compress("\n".join(entries).encode())
            write(self.root / "dists" / name / path, index)
            release += f" {hashlib.sha256(index).hexdigest()} {len(index)} {path}\n"
        plain = write(self.root / "dists" / name / "Release", release)
        self.gpg(*signing, f"--output={plain.with_name('InRelease')}", "--clearsign", plain)


@pytest.fixture
def ubuntu(project, tmp_path):
    """A repository on loopback, which `project` has under the alias `archive.example`."""
    repository, port = Repository(tmp_path), free_port()
    old, library = repository.deb("tool", "1.0~rc1"), repository.deb("libtool1", "1.0+b1")
    new = repository.deb("tool", "1.1", "Depends: libtool1\n") + "Phased-Update-Percentage: 0\n"
    scripted = repository.deb("scripted", "1", postinst="echo ran the script")
    repository.suite("noble", {"main": [old, library], "universe": [scripted]})
    repository.suite("noble-updates", {"main": [new], "universe": []})
    repository.suite("noble-backports", {"main": [], "universe": []})
    repository.gpg(f"--output={project.root}/key.gpg", "--export")
    project.configure(
        f"""[upstream.apt.ubuntu]
        url = "http://127.0.0.1:{port}/ubuntu"
        aliases = ["archive.example"]
        suites = ["noble", "noble-updates"]
        keyrings = ["key.gpg"]"""
    )
    serve = [sys.executable, "-m", "http.server", "--bind=127.0.0.1", "-d", repository.root.parent, port]
    with Daemon(*serve, log=tmp_path / "site.log") as site:
        site.wait_until("the repository answers", lambda: listening(port))
        yield repository
    run("gpgconf", f"--homedir={repository.home}", "--kill", "all")


@pytest.mark.parametrize("parent", ["debian-12", "debian-13"])
def test_an_ubuntu_shaped_repository_works_and_a_refusal_shows_in_apt(images, project, ubuntu, parent):
    operator = operator_for(images, project)
    sources = "Types: deb\\nURIs: http://archive.example/ubuntu\\nSuites: noble noble-updates noble-backports\\n"
    sources += f"Components: main universe\\nSigned-By: {KEYRING}\\n"
    dockerfile = f"FROM {parent}\nRUN printf '{sources}' >/etc/apt/sources.list.d/debian.sources\n"
    images.docker("build", "--network=none", "--tag=noble", "-", stdin=dockerfile)
    assert "a hand-written maintainer script" in project.door("allow", "apt:tool", "apt:scripted", "--base=noble").text

    def install(name, **options):
        script = f"{UPDATE} && apt-get install -y {name} && cat /usr/share/{name}"
        return operator.door("run", "--image=noble", "--", "sh", "-c", script, **options)

    assert install("tool").stdout.endswith("1.1")
    refused = install("scripted", code=100).stderr
    assert "403  door: apt:scripted=1 has install-time code" in refused
    assert refused.splitlines()[-1].strip() == "door approve apt:scripted=1"
    project.door(*APPROVE)
    assert "ran the script" in install("scripted").stdout


def test_door_env_sets_up_this_machines_apt(project, ubuntu, tmp_path):
    project.configure('proxy.listen = "127.0.0.1:0"\nanonymous = false')
    project.door("allow", "apt:tool")
    project.serve()
    sandbox = Sandbox(tmp_path / "sandbox").enter(project, "--proxy", "--token", project.token("eval-1"))
    sources = sandbox.write("sources.list", "deb https://archive.example/ubuntu noble-updates main\n")
    options = [f"Dir::Etc::SourceList={sources}", "Dir::Etc::SourceParts=-", f"Dir::State={sandbox.root}"]
    options += ["APT::Sandbox::User=root", "Dir::Etc::Parts=-"]
    apt = ["apt-get", *(f"-o{option}" for option in options)]
    sandbox.run(*apt, "update", "--error-on=any")
    sandbox.run(*apt, "download", "tool")
    assert [it["sandbox"] for it in project.requests(package="apt:tool=1.1")] == ["eval-1"]


def test_init_adopts_both_formats_and_adds_only_what_is_new(tmp_path):
    write(tmp_path / "etc/sources.list", "deb [signed-by=/dev/null] https://a:secret@apt.vendor.example/deb any main\n")
    paragraph = "Types: deb\nURIs: http://security.mirror.example/ubuntu\nSuites: noble-security\nComponents: main\n"
    key = write(tmp_path / "ubuntu-archive-keyring.gpg", "a key")
    write(tmp_path / "etc/sources.list.d/own.sources", f"{paragraph}Signed-By: {key}\n")
    with Project(tmp_path / "project") as project:
        project.configure('listen = "127.0.0.1:0"')
        project.env["APT_CONFIG"] = str(write(tmp_path / "apt.conf", f'Dir::Etc "{tmp_path}/etc";'))
        assert "credentials for apt.vendor-deb were not copied" in project.door("init", "--add").stdout
        assert "Added nothing" in project.door("init", "--add").stdout
        adopted = project.config()["upstream"]["apt"]
    assert adopted["vendor-deb"]["use"] == "if-named"
    assert "secret" not in str(adopted)
    assert adopted["ubuntu-security"] == {
        "url": "http://security.mirror.example/ubuntu/",
        "aliases": ["security.mirror.example"],
        "suites": ["noble-security"],
        "components": ["main"],
        "keyrings": [str(key)],
    }


def test_a_weak_hash_and_an_expired_or_revoked_key_are_refused(project, ubuntu):
    ubuntu.suite("noble-updates", {}, "--digest-algo=SHA1")
    assert "broken hash" in project.door("allow", "apt:tool", code=1).stderr

    past = "--faked-system-time=20200101T000000"
    ubuntu.gpg(past, "--quick-generate-key", "Old <old@example.com>", "ed25519", "sign", "1y")
    ubuntu.suite("noble-updates", {}, "--faked-system-time=20200601T000000", "--local-user=old@example.com")
    ubuntu.gpg(f"--output={project.root}/key.gpg", "--export")
    assert "has expired or was revoked" in project.door("allow", "apt:tool", code=1).stderr

    ubuntu.suite("noble-updates", {"main": []}, "--local-user=archive@example.com")
    project.door("allow", "apt:tool")
    for certificate in ubuntu.home.glob("openpgp-revocs.d/*.rev"):
        ubuntu.gpg("--import", write(certificate, certificate.read_text().replace(":-----", "-----")))
    ubuntu.gpg(f"--output={project.root}/key.gpg", "--export")
    assert "has expired or was revoked" in project.door("allow", "apt:scripted", code=1).stderr
