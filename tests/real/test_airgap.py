"""A list crosses to a door that has no route out, and has never had one."""

import shutil

from clients import cargo_project, version_of
from support import Island, Project, Sandbox


def test_an_exported_list_installs_with_no_route_out(stocked, island, tmp_path):
    archive = tmp_path / "carried.tar"
    stocked.door("store", "export", "--out", archive)
    sandbox = Sandbox(tmp_path / "sandbox", island)
    assert sandbox.run("ip", "route", "show").stdout == ""
    assert [link["ifname"] for link in sandbox.run("ip", "-json", "link", "show", "up").json() if link] == ["lo"]

    with Project(tmp_path / "far-side") as project:
        shutil.copytree(stocked.root / "allowlists", project.root / "allowlists")
        project.configure(f'fill = "never"\nlisten = "0.0.0.0:7000"\nurl = "http://{Island.NAME}:7000"')
        sandbox.run(project.binary, "store", "import", archive, cwd=project.root)
        door = project.serve(on=island)
        sandbox.enter(project)

        by_pip, by_uv = sandbox.venv("by-pip"), sandbox.venv("by-uv")
        sandbox.pip(by_pip, "install", "six")
        sandbox.run("uv", "pip", "install", "--python", by_uv, "six")
        assert [version_of(sandbox, python, "six") for python in (by_pip, by_uv)] == ["1.16.0"] * 2
        sandbox.pip(by_pip, "install", "flask", code=1)
        cargo_project(sandbox, 'itoa = "1"', 'print!("{}", itoa::Buffer::new().format(42));')
        assert sandbox.run("cargo", "run", cwd="app").stdout == "42"
        image = f"docker://{Island.NAME}:7000/library/base:1.0"
        sandbox.run("skopeo", "copy", "--all", "--src-tls-verify=false", image, "oci:copy")

        assert door.stop() == 0
        project.door("audit", "verify", "--strict")
        assert project.requests(decision="error") == []
