"""The auditor's tools against programs that others wrote: pip, cargo, a CycloneDX validator and Chromium."""

import hashlib
import json
import re
import shutil
import socket
import sys

import pytest
from cyclonedx.schema import SchemaVersion
from cyclonedx.validation.json import JsonStrictValidator
from packageurl import PackageURL
from playwright.sync_api import expect, sync_playwright
from support import REPOSITORY, Project, Sandbox, run

LIST = """
tripwires = ["pypi:eval-solutions"]
[pypi]
six = "==1.17.0"
idna = "==3.10"
[cargo]
itoa = "=1.0.11"
"""
MARKUP = "</td></script><img/src=x/onerror=alert(1)><script>alert(2)</script>"


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (REPOSITORY / "docs" / page).read_text(), re.DOTALL)


def fetch_with_pip_and_cargo(sandbox):
    """Gives the digest of each file that arrived."""
    sandbox.pip(sandbox.venv(), "download", "--dest", "wheels", "six")
    sandbox.write("app/Cargo.toml", '[package]\nname = "app"\nedition = "2021"\n[dependencies]\nitoa = "1"\n')
    sandbox.write("app/src/main.rs", "fn main() { itoa::Buffer::new().format(1); }")
    sandbox.run("cargo", "check", cwd="app")
    files = [*sandbox.root.rglob("wheels/*"), *sandbox.root.rglob("*.crate")]
    return {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in files}


def send(door, request_line):
    host, port = door.host.rsplit(":", 1)
    with socket.create_connection((host, int(port))) as connection:
        connection.sendall(f"{request_line} HTTP/1.1\r\nHost: door\r\n\r\n".encode())
        assert connection.recv(12).startswith(b"HTTP/1.1 4")


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """A stopped door after the run `eval-17` and some hostile requests, with the files that the run got."""
    root = tmp_path_factory.mktemp("audit")
    with Project(root / "project") as project:
        project.adopt_real_registries()
        project.allowlist(LIST)
        project.door("lock")
        with project.serve() as door:
            token = project.token("eval-17", "--label", f"note={MARKUP}")
            files = fetch_with_pip_and_cargo(Sandbox(root / "run").enter(project, "--url", door.url, "--token", token))
            for line in ["GET /pypi/simple/eval-solutions/", "GET /'\"&lt;b&gt;\u202e", f"GET /{MARKUP}"]:
                send(door, line)
    assert sorted(files) == ["itoa-1.0.11.crate", "six-1.17.0-py2.py3-none-any.whl"]
    return project, files


@pytest.fixture
def audited(finished, tmp_path):
    """A copy of that door, to change at will."""
    shutil.copytree(finished[0].root, tmp_path / "copy", ignore=shutil.ignore_patterns("*.sock"))
    with Project(tmp_path / "copy") as project:
        yield project


def test_the_verifier_in_the_docs_agrees_with_the_door(audited):
    script = audited.write("verify.py", blocks("log-format.md", "python")[0])
    folder = audited.root / ".door/audit"
    key = audited.door("audit", "key").stdout.strip()
    assert run(sys.executable, script, folder, key).stdout == f"{len(audited.records())} records are signed\n"

    rotation = audited.door("audit", "rotate", "--json").json()
    run(sys.executable, script, folder, rotation["key"])
    run(sys.executable, script, folder, key, code="failure")
    sealed = audited.root / rotation["sealed"]
    run(sys.executable, script, sealed, key)
    (segment,) = sealed.glob("*.jsonl")
    segment.write_bytes(segment.read_bytes().replace(b"eval-17", b"eval-18", 1))
    assert "not what was signed" in run(sys.executable, script, sealed, key, code=1).stderr


def test_the_guides_commands_run_as_written(audited):
    guide = (REPOSITORY / "docs/auditing.md").read_text()
    handover = re.findall(r"^\| [^|]+ \| `((?:door audit \w+ >|cp) [^`]+)`", guide, re.MULTILINE)
    assert len(handover) == 3
    env = audited.env | {"PATH": f"{audited.binary.parent}:{audited.env['PATH']}"}
    run("sh", "-ec", "\n".join(handover + blocks("auditing.md", "sh")), cwd=audited.root, env=env)


def test_pip_and_cargo_get_the_same_files_after_their_pins_are_gone(finished, audited, sandbox):
    audited.allowlist("")
    audited.door("lock")
    audited.write("door.toml", 'listen = "127.0.0.1:0"')
    door = audited.serve("--replay", "eval-17")
    sandbox.enter(audited, "--url", door.url)
    assert fetch_with_pip_and_cargo(sandbox) == finished[1]
    sandbox.pip(sandbox.venv(), "download", "idna", code="failure")
    audited.door("audit", "replay")


def test_the_bill_of_materials_is_valid_cyclonedx(finished, audited):
    text = audited.door("audit", "export", "--sandbox", "eval-17", "--format", "cyclonedx").stdout
    validator = JsonStrictValidator(SchemaVersion.V1_6)
    assert validator.validate_str(text) is None
    assert validator.validate_str(text.replace("SHA-256", "SHA-257")) is not None
    components = json.loads(text)["components"]
    purls = [PackageURL.from_string(component["purl"]) for component in components]
    assert purls == [PackageURL("pypi", None, "six", "1.17.0"), PackageURL("cargo", None, "itoa", "1.0.11")]
    assert {component["hashes"][0]["content"] for component in components} == set(finished[1].values())


def test_the_exported_allowlist_and_requirements_repeat_the_run(finished, audited, sandbox):
    def export(form):
        return audited.door("audit", "export", "--sandbox", "eval-17", "--format", form).stdout

    sandbox.write("requirements.txt", export("requirements"))
    audited.allowlist(export("allowlist"))
    audited.door("lock")
    sandbox.enter(audited, "--url", audited.serve().url)
    assert fetch_with_pip_and_cargo(sandbox) == finished[1]
    python = sandbox.venv()
    sandbox.pip(python, "install", "--require-hashes", "-r", "requirements.txt")
    sandbox.run(python, "-c", "import six")
    sandbox.pip(python, "download", "idna", code="failure")


@pytest.mark.parametrize(("scheme", "is_dark"), [("light", False), ("dark", True)])
def test_the_report_in_chromium(audited, scheme, is_dark):
    audited.door("audit", "report", "--out", "report.html")
    url = (audited.root / "report.html").as_uri()
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page, happened = browser.new_page(color_scheme=scheme), []
        page.on("request", lambda request: happened.append(request.url))
        for event in ["dialog", "pageerror", "console"]:
            page.on(event, lambda what: happened.append(what))
        page.goto(url)

        expect(page.locator("#verdict")).to_contain_text("Log verified")
        expect(page.locator("#alerts")).to_contain_text("pypi:eval-solutions")
        expect(page.locator("#timeline rect.allowed").first).to_be_visible()
        expect(page.locator("#timeline rect.refused").first).to_be_visible()
        red = int(re.findall(r"\d+", page.evaluate("getComputedStyle(document.body).backgroundColor"))[0])
        assert (red < 128) == is_dark

        run_row = page.locator("details", has_text="eval-17")
        expect(run_row.locator("summary")).to_contain_text(MARKUP)
        expect(page.locator("#refusals")).to_contain_text("/'\"&lt;b&gt;\\u{202e}")
        assert (page.locator("img, b").count(), page.locator("script").count()) == (0, 1)

        page.fill("#filter", "ITOA")
        expect(page.locator("details:visible")).to_have_count(1)
        expect(run_row.locator("tbody tr:visible")).to_have_text([re.compile("cargo:itoa@1.0.11")])
        page.fill("#filter", "no-such-thing")
        expect(page.locator("details:visible")).to_have_count(0)
        page.fill("#filter", "")
        expect(run_row.locator(".fetched tbody tr:visible")).to_have_count(2)
        assert happened == [url]
