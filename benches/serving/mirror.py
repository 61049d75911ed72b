"""Copies real packages to the local upstream, with index pages as long as their registries give them."""

import json
import re
import shutil
import sys
import tomllib
import urllib.request
from functools import cache
from pathlib import Path
from typing import NamedTuple

import catalogue
from rig import DOOR, PATIENCE, REPOSITORY, run

STACK = ("pandas", "scikit-learn", "matplotlib", "pytest", "requests", "rich")
SERVICE = """
[package]
name = "service"
edition = "2024"
[lib]
path = "lib.rs"
[dependencies]
reqwest = { version = "*", default-features = false, features = ["rustls"] }
tokio = { version = "*", features = ["rt-multi-thread", "macros", "signal"] }
"""


class Service(NamedTuple):
    folder: Path
    crates: int
    requests: int
    """Of one fetch: a file for each crate, and a page for each name."""


@cache
def index_url(root: Path, ecosystem: str) -> str:
    """The one that this machine's clients use."""
    folder = root.parent / f"adopted-{ecosystem}"
    folder.mkdir()
    run([DOOR, "init"], folder)
    return str(tomllib.loads((folder / "door.toml").read_text())["upstream"][ecosystem]["default"]["url"])


def download(url: str, accept: str = "*/*") -> bytes:
    with urllib.request.urlopen(urllib.request.Request(url, headers={"Accept": accept}), timeout=PATIENCE) as response:
        return bytes(response.read())


@cache
def stack(root: Path, names: tuple[str, ...] = STACK) -> dict[str, str]:
    """Packages from PyPI, with all that they need. Gives the versions whose wheels it copies. All are listed."""
    folder, versions = root.parent / "-".join(["stack", *names]), {}
    run([sys.executable, "-m", "pip", "download", "--only-binary=:all:", "--dest", folder, *names])
    for wheel in folder.glob("*.whl"):
        spelt, version = wheel.name.split("-")[:2]
        name = re.sub(r"[_.]+", "-", spelt).lower()
        page = json.loads(download(f"{index_url(root, 'pypi')}{name}/", catalogue.JSON_PAGE))
        # The door would pin this release's other files too.
        of_release = re.compile(rf"-{re.escape(version)}(-|\.tar|\.zip)")
        page["files"] = [
            f for f in page["files"] if f["filename"] == wheel.name or not of_release.search(f["filename"])
        ]
        for file in page["files"]:
            file["url"] = f"../../packages/{name}/{file['filename']}"
            if file["filename"] == wheel.name:
                file["core-metadata"] = {"sha256": catalogue.add_wheel(root, name, wheel.name, wheel.read_bytes())}
        catalogue.write(root / "pypi/simple" / name / "index.json", json.dumps(page, separators=(",", ":")))
        versions[name] = version
    return versions


@cache
def service(root: Path) -> Service:
    """A locked project of reqwest and tokio from crates.io, at the versions that this repository builds with."""
    folder = root.parent / "service"
    catalogue.write(folder / "Cargo.toml", SERVICE)
    shutil.copy(REPOSITORY / "Cargo.lock", folder)
    run(["cargo", "update", "--workspace"], folder)
    fetched = json.loads(run(["cargo", "metadata", "--format-version=1"], folder))["packages"]
    # A registry's `cache` folder is beside its `src`, and has the same shape.
    source = next(Path(package["manifest_path"]).parents[1] for package in fetched if package["source"])
    archives = source.parents[1] / "cache" / source.name
    crates = [
        package for package in tomllib.loads((folder / "Cargo.lock").read_text())["package"] if "source" in package
    ]
    for crate in crates:
        name, version, path = crate["name"], crate["version"], index_path(crate["name"].lower())
        catalogue.write(root / "cargo/index" / path, download(index_url(root, "cargo") + path))
        catalogue.write(
            root / "cargo/crates" / name / version / "download", (archives / f"{name}-{version}.crate").read_bytes()
        )
    return Service(folder, len(crates), len(crates) + len({crate["name"] for crate in crates}))


def index_path(name: str) -> str:
    return {1: "1", 2: "2", 3: f"3/{name[0]}"}.get(len(name), f"{name[:2]}/{name[2:4]}") + f"/{name}"
