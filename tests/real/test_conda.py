"""conda, mamba, micromamba and pixi against a channel on loopback, and one environment from conda-forge."""

import json
import shutil
import tomllib

import pytest
from support import TOOLS, run
from test_record import APPROVE

CHANNEL = "https://channels.example/made"
PROGRAMS = {"conda": TOOLS / "conda/bin/conda", "mamba": TOOLS / "mamba/bin/mamba", "micromamba": "micromamba"}
PIXI = TOOLS / "mamba/bin/pixi"
WORKSPACE = f'[workspace]\nchannels = ["{CHANNEL}"]\nplatforms = ["linux-64"]\n[dependencies]\ntool = "*"\n'
ENVIRONMENT = """
channels: [conda-forge]
dependencies:
  - python=3.12
  - numpy
  - pip
  - pip:
      - six==1.17.0
"""


@pytest.fixture
def channel(project, packages):
    for version in ["1.0", "2.0"]:
        packages.add_conda("words", version, {"share/words": version})
    packages.add_conda("tool", "1.0", {"bin/tool": '#!/bin/sh\ncat "${0%/*}/../share/words"'}, ("words <2",))
    packages.add_conda("hooked", "1.0", {"bin/.hooked-post-link.sh": 'touch "$PREFIX/ran"'})
    project.configure(f'[upstream.conda.made]\nurl = "{packages.url}/conda/made/"\naliases = ["channels.example/made"]')


def creating(program, prefix, channel, *names):
    """The packages of this machine's own conda are kept out of reach."""
    variables = [f"CONDA_PKGS_DIRS={prefix}-cache", f"MAMBA_ROOT_PREFIX={prefix}-root"]
    options = ["--yes", f"--prefix={prefix}", "--override-channels", f"--channel={channel}"]
    return ["env", *variables, PROGRAMS[program], "create", *options, *names]


@pytest.mark.parametrize("program", PROGRAMS)
def test_a_client_creates_an_environment_once_its_scripts_are_approved(project, channel, enter, program):
    project.door("allow", "conda:tool", "conda:hooked")
    inside = enter()
    prefix = inside.root / "environment"
    create = creating(program, prefix, CHANNEL if enter.mode == "proxy" else "made", "tool", "hooked")
    assert ("door approve" if program == "conda" else "403") in inside.run(*create, code="failure").text
    project.door(*APPROVE)
    project.door("reload")
    shutil.rmtree(prefix, ignore_errors=True)
    inside.run(*create)
    assert (inside.run(prefix / "bin/tool").stdout, (prefix / "ran").exists()) == ("1.0", True)
    project.stop()
    refused = [record for record in project.requests(decision="deny") if record.get("detail") != "absent"]
    assert {record["reason"] for record in refused} == {"install-script"}
    project.door("audit", "replay")


def test_pixis_lock_and_an_explicit_list_are_read_as_their_tools_write_them(project, channel, tmp_path):
    def behind_the_door(home, *command):
        return project.door("run", "--", "env", f"HOME={tmp_path / home}", *command)

    project.door("allow", "conda:tool")
    manifest = project.write("../app/pixi.toml", WORKSPACE)
    assert behind_the_door("first", PIXI, "run", f"--manifest-path={manifest}", "tool").stdout == "1.0"
    project.allowlist("")
    project.door("allow", "--from", manifest.with_name("pixi.lock"))
    shutil.rmtree(manifest.with_name(".pixi"))
    second = behind_the_door("second", PIXI, "run", "--frozen", f"--manifest-path={manifest}", "tool")
    assert second.stdout == "1.0"
    assert "refused" not in second.stderr

    behind_the_door("third", *creating("micromamba", tmp_path / "solved", CHANNEL, "tool"))
    explicit = run(PROGRAMS["conda"], "list", "--explicit", "--md5", f"--prefix={tmp_path / 'solved'}").stdout
    project.allowlist("")
    project.door("allow", "--from", project.write("../explicit.txt", explicit))
    listed = f"--file={tmp_path / 'explicit.txt'}"
    behind_the_door("fourth", *creating("micromamba", tmp_path / "exact", CHANNEL, listed))
    assert run(tmp_path / "exact/bin/tool").stdout == "1.0"


def test_recording_learns_the_builds_and_shows_nothing_that_the_list_denies(project, channel, tmp_path):
    project.allowlist('deny = ["conda:words=2"]')
    for command in ["record", "run"]:
        create = creating("micromamba", tmp_path / command, CHANNEL, "words")
        project.door(command, "--", "env", f"HOME={tmp_path}", *create)
        assert (tmp_path / command / "share/words").read_text() == "1.0"
    rules = tomllib.loads((project.root / "allowlists/default.toml").read_text())["conda"]
    assert rules == {"words": {"version": "==1.0", "files": ["made/linux-64/words-1.0-0.tar.bz2"]}}


def test_an_environment_from_conda_forge_has_micromambas_versions_and_imports(real_project, tmp_path):
    project, prefix = real_project, tmp_path / "environment"
    file = project.write("../environment.yml", ENVIRONMENT)
    project.door("allow", "--from", file, timeout=900)
    project.door(*APPROVE)
    variables = [f"HOME={tmp_path}", f"MAMBA_ROOT_PREFIX={tmp_path / 'root'}"]
    create = ["micromamba", "create", "--yes", f"--prefix={prefix}", f"--file={file}"]
    assert "refused" not in project.door("run", "--", "env", *variables, *create).stderr
    script = "import numpy, six; print(numpy.linalg.det(numpy.eye(3)), six.__version__)"
    assert run(prefix / "bin/python", "-c", script).stdout == "1.0 1.17.0\n"

    solve = ["micromamba", "create", "--dry-run", "--json", f"--prefix={tmp_path / 'own'}", f"--file={file}"]
    own = json.loads(run("env", "CONDA_OVERRIDE_GLIBC=2.28", *solve).stdout)["actions"]["LINK"]
    records = [json.loads(path.read_text()) for path in prefix.glob("conda-meta/*.json")]
    ours, theirs = ({record["name"]: record["version"] for record in each} for each in [records, own])
    print(f"{len(ours.items() & theirs.items())} of micromamba's {len(theirs)}:", ours.items() ^ theirs.items())
    # Two solvers may differ on which library stands for BLAS, and the like.
    assert {name: ours[name] for name in ["python", "numpy", "pip"]}.items() <= theirs.items()
