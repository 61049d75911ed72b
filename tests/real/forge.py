"""A real git server on loopback: `git http-backend`, behind as little HTTP as it needs."""

import os
import shutil
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

HOST = "forge.example"


class Forge(ThreadingHTTPServer):
    """Serves the repositories below `root`. With `authorization`, only to who sends that."""

    def __init__(self, root: Path) -> None:
        super().__init__(("127.0.0.1", 0), Backend)
        self.root = root
        self.url = f"http://127.0.0.1:{self.server_port}/"
        self.requests: list[str] = []
        self.authorization: str | None = None
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    def git(self, name: str, *arguments: str, date: str = "2024-01-01", stdin: str = "") -> str:
        """Runs git in the repository `o/NAME`, which it makes if need be."""
        folder = self.root / f"o/{name}.git"
        if not folder.exists():
            folder.mkdir(parents=True)
            self.git(name, "init", "--initial-branch=main")
        env = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
        for role in ["AUTHOR", "COMMITTER"]:
            facts = {"NAME": "A", "EMAIL": "a@example.com", "DATE": f"{date}T00:00:00Z"}
            env |= {f"GIT_{role}_{key}": value for key, value in facts.items()}
        command = ["git", "-C", str(folder), *arguments]
        return subprocess.run(command, env=env, input=stdin, capture_output=True, text=True, check=True).stdout.strip()

    def commit(self, name: str, date: str, files: dict[str, str]) -> str:
        self.git(name, "status")
        for relative, text in files.items():
            path = self.root / f"o/{name}.git" / relative
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
        self.git(name, "add", *files)
        self.git(name, "commit", f"--message=Of {date}", date=date)
        return self.git(name, "rev-parse", "HEAD")


class Backend(BaseHTTPRequestHandler):
    server: Forge

    def answer(self) -> None:
        self.server.requests.append(self.requestline)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.server.authorization not in (None, self.headers["Authorization"]):
            self.wfile.write(b'HTTP/1.0 401 No\r\nWWW-Authenticate: Basic realm="forge"\r\n\r\n')
            return
        path, _, query = self.path.partition("?")
        env = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(self.server.root),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
            "REQUEST_METHOD": self.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "CONTENT_LENGTH": str(len(body)),
            "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
        }
        with subprocess.Popen(["git", "http-backend"], env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as git:
            assert git.stdin
            assert git.stdout
            git.stdin.write(body)
            git.stdin.close()
            first = git.stdout.readline()
            status, first = (first[8:], b"") if first.startswith(b"Status: ") else (b"200 OK\r\n", first)
            self.wfile.write(b"HTTP/1.0 " + status + first)
            shutil.copyfileobj(git.stdout, self.wfile)

    do_GET = do_POST = answer
