"""Registries of npm's, Go's and conda's kinds, with packages that are made here. `benches/record` uses them too."""

import base64
import hashlib
import io
import json
import tarfile
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import unquote

PUBLISHED = "2024-01-01T00:00:00Z"


class Packages(ThreadingHTTPServer):
    """npm is at `/npm/`, Go at `/go/`, and the conda channel `made` at `/conda/made/`."""

    def __init__(self) -> None:
        super().__init__(("127.0.0.2", 0), Handler)
        self.url = f"http://127.0.0.2:{self.server_port}"
        self.files: dict[str, bytes] = {}
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    def add_npm(self, name: str, version: str, files: dict[str, str], **fields: object) -> None:
        manifest = {"name": name, "version": version, **fields}
        members = {f"package/{path}": text for path, text in (files | {"package.json": json.dumps(manifest)}).items()}
        path, tarball = f"/npm/{name}/-/{name.split('/')[-1]}-{version}.tgz", _tar(members, "gz")
        integrity = f"sha512-{base64.b64encode(hashlib.sha512(tarball).digest()).decode()}"
        page = self._json(f"/npm/{name}", {"name": name, "versions": {}, "time": {}})
        page["versions"][version] = manifest | {"dist": {"tarball": self.url + path, "integrity": integrity}}
        page["time"][version], page["dist-tags"] = PUBLISHED, {"latest": version}
        self.files |= {path: tarball, f"/npm/{name}": json.dumps(page).encode()}

    def add_go(self, name: str, version: str, directives: str, files: dict[str, str]) -> None:
        folder = "/go/" + "".join(f"!{letter.lower()}" if letter.isupper() else letter for letter in name)
        go_mod, archive = f"module {name}\n{directives}\n", io.BytesIO()
        with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as members:
            for path, text in (files | {"go.mod": go_mod}).items():
                members.writestr(f"{name}@{version}/{path}", text)
        info = json.dumps({"Version": version, "Time": PUBLISHED}).encode()
        for ending, content in [("info", info), ("mod", go_mod.encode()), ("zip", archive.getvalue())]:
            self.files[f"{folder}/@v/{version}.{ending}"] = content
        listed = b"" if version.startswith("v0.0.0-") else f"{version}\n".encode()
        self.files[f"{folder}/@v/list"] = self.files.get(f"{folder}/@v/list", b"") + listed
        self.files[f"{folder}/@latest"] = info

    def add_conda(self, name: str, version: str, files: dict[str, str], depends: tuple[str, ...] = ()) -> None:
        record = {"name": name, "version": version, "build": "0", "build_number": 0, "depends": depends}
        record |= {"subdir": "linux-64", "timestamp": 1_700_000_000_000}
        paths = [
            {"_path": path, "path_type": "hardlink", "sha256": _sha256(text.encode()), "size_in_bytes": len(text)}
            for path, text in files.items()
        ]
        info = {"index.json": json.dumps(record), "paths.json": json.dumps({"paths_version": 1, "paths": paths})}
        archive = _tar({f"info/{path}": text for path, text in info.items()} | files, "bz2")
        file, page = f"{name}-{version}-0.tar.bz2", self._json("/conda/made/linux-64/repodata.json", {"packages": {}})
        hashes = {"sha256": _sha256(archive), "md5": hashlib.md5(archive).hexdigest(), "size": len(archive)}
        page["packages"][file] = record | hashes
        self.files["/conda/made/noarch/repodata.json"] = b'{"packages": {}}'
        self.files["/conda/made/linux-64/repodata.json"] = json.dumps(page).encode()
        self.files[f"/conda/made/linux-64/{file}"] = archive

    def add_samples(self) -> None:
        """`greet` and `f.example/o/greet` are commands, which print a word from each of their dependencies."""
        self.add_npm("@s/word", "1.0.0", {"index.js": "module.exports = 'old'"})
        self.add_npm("@s/word", "2.0.0", {"index.js": "module.exports = 'new'"})
        self.add_npm("peer", "1.0.0", {"index.js": "module.exports = 'peer'"})
        for system in ["linux", "darwin"]:
            self.add_npm(f"for-{system}", "1.0.0", {"index.js": f"module.exports = '{system}'"}, os=[system])
        names = ["@s/word", "earlier", "peer", "for-linux"]
        self.add_npm(
            "greet",
            "1.0.0",
            {"cli.js": f"#!/usr/bin/env node\nconsole.log(...{names}.map(name => require(name)))"},
            bin="cli.js",
            dependencies={"@s/word": "^2", "earlier": "npm:@s/word@1"},
            peerDependencies={"peer": "*"},
            optionalDependencies={"for-linux": "1.0.0", "for-darwin": "1.0.0"},
        )
        script = {"postinstall": "node -e \"require('fs').writeFileSync('ran', '')\""}
        self.add_npm("hooked", "1.0.0", {}, scripts=script)

        commit = "v0.0.0-20240101000000-0123456789ab"
        word = 'package {}\n\nconst Word = "{}"\n'.format
        for version in ["v1.0.0", "v1.1.0", "v1.2.0"]:
            self.add_go("f.example/o/shared", version, "go 1.21", {"word.go": word("shared", version)})
        self.add_go("f.example/O/Old", "v1.0.0", "require f.example/o/shared v1.0.0", {"word.go": word("old", "old")})
        self.add_go("f.example/o/major/v2", "v2.0.0", "go 1.21", {"word.go": word("major", "v2")})
        self.add_go("f.example/o/tip", commit, "go 1.21", {"word.go": word("tip", "tip")})
        requires = {"O/Old": "v1.0.0", "o/major/v2": "v2.0.0", "o/shared": "v1.1.0", "o/tip": commit}
        imports = "".join(f'import "f.example/{name}"\n' for name in requires)
        words = 'func Words() string { return old.Word + " " + major.Word + " " + shared.Word + " " + tip.Word }'
        command = 'package main\nimport "f.example/o/greet"\nfunc main() { println(greet.Words()) }\n'
        self.add_go(
            "f.example/o/greet",
            "v1.0.0",
            "go 1.21\n" + "".join(f"require f.example/{name} {version}\n" for name, version in requires.items()),
            {"greet.go": f"package greet\n{imports}{words}\n", "cmd/greet/main.go": command},
        )

    def upstreams(self) -> str:
        """For `door.toml`."""
        return (
            f'[upstream.npm.default]\nurl = "{self.url}/npm/"\n'
            f'[upstream.go.default]\nurl = "{self.url}/go/"\nchecksum_db = "off"\n'
        )

    def _json(self, path: str, otherwise: dict[str, Any]) -> dict[str, Any]:
        return json.loads(self.files[path]) if path in self.files else otherwise


class Handler(BaseHTTPRequestHandler):
    server: Packages

    def do_GET(self) -> None:
        body = self.server.files.get(unquote(self.path))
        self.send_response(404 if body is None else 200)
        self.send_header("Content-Length", str(len(body or b"")))
        self.end_headers()
        self.wfile.write(body if body and self.command == "GET" else b"")

    do_HEAD = do_GET

    def log_message(self, *_: object) -> None:
        pass


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _tar(members: dict[str, str], compression: str) -> bytes:
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w:gz" if compression == "gz" else "w:bz2") as tar:
        for path, text in members.items():
            member = tarfile.TarInfo(path)
            member.size, member.mode = len(text.encode()), 0o755
            tar.addfile(member, io.BytesIO(text.encode()))
    return archive.getvalue()
