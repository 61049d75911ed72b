"""pip, uv, Poetry, PDM and cargo: each installs what is pinned, and shows or leaves a reason for the rest."""

import pytest
from clients import cargo_project, python_project, version_of
from support import Sandbox

BLOCKED = "pypi:setuptools==80.9.0 has install-time code"


def check_python_client(inside, stocked, install, python):
    """`install(name, **options)` runs the client."""
    install("six")
    assert version_of(inside, python, "six") == "1.16.0"
    assert stocked.requests(sandbox=inside.name, package="pypi:six==1.16.0", decision="allow")

    assert BLOCKED in " ".join(install("setuptools", code="failure").text.split())

    assert "flask" in install("flask", code="failure").text
    assert stocked.requests(sandbox=inside.name, package="pypi:flask", reason="not-allowed")


@pytest.mark.parametrize("age", ["old", "new"])
def test_pip(inside, stocked, age):
    python = inside.venv()

    def install(name, **options):
        return inside.pip(python, "install", name, age=age, **options)

    check_python_client(inside, stocked, install, python)


def test_uv(inside, stocked):
    python = inside.venv()

    def install(name, **options):
        return inside.run("uv", "pip", "install", "--python", python, name, **options)

    check_python_client(inside, stocked, install, python)


def test_poetry(inside, stocked):
    python_project(inside)
    python = inside.venv("app/.venv")
    inside.run("sh", "-c", 'poetry source add door "$DOOR_URL/pypi/simple/"', cwd="app")

    def install(name, **options):
        return inside.run("poetry", "add", name, cwd="app", **options)

    check_python_client(inside, stocked, install, python)


def test_pdm(inside, stocked):
    python_project(inside)
    python = inside.venv("app/.venv")

    def install(name, **options):
        return inside.run("pdm", "add", name, cwd="app", **options)

    check_python_client(inside, stocked, install, python)


def test_cargo(inside, stocked):
    cargo_project(inside, 'itoa = "1"', 'print!("{}", itoa::Buffer::new().format(42));')
    assert inside.run("cargo", "run", cwd="app").stdout == "42"
    assert stocked.requests(sandbox=inside.name, package="cargo:itoa@1.0.11", decision="allow")

    cargo_project(inside, 'rustversion = "1"')
    assert "cargo:rustversion@1.0.17 has install-time code" in inside.run("cargo", "build", cwd="app", code=101).stderr

    cargo_project(inside, 'rand = "0.8"')
    assert "no matching package named `rand`" in inside.run("cargo", "build", cwd="app", code=101).stderr
    assert stocked.requests(sandbox=inside.name, package="cargo:rand", reason="not-allowed")


def test_the_files_for_pip_and_uv_work_without_the_variables(inside, stocked):
    bare = Sandbox(inside.root / "bare", inside.island)
    bare.env["PIP_CONFIG_FILE"] = str(inside.settings / "pip.conf")
    bare.pip(bare.venv("for-pip"), "install", "six")
    # uv has no setting for a certificate.
    variables = {name: value for name, value in inside.env.items() if name == "SSL_CERT_FILE"}
    variables["UV_CONFIG_FILE"] = str(inside.settings / "uv/uv.toml")
    bare.run("uv", "pip", "install", "--python", bare.venv("for-uv"), "six", env=variables)
    assert [version_of(bare, f"{name}/bin/python", "six") for name in ("for-pip", "for-uv")] == ["1.16.0"] * 2


@pytest.mark.parametrize("inside", ["anonymous"], indirect=True)
@pytest.mark.parametrize("age", ["old", "new"])
def test_pips_own_settings_lead_to_no_other_index(inside, age):
    others = "".join(f"{key} = https://other.example/\n" for key in ("index-url", "extra-index-url", "find-links"))
    inside.env["PIP_CONFIG_FILE"] = str(inside.write("pip.conf", f"[install]\n{others}"))
    assert "other.example" not in inside.pip(inside.venv(), "install", "-vv", "six", age=age).text
