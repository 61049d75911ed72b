"""A sandbox on another address that holds slow connections and floods refusals.

It shares the cores with the door and the client that is measured, so it uses bare sockets: under asyncio the same
traffic slows that client even when it is aimed at another door.
"""

import itertools
import multiprocessing
import select
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection
from typing import NamedTuple

from rig import PATIENCE

SLOW_CONNECTIONS = 2000
FLOODING_CONNECTIONS = 64
REFUSED = f"GET /pypi/simple/{'x' * 200}/ HTTP/1.1\r\nHost: door\r\n\r\n".encode()
UNFINISHED = b"GET / HTTP/1.1\r\nX: "


class Effort(NamedTuple):
    """For each second."""

    connections: float
    refusals: float
    cpu_seconds: float


class Neighbour:
    def __init__(self, port: int) -> None:
        self.port, self.connections, self.refusals = port, 0, 0
        self.answers = select.epoll()
        # The flood connects first, or the slow connections would leave it no room.
        floods = [self.connect(REFUSED) for _ in range(FLOODING_CONNECTIONS)]
        self.floods = {flood.fileno(): flood for flood in floods}
        for flood in floods:
            self.answers.register(flood, select.EPOLLIN)
        self.slow: dict[int, socket.socket] = {}

    def connect(self, opening: bytes) -> socket.socket:
        line = socket.socket()
        line.setsockopt(socket.IPPROTO_IP, socket.IP_BIND_ADDRESS_NO_PORT, 1)
        line.bind(("127.0.0.2", 0))
        line.connect(("127.0.0.1", self.port))
        self.connections += 1
        with suppress(ConnectionError):
            line.send(opening)
        return line

    def trickle(self, number: int) -> None:
        """One more byte of a header, or a new connection if the door has closed this one."""
        if line := self.slow.get(number):
            with suppress(ConnectionError):
                line.send(b"x")
                return
            line.close()
        self.slow[number] = self.connect(UNFINISHED)

    def flood(self, seconds: float) -> None:
        """Asks again as soon as a refusal arrives."""
        for descriptor, _ in self.answers.poll(seconds):
            answer = self.floods[descriptor].recv(65536)
            if not answer.startswith(b"HTTP/1.1 404"):
                raise RuntimeError(f"the flood got {answer!r}")
            self.refusals += 1
            self.floods[descriptor].send(REFUSED)


def misbehave(port: int, parent: Connection) -> None:
    """Gives each slow connection a turn every second, until the parent speaks."""
    start, hostile = time.monotonic(), Neighbour(port)
    for turn in itertools.count():
        while (wait := start + turn / SLOW_CONNECTIONS - time.monotonic()) > 0:
            hostile.flood(wait)
        hostile.trickle(turn % SLOW_CONNECTIONS)
        if turn % SLOW_CONNECTIONS == 0 and (parent.poll() or time.monotonic() - start > PATIENCE):
            break
    seconds = time.monotonic() - start
    parent.send(Effort(hostile.connections / seconds, hostile.refusals / seconds, time.process_time() / seconds))


@contextmanager
def neighbour(port: int, efforts: list[Effort]) -> Iterator[None]:
    """Fails if the neighbour did not last."""
    ours, theirs = multiprocessing.Pipe()
    process = multiprocessing.get_context("fork").Process(target=misbehave, args=(port, theirs))
    process.start()
    theirs.close()
    try:
        time.sleep(2)
        yield
        ours.send("stop")
        efforts.append(ours.recv())
    finally:
        process.terminate()
        process.join()
        time.sleep(1)
