"""The go command, against a proxy on loopback. It computes each `h1:` itself."""

import os
import shutil

import pytest
from support import TOOLS

PATH = f"{TOOLS / 'go/bin'}{os.pathsep}{os.environ['PATH']}"
WORDS = "old v2 v1.1.0 tip\n"
MAIN = 'package main\nimport "f.example/o/greet"\nfunc main() { println(greet.Words()) }\n'
TEST = 'package main\nimport "testing"\nfunc TestMain(*testing.M) { main() }\n'


@pytest.fixture(scope="module")
def go_settings(tmp_path_factory):
    """The standard library is compiled once."""
    return {"PATH": PATH, "GOCACHE": str(tmp_path_factory.mktemp("go")), "GOFLAGS": "-modcacherw", "CGO_ENABLED": "0"}


def test_go_builds_from_a_rule_and_then_from_its_own_go_sum(project, packages, enter, go_settings):
    project.door("allow", "go:f.example/o/greet")
    inside = enter(tls=enter.mode == "direct")
    inside.env |= go_settings
    for version in ["latest", "v1.0.0"]:
        inside.run("go", "install", f"f.example/o/greet/cmd/greet@{version}")
    assert inside.run(inside.root / "go/bin/greet").stderr == WORDS
    inside.write("app/main.go", MAIN)
    inside.write("app/main_test.go", TEST)
    inside.run("go", "mod", "init", "app", cwd="app")
    inside.run("go", "mod", "tidy", cwd="app")

    project.allowlist("")
    shutil.copy(inside.root / "app/go.mod", project.root)
    project.door("allow", "--from", shutil.copy(inside.root / "app/go.sum", project.root))
    project.door("reload")
    inside.env["GOMODCACHE"] = str(inside.root / "other")
    inside.run("go", "mod", "download", cwd="app")
    inside.run("go", "build", cwd="app")
    assert WORDS in inside.run("go", "test", "-v", "-vet=off", cwd="app").stdout
    assert {record.get("detail") for record in project.requests(decision="deny")} == {"absent"}

    refusal = inside.run("go", "get", "f.example/o/shared@v1.2.0", cwd="app", code=1).stderr
    assert "door allow go:f.example/o/shared@v1.2.0" in refusal
    project.stop()
    project.door("audit", "replay")


def test_recording_learns_the_modules_and_a_commit(project, packages, tmp_path, go_settings):
    packages.files["/go/f.example/o/tip/@v/main.info"] = packages.files["/go/f.example/o/tip/@latest"]
    for command in ["record", "run"]:
        app = tmp_path / command
        app.mkdir()
        (app / "main.go").write_text(MAIN)
        script = f"cd {app} && go mod init app && go get f.example/o/tip@main && go mod tidy && go build && ./app 2>&1"
        variables = [f"{name}={value}" for name, value in (go_settings | {"GOMODCACHE": f"{app}-cache"}).items()]
        result = project.door(command, "--", "env", *variables, "sh", "-c", script)
        assert result.stdout == WORDS
    assert "refused" not in result.stderr
