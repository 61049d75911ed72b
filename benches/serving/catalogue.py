"""What the local upstream serves, as static files."""

import hashlib
import io
import json
import random
import re
import zipfile
from pathlib import Path

MANIFEST_TYPE = "application/vnd.oci.image.manifest.v1+json"
JSON_PAGE = "application/vnd.pypi.simple.v1+json"


def sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def write(path: Path, content: bytes | str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)


def wheel(name: str, version: str, size: int) -> tuple[str, bytes]:
    """A wheel of about `size` bytes that do not compress."""
    archive, info = io.BytesIO(), f"{name}-{version}.dist-info"
    with zipfile.ZipFile(archive, "w") as members:
        members.writestr(f"{name}/data.bin", random.Random(name + version).randbytes(size))
        members.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
        members.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        members.writestr(f"{info}/RECORD", "")
    return f"{name}-{version}-py3-none-any.whl", archive.getvalue()


def add_wheel(root: Path, name: str, filename: str, content: bytes) -> str:
    """Gives the digest of its metadata."""
    with zipfile.ZipFile(io.BytesIO(content)) as members:
        metadata = members.read(next(m for m in members.namelist() if re.match(r"[^/]+-info/METADATA$", m)))
    write(root / "pypi/packages" / name / filename, content)
    write(root / "pypi/packages" / name / f"{filename}.metadata", metadata)
    return sha256(metadata)


def add_project(root: Path, name: str, wheels: list[tuple[str, bytes]]) -> None:
    links = []
    for filename, content in wheels:
        metadata = add_wheel(root, name, filename, content)
        marks = " ".join(f'data-{key}-metadata="sha256={metadata}"' for key in ("core", "dist-info"))
        links.append(f'<a href="../../packages/{name}/{filename}#sha256={sha256(content)}" {marks}>{filename}</a><br>')
    head = f'<meta charset="utf-8"><meta name="pypi:repository-version" content="1.1"><title>{name}</title>'
    page = "\n".join(["<!DOCTYPE html>", f"<html><head>{head}</head><body>", *links, "</body></html>\n"])
    write(root / "pypi/simple" / name / "index.html", page)


def add_image(root: Path) -> str:
    """`library/bench:1`. Gives the digest of its one layer, of 60 KB."""

    def blob(media_type: str, content: bytes) -> dict[str, object]:
        digest = f"sha256:{sha256(content)}"
        write(root / "v2/library/bench/blobs" / digest, content)
        return {"mediaType": f"application/vnd.oci.image.{media_type}", "digest": digest, "size": len(content)}

    layer = blob("layer.v1.tar", random.Random(0).randbytes(60_000))
    config = blob("config.v1+json", b'{"os": "linux", "architecture": "amd64"}')
    manifest = json.dumps({"schemaVersion": 2, "mediaType": MANIFEST_TYPE, "config": config, "layers": [layer]})
    for reference in ("1", f"sha256:{sha256(manifest.encode())}"):
        write(root / "v2/library/bench/manifests" / reference, manifest)
    write(root / "v2/index.html", "{}")
    return str(layer["digest"])
