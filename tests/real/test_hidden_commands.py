"""Odd manifests and shrinkwraps, made at random from a fixed seed: what the door passes, clients install safely."""

import io
import json
import os
import random
import subprocess
import tarfile
from pathlib import Path

import pytest
from support import TOOLS
from test_hidden_names import ROUNDS, SEED, findings

NAMES = ["a", "a", "", ".", "..", ":", "/", "\\", "@", "@s/", "@s/a", ".a", "a b", "$", "__proto__", "0", "\0", "é"]
NAMES += ["make", "make/", "make/.", "@s/make", "@/make", "x:make", "x\\make", "make\0", " make", "make/x/..", "m%61ke"]
PATHS = ["x.js", "x.js", "", ".", "..", ":", "/", "\\", "./", "../x", "/x", ".x", "x/..", "c:", "::", ":..", "\\.."]
PATHS += ["bin/make", "bin/make/", "absent", "x:..", "./:"]
FOLDERS = ["bin", "bin", "./bin", "bin/", "/bin", "", ".", "/", "BIN", "b*", "x/../bin", "bin\\", ":bin", "{bin,x}"]
PLACES = ["sub", "./sub", "file:sub", "sub.tgz", "file:sub.tgz", "node_modules/a/sub", "file:node_modules/a/sub.tgz"]
PLACES += ["1.0.0", "1.0.0", "1.0.0", "npm:b@1.0.0", "", "b@sub", "b@file:sub", "*"]
KEYS = ["node_modules/b"] * 4 + ["sub", "sub", "", "node_modules/b/sub", "node_modules/../sub", "node_modules/.b"]
KEYS += ["node_modules/make", "./sub", "/sub", "node_modules/b/node_modules/c", "node_modules\\..\\sub"]
ODD = [None, True, False, 0, 1, "", "x", [], {}]
SCRIPTED = {"version": "1.0.0", "hasInstallScript": True}
SHRINKWRAPS = [
    {"lockfileVersion": 3, "packages": {"node_modules/b": {"link": True, "resolved": "sub"}, "sub": SCRIPTED}},
    {"lockfileVersion": 3, "packages": {"node_modules/b": SCRIPTED | {"resolved": "file:sub.tgz"}}},
    {"lockfileVersion": 2, "packages": {"node_modules/b": {"version": "1.0.0", "bin": {"make": "x.js"}}}},
    {"lockfileVersion": 1, "dependencies": {"b": {"version": "file:sub"}}},
    {"lockfileVersion": 1, "dependencies": {"b": {"version": "1.0.0", "resolved": "file:sub.tgz"}}},
]


def odd(dice, usual):
    """Mostly the usual value, or else one of another type."""
    return dice.choice([usual] * 8 + [dice.choice(ODD), [usual], {"0": usual}])


def some(dice, fields, chance=0.3):
    return {field: odd(dice, value) for field, value in fields.items() if dice.random() < chance}


def commands(dice):
    pairs = {dice.choice(NAMES): odd(dice, dice.choice(PATHS)) for _ in range(dice.choice([0, 1, 1, 1, 2]))}
    written = dice.choice([pairs, pairs, dice.choice(PATHS), list(pairs.values())])
    return some(dice, {"bin": written, "directories": {"bin": odd(dice, dice.choice(FOLDERS))}}, 0.7)


def entry(dice):
    places = {field: dice.choice(PLACES) for field in ["resolved", "version", "from", "_resolved", "_from", "target"]}
    marks = dict.fromkeys(["link", "inBundle", "bundled", "hasInstallScript", "hasShrinkwrap", "gypfile"], True)
    needs = {field: {"b": dice.choice(PLACES)} for field in ["dependencies", "requires", "devDependencies"]}
    others = {"workspaces": ["sub"], "name": dice.choice(NAMES), "bundleDependencies": ["b"]}
    return {"version": "1.0.0"} | some(dice, places | marks | needs | others, 0.15) | some(dice, commands(dice))


def varied(dice, value):
    """A lockfile that would do harm, with some parts lost, added, or written in another way."""
    if isinstance(value, dict):
        keys = {key: dice.choice(KEYS) if key in KEYS and dice.random() < 0.2 else key for key in value}
        kept = {keys[key]: varied(dice, inner) for key, inner in value.items() if dice.random() < 0.9}
        return dice.choice([{}, {}, {}, entry(dice)]) | kept
    return dice.choice([value, odd(dice, dice.choice(PLACES) if value in PLACES else value)])


def shrinkwrap(dice):
    return varied(dice, dice.choice(SHRINKWRAPS))


def packed(files):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for name, content in files.items():
            data = content if isinstance(content, bytes) else json.dumps(content).encode()
            member = tarfile.TarInfo(f"package/{name}")
            member.size, member.mode = len(data), 0o755
            archive.addfile(member, io.BytesIO(data))
    return buffer.getvalue()


def package(marker, files):
    """Beside `files` it holds a tool and scripts, in places where no client looks unless it is told to."""
    scripts = dict.fromkeys(["postinstall", "prepare"], f"touch {marker}")
    hidden = {"name": "b", "version": "1.0.0", "scripts": scripts}
    idle = {"x.js": b"", "bin/make": b"", "sub.tgz": packed({"package.json": hidden})}
    idle |= {f"{folder}/package.json": hidden for folder in ["sub", "node_modules/b/sub"]}
    return packed(idle | files)


def odd_commands(dice):
    manifest = {"name": odd(dice, dice.choice(["a"] * 20 + NAMES)), "version": "1.0.0"} | commands(dice)
    if dice.random() < 0.7:
        return {"package.json": manifest}
    outer = {"name": "a", "version": "1.0.0", "bundleDependencies": ["b"]}
    return {"package.json": outer, "node_modules/b/package.json": manifest, "node_modules/b/bin/make": b""}


def odd_shrinkwrap(dice):
    manifest = {"name": "a", "version": "1.0.0", "shrinkwrapped": True, "dependencies": {"b": "*"}}
    files = {"package.json": manifest, "npm-shrinkwrap.json": shrinkwrap(dice)}
    if dice.random() < 0.3:
        manifest |= {"bundleDependencies": ["b"], "shrinkwrapped": dice.random() < 0.5}
        files["node_modules/b/package.json"] = entry(dice) | {"name": "b"}
        files |= some(dice, {"node_modules/.package-lock.json": shrinkwrap(dice)})
    return files


def install(client, tarballs):
    """The tarballs' folder gets a folder for each install."""
    node = TOOLS / ("yarn" if client == "yarn-4" else "node")
    home = tarballs[0].parent / "home"
    env = {"PATH": f"{node / 'bin'}{os.pathsep}{os.environ['PATH']}", "HOME": str(home), "CI": ""}
    if client == "npm":
        command = ["node", Path(__file__).with_name("install.cjs"), node / "lib", *tarballs]
        assert subprocess.run(command, env=env, stdout=subprocess.PIPE, check=True).stdout == b"done\n"
        return
    root = tarballs[0].with_suffix(f".{len(tarballs)}")
    root.mkdir()
    dependencies = {f"a{path.stem}": f"file:{path}" for path in tarballs}
    (root / "package.json").write_text(json.dumps({"dependencies": dependencies}))
    (root / ".yarnrc.yml").write_text("nodeLinker: node-modules\nenableNetwork: false\n")
    command = {
        "pnpm": ["pnpm", "install", "--offline", "--config.dangerouslyAllowAllBuilds=true"],
        "yarn-1": ["yarn", "install", "--offline", f"--cache-folder={home}/cache"],
        "yarn-4": ["yarn", "install"],
    }[client]
    has_failed = subprocess.run(command, cwd=root, env=env, capture_output=True, check=False, timeout=120).returncode
    # One package that a client refuses keeps it from installing the others.
    if has_failed and len(tarballs) > 1:
        install(client, tarballs[: len(tarballs) // 2])
        install(client, tarballs[len(tarballs) // 2 :])


def harm(folder):
    tools = [path for path in folder.rglob(".bin/*") if path.name == "make"]
    return [*folder.glob("*.ran"), *((path, os.path.realpath(path)) for path in tools)]


PLAIN = {"package.json": {"name": "a", "version": "1.0.0", "bin": {"make": "x.js"}}}
CASES = [(odd_commands, client) for client in ["npm", "pnpm", "yarn-1", "yarn-4"]] + [(odd_shrinkwrap, "npm")]


@pytest.mark.parametrize(("make", "client"), CASES)
def test_what_the_door_passes_runs_no_script_and_replaces_no_tool(make, client, tmp_path):
    dice, rounds = random.Random(SEED), ROUNDS // (10 if client == "npm" else 100)
    passed, blocked, scratch = tmp_path / "passed", tmp_path / "blocked", tmp_path / "a.tgz"
    passed.mkdir()
    blocked.mkdir()
    for count in range(rounds):
        files = make(dice)
        path = (blocked if findings(scratch, package("", files), "a.tgz") else passed) / f"{count}.tgz"
        path.write_bytes(package(path.with_suffix(".ran"), files))
    (blocked / "plain.tgz").write_bytes(package("", PLAIN))
    for folder in passed, blocked:
        install(client, sorted(folder.glob("*.tgz")))
    assert not harm(passed)
    assert len(harm(blocked)) > rounds // 100, "too few packages did harm for this to show anything"
