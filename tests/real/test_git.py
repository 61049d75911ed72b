"""git, and the installers that call it, against a real git server."""

import base64
import json
import shutil
import sys
import tomllib
from types import SimpleNamespace

import pytest
from forge import HOST, Forge
from support import PYTHON, Island, Sandbox

APPROVE = ["approve", "--all", "--reason=read", "--by=ops@example.com"]
NAME, URL = f"git:{HOST}/o/app", f"https://{HOST}/o/app"
ANSWER = "the fix that the task asks for"
# It builds with no other package.
BACKEND = """
import zipfile
def build_wheel(folder, *_, **__):
    with zipfile.ZipFile(f"{folder}/app-1-py3-none-any.whl", "w") as wheel:
        wheel.write("app.py")
        wheel.writestr("app-1.dist-info/METADATA", "Metadata-Version: 2.1\\nName: app\\nVersion: 1\\n")
        wheel.writestr("app-1.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n")
        wheel.writestr("app-1.dist-info/RECORD", "")
    return "app-1-py3-none-any.whl"
"""
PROJECT = {
    "pyproject.toml": '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n',
    "backend.py": BACKEND,
    "Cargo.toml": '[package]\nname = "app"\nversion = "1.0.0"\nedition = "2021"\n',
    "src/lib.rs": 'pub const STATE: &str = "pinned";\n',
}


@pytest.fixture
def forge(project, tmp_path):
    with Forge(tmp_path / "forge") as forge:
        project.configure(f'upstream.git."{HOST}".url = "{forge.url}"')
        yield forge


@pytest.fixture
def app(forge):
    """Three commits, and every way in which something later can hang on the second."""
    first = forge.commit("app", "2024-01-01", {"app.py": "print('first')\n"})
    forge.git("app", "tag", "--annotate", "--message=One", "v1")
    pinned = forge.commit("app", "2024-02-01", {"app.py": "print('pinned')\n"})
    forge.git("app", "tag", "light")
    later = forge.commit("app", "2024-03-01", {"app.py": f"print('{ANSWER}')\n"})
    forge.git("app", "tag", "--annotate", "--message=Two", "v2", date="2024-03-01")
    forge.git("app", "tag", "--annotate", f"--message={ANSWER}", "afterthought", pinned, date="2024-03-02")
    forge.git("app", "notes", "add", f"--message={ANSWER}", pinned, date="2024-03-02")
    forge.git("app", "update-ref", "refs/pull/1/head", later)
    forge.git("app", "branch", "fix")
    return SimpleNamespace(first=first, pinned=pinned, later=later)


@pytest.fixture(params=["proxy", "proxy-token", "direct", "direct-token-https"])
def enter(request, project, island, tmp_path):
    """Starts the door on an island, where the forge cannot be reached, and gives a sandbox there."""

    def enter():
        scheme = "https" if "https" in request.param else "http"
        project.configure(f'listen = "0.0.0.0:7000"\nurl = "{scheme}://{Island.NAME}:7000"')
        project.configure('[proxy]\nlisten = "0.0.0.0:7001"' + "\n[tls]" * (scheme == "https"))
        flags = ["--proxy"] * ("proxy" in request.param)
        if "token" in request.param:
            project.configure("anonymous = false")
            flags += ["--token", project.token("eval-1")]
        project.serve(on=island)
        return Sandbox(tmp_path / "inside", island).enter(project, *flags)

    return enter


def objects(git):
    return set(git("cat-file", "--batch-all-objects", "--batch-check=%(objectname)").split())


def pins(project, name="default"):
    lock = (project.root / f"allowlists/{name}.lock").read_text()
    return {line.split('"')[1] for line in lock.splitlines() if '"git:' in line and not line.startswith("via")}


def test_a_clone_ends_at_the_pin(project, forge, app, enter):
    project.door("allow", f"{NAME}@{app.pinned[:10]}")
    inside = enter()
    history = {line[:40] for line in forge.git("app", "rev-list", "--objects", app.pinned, "v1").splitlines()}
    for number, words in enumerate([[URL], [f"{URL}.git", "--depth=1"], [f"git@{HOST}:o/app.git", "--mirror"]]):
        inside.run("git", "clone", *words, f"clone-{number}")

        def git(*arguments, folder=f"clone-{number}", **options):
            return inside.run("git", "-C", folder, *arguments, **options).text

        assert git("rev-parse", "HEAD").strip() == app.pinned
        git("fsck", "--strict")
        git("fetch", "--tags", "origin")
        assert objects(git) == history
        assert git("tag").split() == ["light", "v1"]
        for later in [app.later, "v2", "fix", "refs/pull/1/head", "refs/notes/commits"]:
            git("fetch", "origin", later, code="failure")
        assert objects(git) == history

    inside.run("git", "init", "empty")
    inside.run("git", "fetch", "--depth=1", URL, app.first, cwd="empty")
    assert inside.run("git", "show", "FETCH_HEAD:app.py", cwd="empty").stdout == "print('first')\n"
    inside.run("git", "clone", "--branch=v1", "--filter=blob:none", URL, "tagged")
    assert (inside.root / "tagged/app.py").read_text() == "print('first')\n"

    pushed = inside.run("git", "push", "origin", "HEAD:refs/heads/new", cwd="clone-0", code="failure")
    assert "nothing can be pushed through the door" in pushed.stderr
    assert f"door allow git:{HOST}/o/other" in inside.run("git", "clone", f"https://{HOST}/o/other", code=128).stderr
    project.stop()
    project.door("audit", "verify", "--strict")
    project.door("audit", "replay")


def test_installers_build_from_a_repository_once_it_is_approved(project, forge, app, enter):
    commit = forge.commit("app", "2024-04-01", PROJECT | {"app.py": "print('built')\n"})
    forge.commit("app", "2024-05-01", {"app.py": f"print('{ANSWER}')\n"})
    project.allowlist('as_of = "2024-04-15"')
    assert "pyproject.toml" in project.door("allow", NAME).text
    inside = enter()
    assert "door approve" in inside.run("git", "clone", URL, code=128).stderr
    assert "build-backend" in project.door("approve", f"{NAME}@{commit}", *APPROVE[2:]).text
    project.door("reload")

    for number, requirement in enumerate([f"git+{URL}", f"app @ git+{URL}.git@{commit}"]):
        python = inside.venv(f"pip-{number}")
        inside.pip(python, "install", requirement)
        assert inside.run(python, "-m", "app").stdout == "built\n"
        python = inside.venv(f"uv-{number}")
        inside.run("uv", "pip", "install", "--no-cache", "--python", python, requirement)
        assert inside.run(python, "-m", "app").stdout == "built\n"
    for number, key in enumerate(["", f', rev = "{commit}"']):
        manifest = f'[package]\nname = "user"\nedition = "2021"\n[dependencies]\napp = {{ git = "{URL}"{key} }}\n'
        inside.write(f"user-{number}/Cargo.toml", manifest)
        inside.write(f"user-{number}/src/main.rs", 'fn main() { print!("{}", app::STATE) }')
        assert inside.run("cargo", "run", cwd=f"user-{number}").stdout == "pinned"


def test_submodules_come_along_at_their_own_commits(project, forge, app):
    modules = '[submodule "app"]\n\tpath = vendor/app\n\turl = ../app.git\n'
    forge.git("parent", "update-index", "--add", "--cacheinfo", f"160000,{app.first},vendor/app")
    parent = forge.commit("parent", "2024-02-01", {".gitmodules": modules})
    project.door("allow", f"git:https://{HOST}/o/parent.git@main")
    assert pins(project) == {f"git:{HOST}/o/parent@{parent}", f"{NAME}@{app.first}"}
    script = f"git clone --recurse-submodules https://{HOST}/o/parent && git -C parent/vendor/app log --all --format=%H"
    assert project.door("run", "--", "sh", "-c", script).stdout.split()[-1:] == [app.first]


def test_a_branch_stays_until_it_is_upgraded_and_a_lost_pack_is_made_again(project, forge, app):
    project.door("allow", f"{NAME}@fix")
    forge.git("app", "checkout", "fix")
    newest = forge.commit("app", "2024-06-01", {"app.py": ""})
    forge.git("app", "gc", "--aggressive")
    forge.git("app", "checkout", "main")
    shutil.rmtree(project.root / ".door/store")
    project.door("fetch")
    project.door("lock")
    assert pins(project) == {f"{NAME}@{app.later}"}
    project.door("lock", "--upgrade")
    assert pins(project) == {f"{NAME}@{newest}"}
    assert all(record["package"].startswith(NAME) for record in project.records("fetch"))


def test_two_commits_of_one_repository_must_be_asked_for(project, app):
    assert "several_commits" in project.door("allow", f"{NAME}@v1", f"{NAME}@v2", code="failure").stderr
    project.door("allow", f"{NAME}@v1", "--list=base")
    project.allowlist(f'extends = ["base"]\n[git]\n"{HOST}/o/app" = "v2"')
    assert "several_commits" in project.door("lock", code="failure").stderr
    project.allowlist(f'[git]\n"{HOST}/o/app" = ["v1", {{ version = "v2", several_commits = true }}]')
    project.door("lock")
    assert pins(project) == {f"{NAME}@{app.later}"}
    project.allowlist(f'extends = ["base"]\n[git]\n"{HOST}/o/app" = {{ version = "v2", several_commits = true }}')
    assert "name both in one list" in project.door("lock", code="failure").stderr


def test_each_of_several_branches_keeps_its_own_commit(project, forge, app):
    forge.git("app", "checkout", "fix")
    fix = forge.commit("app", "2024-06-01", {"app.py": ""})
    forge.git("app", "checkout", "main")
    project.allowlist(f'[git]\n"{HOST}/o/app" = ["main", {{ version = "fix", several_commits = true }}]')
    project.door("lock")
    listed = project.door("run", "--", "git", "ls-remote", URL, "HEAD", "fix", "main").stdout.split()
    assert listed == [app.later, "HEAD", fix, "refs/heads/fix", app.later, "refs/heads/main"]


def test_mistakes_are_named_and_credentials_stay_with_the_door(project, forge, app):
    for name, words in [
        (f"{NAME}@v9", "no branch or tag v9"),
        (f"{NAME}@0123abc", "0123abc"),
        (f"{NAME}x", "its name"),
    ]:
        assert words in project.door("allow", name, code="failure").stderr
    assert "upstream.git" in project.door("allow", "git:other.example/o/app", code="failure").stderr
    forge.authorization = "Basic " + base64.b64encode(b"ci:s3cret").decode()
    assert "401" in project.door("allow", NAME, code="failure").stderr
    project.configure(f'[upstream.git."{HOST}"]\nusername = "ci"\npassword_env = "FORGE_PASSWORD"')
    project.env["FORGE_PASSWORD"] = "s3cret"
    project.door("allow", NAME)
    assert not any(b"s3cret" in path.read_bytes() for path in project.root.rglob("*") if path.is_file())


def test_locking_obeys_no_setting_of_the_repository_or_the_machine(project, forge, tmp_path):
    mark = tmp_path / "ran"
    settings = f'[filter "x"]\nsmudge = touch {mark}\n[core]\nfsmonitor = touch {mark}\n[pack]\nwindow = broken\n'
    forge.commit("app", "2024-01-01", {".gitattributes": "* filter=x\n", ".gitmodules": f"[include]\npath={mark}\n"})
    project.env["GIT_CONFIG_GLOBAL"] = str(project.write(".gitconfig", settings))
    project.env["HOME"] = str(project.root)
    project.door("allow", NAME)
    assert len(pins(project)) == 1
    assert not mark.exists()


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("requirements.txt", "app @ git+URL@COMMIT"),
        ("requirements.txt", "-e git+URL.git@COMMIT#egg=app"),
        ("uv.lock", 'version = 1\nrequires-python = ">=3"\n[[package]]\nname = "app"\nsource = {git = "URL#COMMIT"}'),
        ("Cargo.lock", 'version = 4\n[[package]]\nname = "app"\nversion = "1.0.0"\nsource = "git+URL?tag=t#COMMIT"'),
        ("Pipfile.lock", '{"_meta": {}, "default": {"app": {"git": "URL", "ref": "COMMIT"}}}'),
        (
            "pylock.toml",
            'lock-version = "1.0"\n[[packages]]\nname = "app"\nvcs = {type = "git", url = "URL", commit-id = "COMMIT"}',
        ),
        (
            "pdm.lock",
            '[metadata]\nlock_version = "4.5.0"\n[[package]]\nname = "app"\nversion = "1"\ngit = "URL"\n'
            'ref = "main"\nrevision = "COMMIT"',
        ),
        (
            "poetry.lock",
            '[metadata]\nlock-version = "2.1"\ncontent-hash = ""\n[[package]]\nname = "app"\nversion = "1"\n'
            'source = {type = "git", url = "URL", reference = "HEAD", resolved_reference = "COMMIT"}',
        ),
    ],
)
def test_a_lockfile_pins_its_commit_and_not_the_tip(project, app, name, text):
    project.allowlist(f'python = "{PYTHON}"')
    project.write(name, text.replace("URL", URL).replace("COMMIT", app.pinned) + "\n")
    assert "has no rule" not in project.door("allow", "--from", name).text
    assert pins(project) == {f"{NAME}@{app.pinned}"}
    project.write(name, text.replace("URL", URL).replace("COMMIT", app.first) + "\n")
    assert "has no rule for that revision" in project.door("lock").text
    project.door("allow", "--from", name)
    assert pins(project) == {f"{NAME}@{app.first}"}


@pytest.mark.parametrize(
    ("path", "text"), [("a/setup.py", "the_hook()"), ("package.json", '{"scripts": {"prepare": "the_hook()"}}')]
)
def test_code_that_only_a_merged_commit_has_waits_too(project, forge, path, text):
    forge.commit("app", "2024-01-01", {"Cargo.toml": ""})
    assert "Blocked" not in project.door("allow", NAME).text
    forge.git("app", "checkout", "-b", "side")
    forge.commit("app", "2024-01-02", {path: text})
    forge.git("app", "checkout", "main")
    forge.git("app", "merge", "--strategy=ours", "--no-ff", "side", date="2024-01-03")
    assert "Blocked" in project.door("lock", "--upgrade").text
    assert "the_hook()" in project.door("approve", NAME, *APPROVE[2:]).text


def test_a_later_tag_comes_only_with_as_of(project, app):
    def tags(settings):
        project.allowlist(f'{settings}\n[git]\n"{HOST}/o/app" = "{app.pinned}"', "base")
        project.door("lock", "--list=base", "--upgrade")
        return project.door("run", "--list=base", "--", "git", "ls-remote", URL).stdout

    assert "afterthought" not in tags('min_age = "7d"')
    assert "afterthought" in tags('as_of = "2024-12-01"')
    project.allowlist('extends = ["base"]\nas_of = "2024-02-15"')
    project.door("lock")
    assert "403" in project.door("run", "--", "git", "ls-remote", URL, code=128).stderr


def test_recording_never_pins_the_tip_by_itself(project, app):
    def record(folder, code):
        script = f"git clone {URL} {folder} && {sys.executable} {folder}/app.py"
        result = project.door("record", "--json", "--", "sh", "-c", script, code=code)
        return result.stdout, json.loads(result.stderr.splitlines()[-1])

    assert f"door allow {NAME}@COMMIT" in str(record("a", 1)[1])
    assert not any("git" in tomllib.loads(path.read_text()) for path in project.root.glob("allowlists/*.toml"))
    project.allowlist('as_of = "2024-02-15"')
    assert record("b", 0)[0] == "pinned\n"
    assert pins(project) == {f"{NAME}@{app.pinned}"}
    assert record("c", 0)[0] == "pinned\n"
    project.door("run", "--", "git", "clone", URL, "d")
