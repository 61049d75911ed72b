"""Odd archives, made at random from a fixed seed: wherever Python finds a project in one, the door must block it."""

import contextlib
import gzip
import io
import json
import os
import random
import struct
import subprocess
import tarfile
import warnings
import zipfile
import zlib

import pytest
from support import DOOR

ROUNDS = int(os.environ.get("DOOR_FUZZ_ROUNDS", "4000"))
SEED = int(os.environ.get("DOOR_FUZZ_SEED", "1"))
PROJECTS = [b"a-1/setup.py"] * 4 + [
    b"/a\\setup.py",
    b"C:\\setup.py",
    b"/a/setup.py/",
    b"../a/setup.py/.",
    b"a\n/setup.py",
]
SIZES = ["%011o\0", "%011o ", "%o", "  %o ", "+%o", "0o%o", "%o\0 777", "0_%o", "\t%o\n", "\x1c%o"]
MAGICS = [b"ustar\x0000", b"ustar  \0", b"", b"ustar\0xx"]


def padded(content, filler=b""):
    return (content + filler + bytes(512))[: -(-len(content) // 512) * 512]


def header(dice, kind, name, size, prefix=b""):
    block = bytearray(512)
    spelt = (dice.choice(SIZES) if dice.random() < 0.15 else SIZES[0]) % size
    magic = dice.choice(MAGICS) if prefix or dice.random() < 0.2 else MAGICS[0]
    fields = {0: name, 100: b"0000644", 124: spelt.encode(), 148: b" " * 8, 156: kind, 257: magic, 345: prefix}
    for at, value in fields.items():
        block[at : at + len(value)] = value
    block[148:155] = b"%06o\0" % sum(block)
    return bytes(block)


def pax(dice, key, value):
    body = b" %s=%s\n" % (key, value)
    length = next(n for n in range(len(body), len(body) + 6) if n == len(body) + len(str(n)))
    return b"%d%s" % (length + dice.choice([0] * 12 + [1, -1]), body)


def tar_piece(dice):
    """One header and what it describes. A project's name is never in the place where a plain reader looks."""
    project = dice.choice(PROJECTS)
    hidden = header(dice, b"0", project, 0)
    name = dice.choice([b"a-1/README", b"a-1/README", b"a-1/sub/", b"", b"."])
    match dice.randrange(7):
        case 0:
            return header(dice, b"0", name, 0, prefix=dice.choice([b"", project]))
        case 1 | 2:
            kind = dice.choice([b"0", b"0", b"\0", b"1", b"2", b"5", b"7", b"S", b"D", b"V"])
            return header(dice, kind, name, 512) + hidden
        case 3:
            content = dice.choice([project, project + b"\0x", name, b"a-1/set", b"./" * 2100 + project])
            filler = dice.choice([b"", b"up.py"])
            return header(dice, dice.choice([b"L", b"L", b"K"]), b"l", len(content)) + padded(content, filler)
        case 4 | 5:
            pairs = [(b"path", project), (b"path", name), (b"size", b"0"), (b"size", b"512"), (b"size", b"x")]
            pairs += [(b"GNU.sparse.name", project), (b"comment", b"\n" + pax(dice, b"path", name)), (b"mtime", b"1")]
            content = b"".join(pax(dice, *pair) for pair in dice.choices(pairs, k=dice.randrange(3)))
            filler = dice.choice([b"", pax(dice, b"path", project)])
            return header(dice, dice.choice([b"x", b"x", b"g", b"X"]), b"x", len(content)) + padded(content, filler)
        case _:
            return dice.choice([bytes(512), b"x" * 512])


def odd_tar(dice):
    pieces = [tar_piece(dice) for _ in range(dice.randint(1, 3))]
    whole = b"".join(pieces) + header(dice, b"0", b"a-1/last", 0) + bytes(1024)
    cut = dice.randrange(len(whole))
    members = gzip.compress(whole[:cut], mtime=0) + bytes(dice.choice([0, 3])) + gzip.compress(whole[cut:], mtime=0)
    return dice.choice([whole, whole, gzip.compress(whole, mtime=0), members])


def odd_zip(dice):
    buffer, project = io.BytesIO(), dice.choice(PROJECTS)
    with zipfile.ZipFile(buffer, "w") as archive:
        for name in [*dice.sample(["README", "a-1.dist-info/METADATA", "x/y"], k=2), "last"]:
            member = zipfile.ZipInfo(project.decode() if name == "last" and dice.random() < 0.7 else name)
            for other in dice.choices([project, b"other"], k=dice.choice([0, 0, 0, 1, 2])):
                value = b"\1" + struct.pack("<I", zlib.crc32(member.filename.encode())) + other
                member.extra += b"up" + struct.pack("<H", len(value)) + value
            archive.writestr(member, "")
    data = bytearray(buffer.getvalue())
    for _ in range(dice.randrange(4)):
        data[-dice.randint(1, dice.choice([22, 200]))] = dice.choice([0, 1, 2, 255, dice.randrange(256)])
    decoy = io.BytesIO()
    with zipfile.ZipFile(decoy, "w") as archive:
        archive.writestr("README", "")
    before, after = (dice.choice([b"", b"", b"x" * 9, decoy.getvalue()]) for _ in range(2))
    return before + bytes(data) + after


def names_that_python_reads(data):
    names = []
    with warnings.catch_warnings(action="ignore"), contextlib.suppress(Exception):
        names += zipfile.ZipFile(io.BytesIO(data)).namelist()
    with contextlib.suppress(Exception), tarfile.open(fileobj=io.BytesIO(data)) as archive:
        names += archive.getnames()
    return names


def findings(path, data, name="download"):
    path.write_bytes(data)
    with path.open("rb") as file:
        subject = json.dumps({"ecosystem": "file", "kind": "file", "fields": [name]})
        answer = subprocess.run([DOOR, "inspect-file", subject], stdin=file, capture_output=True, check=True)
    return json.loads(answer.stdout)["contents"]["findings"]


@pytest.mark.parametrize("make", [odd_tar, odd_zip])
def test_no_archive_hides_a_project_from_the_door(make, tmp_path):
    dice, tried, passed = random.Random(SEED), 0, []
    for number in range(ROUNDS):
        data = make(dice)
        if any(
            os.path.normpath(name.replace("\\", "/")).endswith("/setup.py") for name in names_that_python_reads(data)
        ):
            tried += 1
            path = tmp_path / str(number)
            if not {"sdist", "ambiguous-archive"} & {finding["kind"] for finding in findings(path, data)}:
                passed.append(path)
    assert tried > ROUNDS // 10
    assert not passed, f"{len(passed)} of {tried}"
