"""Debian's docker-registry on loopback, with images that are made here."""

import gzip
import hashlib
import io
import json
import tarfile
import tempfile
from pathlib import Path

from support import Daemon, free_port, listening, run, write

OCI = "application/vnd.oci.image"


class Registry(Daemon):
    """With `login`, a user's name and password, it demands them."""

    def __init__(self, root, login=None):
        port = free_port()
        self.host = f"127.0.0.1:{port}"
        self.url = f"http://{self.host}"
        self.login = login
        config = {
            "version": "0.1",
            "storage": {"filesystem": {"rootdirectory": str(root / "data")}},
            "http": {"addr": self.host},
        }
        if login:
            passwords = write(root / "htpasswd", run("htpasswd", "-Bbn", *login).stdout)
            config["auth"] = {"htpasswd": {"realm": "tests", "path": str(passwords)}}
        super().__init__("docker-registry", "serve", write(root / "config.yml", json.dumps(config)), log=root / "log")
        self.wait_until("the registry listens", lambda: listening(port))

    def push(self, name, *, architectures=("amd64",), onbuild=None):
        """Pushes an image such as `library/base:1.0`, with an index if it has several architectures.

        Its one file, `/name`, holds `name`. Gives its digest.
        """
        with tempfile.TemporaryDirectory() as folder:
            layout = Path(folder)
            images = [_image(layout, name, architecture, onbuild) for architecture in architectures]
            index = {"schemaVersion": 2, "mediaType": f"{OCI}.index.v1+json", "manifests": images}
            top = _blob(layout, index["mediaType"], index) if len(images) > 1 else images[0]
            write(layout / "index.json", json.dumps(index | {"manifests": [top]}))
            write(layout / "oci-layout", '{"imageLayoutVersion": "1.0.0"}')
            login = ["--dest-creds", ":".join(self.login)] if self.login else []
            flags = ["--all", "--preserve-digests", "--dest-tls-verify=false", *login]
            run("skopeo", "copy", *flags, f"oci:{layout}", f"docker://{self.host}/{name}")
            return top["digest"]


def _image(layout, name, architecture, onbuild):
    layer = io.BytesIO()
    with tarfile.open(fileobj=layer, mode="w") as archive:
        member = tarfile.TarInfo("name")
        member.size = len(name)
        archive.addfile(member, io.BytesIO(name.encode()))
    platform = {"os": "linux", "architecture": architecture}
    config = platform | {
        "config": {"OnBuild": [onbuild]} if onbuild else {},
        "rootfs": {"type": "layers", "diff_ids": [_digest(layer.getvalue())]},
    }
    manifest = {
        "schemaVersion": 2,
        "mediaType": f"{OCI}.manifest.v1+json",
        "config": _blob(layout, f"{OCI}.config.v1+json", config),
        "layers": [_blob(layout, f"{OCI}.layer.v1.tar+gzip", gzip.compress(layer.getvalue(), mtime=0))],
    }
    return _blob(layout, manifest["mediaType"], manifest) | {"platform": platform}


def _blob(layout, media_type, content):
    content = content if isinstance(content, bytes) else json.dumps(content).encode()
    write(layout / "blobs" / _digest(content).replace(":", "/"), content)
    return {"mediaType": media_type, "digest": _digest(content), "size": len(content)}


def _digest(content):
    return "sha256:" + hashlib.sha256(content).hexdigest()
