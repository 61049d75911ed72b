"""Real registries as upstreams, on loopback: devpi, docker-registry with a login, and another door."""

import hashlib
import json
import shutil
import zipfile

import pytest
from registry import OCI, Registry, _blob, _image
from support import Daemon, Project, free_port, listening, run, write

LOGIN = ("ci", "s3cret: with spaces")
INSECURE = ("--src-tls-verify=false", "--preserve-digests")


def wheel(folder, name, version, *requirements):
    info = f"{name}-{version}.dist-info"
    fields = [f"Name: {name}", f"Version: {version}", "Requires-Python: >=3.8"]
    fields += [f"Requires-Dist: {requirement}" for requirement in requirements]
    path = folder / f"{name}-{version}-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(f"{name}.py", f"VERSION = {version!r}\n")
        archive.writestr(f"{info}/METADATA", "\n".join(["Metadata-Version: 2.1", *fields, ""]))
        archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        archive.writestr(f"{info}/RECORD", "")
    return path


@pytest.fixture(scope="module")
def devpi(tmp_path_factory):
    """The URL of an index with `app`, which inherits `lib` from a second index. It mirrors nothing."""
    root, port = tmp_path_factory.mktemp("devpi"), free_port()
    url = f"http://127.0.0.1:{port}"
    run("devpi-init", "--serverdir", root / "server", "--no-root-pypi")
    options = ["--serverdir", root / "server", "--host", "127.0.0.1", "--port", port, "--offline-mode"]

    def client(*arguments):
        run("devpi", "--clientdir", root / "client", *arguments)

    with Daemon("devpi-server", *options, log=root / "log") as server:
        server.wait_until("devpi listens", lambda: listening(port))
        client("use", url)
        client("login", "root", "--password", "")
        client("index", "-c", "root/base", "bases=")
        client("index", "-c", "root/team", "bases=root/base")
        client("upload", "--index", "root/base", wheel(root, "lib", "1.0"), wheel(root, "lib", "1.1+cpu"))
        client("upload", "--index", "root/team", wheel(root, "app", "2.0", "lib>=1.1"))
        yield f"{url}/root/team"


def forget_store(project):
    shutil.rmtree(project.root / ".door/store")


def assert_app_installs(project, sandbox):
    sandbox.enter(project, "--url", project.serve().url)
    python = sandbox.venv()
    sandbox.pip(python, "install", "app")
    assert sandbox.run(python, "-c", "import app, lib; print(app.VERSION, lib.VERSION)").stdout == "2.0 1.1+cpu\n"


def copy_all(door, name, layout):
    """Copies an image with all its children, and gives the digests of what arrived."""
    run("skopeo", "copy", "--all", *INSECURE, f"docker://{door.host}/{name}", f"oci:{layout}")
    return {f"sha256:{hashlib.sha256(path.read_bytes()).hexdigest()}" for path in layout.glob("blobs/sha256/*")}


@pytest.mark.parametrize("path", ["/+simple/", "/+simple", ""])
def test_devpi(project, sandbox, devpi, path):
    project.configure(f'[upstream.pypi.default]\nurl = "{devpi}{path}"')
    project.door("allow", "pypi:app")
    assert "missing" in project.door("allow", "pypi:missing", code=1).text
    forget_store(project)
    assert_app_installs(project, sandbox)


def test_docker_registry_with_a_login(project, tmp_path):
    with Registry(tmp_path / "registry", login=LOGIN) as registry:
        digest = registry.push("team/base:1.0")
        table = '[upstream.oci."images.example"]'
        project.configure(f'{table}\nurl = "{registry.url}"')
        assert "password_env" in project.door("allow", "oci:images.example/team/base:1.0", code=1).text

        project.configure(f'{table}\nusername = "{LOGIN[0]}"\npassword_file = "password"')
        project.write("password", "mistaken\n")
        assert "401" in project.door("allow", "oci:images.example/team/base:1.0", code=1).text

        project.write("password", f"{LOGIN[1]}\n")
        project.door("allow", "oci:images.example/team/base:1.0")
        forget_store(project)
        door = project.serve()
    assert digest in copy_all(door, "images.example/team/base:1.0", tmp_path / "copy")
    assert LOGIN[1] not in door.output() + json.dumps(project.records())


def attested_index(layout):
    """Writes an image as BuildKit does, with an attestation beside it."""
    image = _image(layout, "attested", "amd64", None)
    platform = {"os": "unknown", "architecture": "unknown"}
    statement = _blob(layout, "application/vnd.in-toto+json", {"subject": [{"name": "attested"}]})
    config = platform | {"rootfs": {"type": "layers", "diff_ids": [statement["digest"]]}}
    manifest = {
        "schemaVersion": 2,
        "mediaType": f"{OCI}.manifest.v1+json",
        "config": _blob(layout, f"{OCI}.config.v1+json", config),
        "layers": [statement],
    }
    annotations = {"vnd.docker.reference.type": "attestation-manifest", "vnd.docker.reference.digest": image["digest"]}
    attestation = _blob(layout, manifest["mediaType"], manifest) | {"platform": platform, "annotations": annotations}
    index = {"schemaVersion": 2, "mediaType": f"{OCI}.index.v1+json", "manifests": [image, attestation]}
    write(layout / "index.json", json.dumps(index | {"manifests": [_blob(layout, index["mediaType"], index)]}))
    write(layout / "oci-layout", '{"imageLayoutVersion": "1.0.0"}')


def test_skopeo_copies_an_index_with_an_attestation(project, registry, tmp_path):
    source = tmp_path / "source"
    attested_index(source)
    target = f"docker://{registry.host}/library/attested:1.0"
    run("skopeo", "copy", "--all", "--preserve-digests", "--dest-tls-verify=false", f"oci:{source}", target)
    project.configure(f'[upstream.oci."docker.io"]\nurl = "{registry.url}"')
    project.door("allow", "oci:attested:1.0")
    copied = copy_all(project.serve(), "library/attested:1.0", tmp_path / "copy")
    assert copied == {f"sha256:{path.name}" for path in source.glob("blobs/sha256/*")}


@pytest.mark.parametrize("credentials", ['token_env = "PASS"', 'username = "inner"\npassword_env = "PASS"'])
def test_another_door_that_demands_a_pass(project, sandbox, devpi, registry, tmp_path, credentials):
    digest = registry.push("team/base:1.0")
    packages = ["pypi:app", "cargo:fnv@1.0.7", "oci:images.example/team/base:1.0"]
    with Project(tmp_path / "outer") as outer:
        outer.adopt_real_registries()
        outer.configure(f'anonymous = false\n[upstream.pypi.default]\nurl = "{devpi}/+simple/"')
        outer.configure(f'[upstream.oci."images.example"]\nurl = "{registry.url}"')
        outer.door("allow", *packages)
        url = outer.serve().url
        project.env["PASS"] = outer.token("inner")
        for table, path in [
            ("pypi.default", "/pypi/simple/"),
            ("cargo.default", "/cargo/index/"),
            ('oci."images.example"', "/v2/images.example/"),
        ]:
            project.configure(f'[upstream.{table}]\nurl = "{url}{path}"\n{credentials}')
        project.door("allow", *packages)
        assert "cargo:serde" in project.door("allow", "cargo:serde", code=1).text
        assert {record["sandbox"] for record in outer.requests(decision="allow")} == {"inner"}

    def pins(of):
        return {record["sha256"] for record in of.records("fetch")}

    assert pins(project) == pins(outer)
    assert_app_installs(project, sandbox)
    assert digest[7:] in pins(project)
