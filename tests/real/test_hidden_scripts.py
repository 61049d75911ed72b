"""Odd packages, made at random from a fixed seed: wherever a Node client finds code to run, the door must block it."""

import collections
import gzip
import json
import random
import subprocess
from pathlib import Path

from support import TOOLS
from test_hidden_names import ROUNDS, SEED, findings, padded, pax

HARMLESS = b'{"directories": {"bin": "bin"}}'
SCRIPTED = b'{"scripts": {"postinstall": "true"}}'
OBEYED = [b"package.json", b"package.json", b"node_modules/y/package.json", b"binding.gyp", b"bin/node", b"bin/node"]
TOPS = [b"package/"] * 8 + [b"", b"./", b"/", b"//", b"other/", b"package//", b"package/./", b"package\\", b"c:/"]
TOPS += [b"../", b"./package/", b"package/d/../", b"/package/", b"package/c:", b"package/../", b"package/d/../../"]
TOPS += [b"a\\b/", b"package/../../../", b"//c:", b"package//?/c:/", b".//", b"./c:", b"package/d\\..\\"]
PLAIN = [b"package/a"] * 4 + [b"package/b", b"package/d/", b"", b"12", b"package/\xff"]
PLAIN += ["package/\u20ac".encode()] * 3
KINDS = [b"\0", b"1", b"2", b"3", b"5", b"6", b"7", b"D", b"K", b"L", b"N", b"X", b"g", b"x", b"?"]
NUMBERS = [b"%o", b" %o ", b"\0%o", b"\t%o", b"+%o", b"-%o", b"0o%o", b"%o\x001", b"%o 1", b"%o8", b"%o\n", b" \0%o"]
FIELDS = {"name": 0, "mode": 100, "uid": 108, "size": 124, "mtime": 136, "kind": 156, "link": 157, "magic": 257}
FIELDS |= {"device": 329, "prefix": 345, "long prefix": 475, "atime": 476}


def obeyed(dice):
    return dice.choice(TOPS) + dice.choice(OBEYED)


def number(dice, value, width):
    binary = b"\x80" + value.to_bytes(width - 1, "big")
    spelling = dice.choice([binary, binary, b"%0*o" % (width, value), b"\xff" * width, b"\x81", b"", *NUMBERS])
    return spelling.replace(b"%o", b"%o" % value)[:width]


def oddity(dice, name, size):
    match dice.choice([*FIELDS, "size", "kind"]):
        case "name":
            return {"name": name + dice.choice([b"/", b"\0\n/package.json", b"\0/", b"/../package.json", b"/."])}
        case "size" | "mtime" | "atime" as field:
            return {field: number(dice, size, 12)}
        case "mode" | "uid" | "device" as field:
            return {field: number(dice, 0o644, 8)}
        case "kind":
            return {"kind": dice.choice(KINDS)}
        case "link":
            return {"link": dice.choice([b"a", b"\0\na"])}
        case "long prefix":
            return {"long prefix": b"a"}
        case _:
            prefix = dice.choice([b"", b"package", b"0", b" ", b"package/node_modules", b"\0\na", b"package/", b"."])
            return {"magic": dice.choice([b"ustar\x0000", b"ustar  \0", b"", b"ustar\0xx"]), "prefix": prefix}


def member(dice, kind, name, content=b"", link=b"", odd=0.25):
    fields = {"name": name, "mode": b"0000644", "size": b"%011o" % len(content), "mtime": b"%011o" % 1, "kind": kind}
    fields |= {"link": link, "magic": b"ustar\x0000"}
    while dice.random() < odd:
        fields |= oddity(dice, name, len(content))
    block = bytearray(512)
    block[148:156] = b" " * 8
    for field, value in fields.items():
        block[FIELDS[field] : FIELDS[field] + len(value)] = value
    checksum = number(dice, sum(block), 8) if dice.random() < odd / 4 else b"%06o\0 " % sum(block)
    block[148:156] = checksum.ljust(8, b"\0")
    return bytes(block) + padded(content)


def extension(dice, name):
    if dice.random() < 0.3:
        return member(dice, dice.choice([b"L", b"L", b"K"]), b"l", name + dice.choice([b"", b"\0", b"\0\na"]))
    pairs = [(b"path", name)] * 6 + [(b"size", size) for size in [b"0", b"36", b"1024", b"", b"01024"]]
    pairs += [(b"linkpath", b"package.json"), (b"comment", b"\n" + pax(dice, b"path", obeyed(dice))), (b"mtime", b"x")]
    records = [pax(dice, *pair) for pair in dice.choices(pairs, k=dice.choice([0, 1, 1, 1, 2]))]
    # It puts the end of the first block inside a name's last character.
    filler = pax(dice, b"comment", b"a" * 481) if dice.random() < 0.3 else b""
    return member(dice, dice.choice([b"x"] * 4 + [b"g"]), b"x", filler + b"".join(records))


def piece(dice):
    """Members in which a plain reader finds no script."""
    plain, scripted = dice.choice(PLAIN), member(dice, b"0", obeyed(dice), SCRIPTED, odd=0.05)
    match dice.randrange(8):
        case 0 | 1:
            return member(dice, b"0", plain, scripted, odd=0.6)
        case 2:
            return extension(dice, dice.choice(PLAIN)) + member(dice, b"0", plain, scripted)
        case 3 | 4:
            between = dice.choice([b"", b"", b"", extension(dice, plain), member(dice, b"0", plain, odd=0.6)])
            return extension(dice, plain) + between + scripted
        case 5:
            return (
                extension(dice, obeyed(dice)) + member(dice, b"0", plain, odd=0.6) + member(dice, b"0", plain, SCRIPTED)
            )
        case 6:
            link = member(dice, dice.choice([b"1", b"2", b"2"]), plain, link=dice.choice([obeyed(dice), *OBEYED]))
            return link + member(dice, b"0", plain, SCRIPTED)
        case _:
            return dice.choice([b"", bytes(512), bytes(1024), b"x" * 512]) + member(dice, b"0", obeyed(dice), SCRIPTED)


def odd_tarball(dice):
    first = dice.choice([(b"package/package.json", HARMLESS), (b"package/README", b"")])
    pieces = [piece(dice) for _ in range(dice.choice([1, 1, 1, 2]))]
    return gzip.compress(member(dice, b"0", *first, odd=0) + b"".join(pieces) + bytes(1024), mtime=0)


def is_blocked(path, data):
    """Under any other name, a harmless manifest would be enough."""
    return bool(findings(path, data, "a.tgz"))


def runs_code(files):
    manifest = files.get("package.json", "").encode("latin1").rstrip(b"\0")
    inner = files.get("node_modules/y/package.json", "").encode("latin1") == SCRIPTED or "bin/node" in files
    return manifest == SCRIPTED or "binding.gyp" in files or (manifest == HARMLESS and inner)


def test_no_tarball_hides_code_from_the_door(tmp_path):
    dice, folder, node = random.Random(SEED), tmp_path / "tarballs", TOOLS / "node"
    folder.mkdir()
    for count in range(ROUNDS):
        (folder / f"{count}.tgz").write_bytes(odd_tarball(dice))
    command = [node / "bin/node", Path(__file__).with_name("unpack.cjs"), node / "lib", folder, tmp_path]
    lines = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout.splitlines()
    clients = collections.defaultdict(list)
    for unpacked in map(json.loads, lines):
        if runs_code(unpacked["files"]):
            clients[folder / unpacked["name"]].append(unpacked["client"])
    counts = collections.Counter(client for some in clients.values() for client in some)
    assert len(counts) == 4
    assert not is_blocked(
        tmp_path / "plain", member(dice, b"0", b"package/package.json", HARMLESS, odd=0) + bytes(1024)
    )
    assert min(counts.values()) > ROUNDS // 50, counts
    passed = {path.name: some for path, some in clients.items() if not is_blocked(path, path.read_bytes())}
    assert not passed, f"{len(passed)} of {len(clients)}"


STARTS = ["", "", "o/r", "o/r#", "git@github.com:", "git@gitlab.com:o/r", "git@bitbucket.org:o/", "GIT@GitHub.com:"]
STARTS += ["npm:", "jsr:", "github:", "https://", "git+ssh://", "workspace:", "catalog:", "^1", "sub"]
PARTS = [*"/\\.:#%@~-_ \t\n?&^*a1\u00a0\ufeff", "..", "o/r", "/sub", "/-/", "/get", "/archive", ".git", "semver:"]
PARTS += [".tar", ".tgz", ".TAR", "gz", ".tar-gz", ".tar.gz", "/tree/", "/raw", "%2e", "path:", "::"]
LOCAL_ONES = """
const read = require(process.argv[1]);
const isLocal = (wanted) => { try { return /^(file|directory)$/.test(read.resolve("q", wanted).type); } catch {} };
console.log(JSON.stringify(JSON.parse(require("fs").readFileSync(0, "utf8")).filter(isLocal)));
"""


def test_every_dependency_that_npm_takes_for_a_path_is_found(tmp_path):
    dice, node = random.Random(SEED), TOOLS / "node"

    def wish():
        return "".join([dice.choice(["", "", "", " "]), dice.choice(STARTS), *dice.choices(PARTS, k=dice.randrange(4))])

    def is_found(wanted):
        manifest = json.dumps({"dependencies": {"q": wanted}}).encode()
        return is_blocked(
            tmp_path / "a.tgz", member(dice, b"0", b"package/package.json", manifest, odd=0) + bytes(1024)
        )

    wishes = json.dumps(sorted({wish() for _ in range(ROUNDS)}))
    command = [node / "bin/node", "-e", LOCAL_ONES, node / "lib/node_modules/npm/node_modules/npm-package-arg"]
    paths = json.loads(subprocess.run(command, input=wishes, text=True, stdout=subprocess.PIPE, check=True).stdout)
    assert len(paths) > ROUNDS // 10
    assert not is_found("o/r#v1")
    passed = [wanted for wanted in paths if not is_found(wanted)]
    assert not passed, json.dumps(passed)
