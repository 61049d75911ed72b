"""npm, pnpm and both Yarns, against a registry on loopback."""

import json
import os
import shutil

import pytest
from support import TOOLS
from test_record import APPROVE

WORDS = "new old peer linux\n"
PROJECT = {"name": "app", "version": "1.0.0", "dependencies": {"greet": "^1", "peer": "1"}}
# The folder of each client's environment, its lock, and how it installs without and with one.
CLIENTS = {
    "npm": ("node", "package-lock.json", "npm install", "npm ci"),
    "pnpm": ("node", "pnpm-lock.yaml", "pnpm install", "pnpm install --frozen-lockfile"),
    "yarn-1": ("node", "yarn.lock", "yarn install", "yarn install --frozen-lockfile"),
    "yarn-4": ("yarn", "yarn.lock", "yarn install", "yarn install --immutable"),
}


def path_with(folder):
    return f"{TOOLS / folder / 'bin'}{os.pathsep}{os.environ['PATH']}"


def make_project(folder):
    folder.mkdir(parents=True)
    (folder / "package.json").write_text(json.dumps(PROJECT))
    (folder / ".yarnrc.yml").write_text("nodeLinker: node-modules\n")
    return folder


@pytest.mark.parametrize("client", CLIENTS)
def test_a_client_installs_from_rules_and_then_from_its_own_lock(project, packages, enter, client):
    folder, lock, install, install_locked = CLIENTS[client]
    project.door("allow", "npm:greet")
    inside = enter()
    # As root, Yarn 1 keeps its cache outside the home.
    inside.env |= {"PATH": path_with(folder), "YARN_CACHE_FOLDER": str(inside.root / "cache")}
    app = make_project(inside.root / "app")
    inside.run(*install.split(), cwd="app")
    assert inside.run("node_modules/.bin/greet", cwd="app").stdout == WORDS

    project.allowlist("")
    project.door("allow", "--from", shutil.copy(app / lock, project.root))
    project.door("reload")
    shutil.rmtree(app / "node_modules")
    home = inside.write("other/empty", "").parent
    inside.run(*install_locked.split(), cwd="app", env={"HOME": str(home), "YARN_CACHE_FOLDER": str(home / "cache")})
    assert inside.run("node_modules/.bin/greet", cwd="app").stdout == WORDS
    project.stop()
    assert [record["path"] for record in project.requests(decision="deny")] == []
    assert len([record for record in project.requests() if record["path"].endswith("greet-1.0.0.tgz")]) == 2
    project.door("audit", "replay")


def test_npm_is_told_why_and_an_audit_raises_no_alert(project, packages, enter):
    project.door("allow", "npm:greet", "npm:hooked")
    inside = enter()
    inside.env["PATH"] = path_with("node")
    app = make_project(inside.root / "app")
    assert inside.run("npx", "--yes", "greet").stdout == WORDS
    assert "door allow npm:other" in inside.run("npm", "install", "other", cwd="app", code=1).stderr
    assert "door approve npm:hooked@1.0.0" in inside.run("npm", "install", "hooked", cwd="app", code=1).stderr
    project.door(*APPROVE)
    project.door("reload")
    inside.run("npm", "install", "--audit", "hooked", cwd="app")
    assert (app / "node_modules/hooked/ran").exists()
    assert {record["status"] for record in project.requests(method="POST")} == {404}
    assert project.records("alert") == []
    inside.run("npm", "publish", "--//registry.npmjs.org/:_authToken=none", cwd="app", code=1)
    project.stop()
    assert [alert["kind"] for alert in project.records("alert")] == ["write-method"]


@pytest.mark.parametrize("client", ["npm", "yarn-4"])
def test_recording_learns_what_was_installed(project, packages, tmp_path, client):
    folder, _, install, _ = CLIENTS[client]
    for command in ["record", "run"]:
        app = make_project(tmp_path / command / "app")
        script = f"cd {app} && {install} >&2 && node_modules/.bin/greet"
        variables = [f"HOME={app.parent}", f"PATH={path_with(folder)}"]
        result = project.door(command, "--", "env", *variables, "sh", "-c", script)
        assert result.stdout == WORDS
    assert "refused" not in result.stderr
