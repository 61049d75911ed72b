"""deploy/compose on this machine's Docker engine, and a steady load to put on it."""

import hashlib
import http.client
import itertools
import os
import secrets
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from images import unique
from support import REPOSITORY, Project, eventually, run

REPLICAS = ["door-1", "door-2", "door-3"]
PORT, METRICS_PORT = 8417, 9417


class Fleet:
    """`operator` is a folder with nothing of the replicas' but the bucket's address and the shared keys."""

    def __init__(self, root, door_image, servers_image):
        self.folder = Project(shutil.copytree(REPOSITORY / "deploy/compose", root / "compose"))
        self.operator = Project(root / "operator")
        self.name = unique("fleet")
        images = {"DOOR_IMAGE": door_image, "HAPROXY_IMAGE": servers_image, "MINIO_IMAGE": servers_image}
        self.env = os.environ | images | {"BUCKET_PORT": "", "COMPOSE_HTTP_TIMEOUT": "300"}

    def open(self, curator):
        """Takes the steps of docs/operations.md, with the lists and files of the project `curator`."""
        self.folder.configure('fleet.close_after = "10s"')
        shutil.copytree(curator.root / "allowlists", self.folder.root / "allowlists")
        keys = self.folder.root / "secrets"
        self.operator.door("keys", "--out", keys)
        for name in ("access-key-id", "secret-access-key"):
            self.folder.write(f"secrets/{name}", secrets.token_hex(16) + "\n")
        run("chmod", "-R", "a+rX", self.folder.root)

        self.compose("up", "--detach", "bucket")
        bucket = run("docker", "port", self._container("bucket"), "9000").stdout.strip()
        eventually("the bucket is up", lambda: get(bucket, "/minio/health/cluster").status == 200)
        for project in (curator, self.operator):
            project.env["DOOR_PASS_KEY_FILE"] = str(keys / "pass.key")
            project.configure(f"""
                [fleet]
                bucket = "s3://door/fleet"
                endpoint = "http://{bucket}"
                username_file = "{keys}/access-key-id"
                password_file = "{keys}/secret-access-key"
            """)
        curator.door("store", "push")

        self.compose("up", "--detach")
        self.containers = {name: self._container(name) for name in [*REPLICAS, "balancer"]}
        self.wait_until_ready()
        self.host = self.address("balancer", network="sandboxes")
        eventually("the balancer has a door", lambda: get(self.host, "/pypi/simple/").status == 401)

    def wait_until_ready(self):
        for name in REPLICAS:
            eventually(f"{name} is ready", lambda name=name: self.readiness(name) == 200)

    def readiness(self, name):
        return get(self.address(name, METRICS_PORT), "/readyz").status

    def address(self, name, port=PORT, network="doors"):
        (container,) = run("docker", "inspect", self.containers[name]).json()
        assert container["State"]["Running"], f"{name} has ended"
        return f"{container['NetworkSettings']['Networks'][f'{self.name}_{network}']['IPAddress']}:{port}"

    def door(self, name, *arguments):
        return run("docker", "exec", self.containers[name], "door", *arguments)

    def compose(self, *arguments):
        return run("docker-compose", "--project-name", self.name, *arguments, cwd=self.folder.root, env=self.env)

    def _container(self, service):
        labels = [
            f"--filter=label=com.docker.compose.{pair}" for pair in (f"project={self.name}", f"service={service}")
        ]
        return run("docker", "ps", "--all", "--quiet", *labels).stdout.strip()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        try:
            # pytest shows this if the test has failed.
            print(self.compose("logs", "--no-color", "--timestamps", "--tail=50").text)
        finally:
            self.compose("down", "--volumes", "--timeout=1")


@dataclass
class Answer:
    path: str
    token: str | None
    asked: float
    status: int | None = None  # None if no answer began
    body: bytes = b""
    whole: bool = False

    @property
    def sha256(self):
        return hashlib.sha256(self.body).hexdigest()


def get(host, path, token=None):
    """One request on a connection of its own, with no retry."""
    answer = Answer(path, token, asked=time.monotonic())
    connection = http.client.HTTPConnection(host, timeout=10)
    try:
        connection.request("GET", path, headers={"Authorization": f"Bearer {token}"} if token else {})
        response = connection.getresponse()
        answer.status = response.status
        answer.body, answer.whole = response.read(), True
    except http.client.IncompleteRead as cut:
        answer.body = cut.partial
    except (OSError, http.client.HTTPException):
        pass
    finally:
        connection.close()
    return answer


class Load:
    """Clients that fetch one wheel, each time by a path of its own, so that every request can be found in the log."""

    PAUSE = 0.02
    MOST_REQUESTS = 100_000

    def __init__(self, filename):
        self.filename = filename
        self.answers = []
        self._numbers = itertools.count()
        self._done = threading.Event()
        self._threads = ThreadPoolExecutor(16)
        self._clients = []

    def ask(self, host, token):
        answer = get(host, f"/pypi/packages/load/{next(self._numbers)}/{self.filename}", token)
        self.answers.append(answer)
        return answer

    def add_client(self, host, token):
        def keep_asking():
            while not self._done.wait(self.PAUSE) and len(self.answers) < self.MOST_REQUESTS:
                self.ask(host, token)

        self._clients.append(self._threads.submit(keep_asking))

    def wait_for_more(self, token, status=200):
        start = len(self.answers)
        eventually(
            f"the load gets thirty more answers of {status}",
            lambda: sum((answer.token, answer.status) == (token, status) for answer in self.answers[start:]) >= 30,
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._done.set()
        self._threads.shutdown()
        for client in self._clients:
            client.result()
