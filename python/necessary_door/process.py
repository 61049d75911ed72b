"""Child processes that another thread can end, and that never stall on their output."""

import contextlib
import json
import os
import signal
import subprocess
import threading
import weakref
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import IO, Any

from .errors import DoorError

OUTPUT_LIMIT = 256 << 20
"""Bytes of standard output. More is an error."""
COMPLAINTS_LIMIT = 8 << 10
"""Bytes that are kept of standard error, from its end."""
STOP_WAIT = 600
"""Seconds for a process to clean up, on an engine that is busy with a hundred others. Then it is killed."""
PIPE_WAIT = 60
"""Seconds for the rest of its output, once it has ended."""

_inputs: weakref.WeakSet[IO[bytes]] = weakref.WeakSet()
_starting = threading.Lock()


def _drop_inputs() -> None:
    """A forked worker's copies would keep every pass alive for as long as it lives."""
    _starting.release()
    for pipe in _inputs:
        pipe.close()


os.register_at_fork(before=_starting.acquire, after_in_parent=_starting.release, after_in_child=_drop_inputs)


@dataclass(frozen=True)
class Result:
    name: str
    status: int
    output: str
    complaints: str

    def documents(self) -> list[Any]:
        """The JSON values that the output consists of."""
        decoder, rest, found = json.JSONDecoder(), self.output.lstrip(), []
        while rest:
            try:
                value, end = decoder.raw_decode(rest)
            except ValueError:
                raise DoorError(f"{self.name} did not print JSON. Is it of this package's version?") from None
            found.append(value)
            rest = rest[end:].lstrip()
        return found

    def error(self, advice: Sequence[str] = ()) -> DoorError:
        said = self.complaints.strip().removeprefix("error: ") or f"its exit status is {self.status}"
        return DoorError("\n".join([f"{self.name} failed: {said}", *advice]))

    def checked(self) -> "Result":
        if self.status:
            raise self.error()
        return self


class Process:
    """In a session of its own, so that Ctrl-C reaches the harness alone, which ends things in order.

    One that `follows_input` ends by itself when its standard input does, as it does if this process is killed.
    """

    def __init__(
        self,
        name: str,
        command: Sequence[str],
        *,
        follows_input: bool = False,
        variables: Mapping[str, str] | None = None,
        outlasts: "Process | None" = None,
    ) -> None:
        """Even if this process is killed, `outlasts` sees its input end only after the new one has."""
        self.name, self._follows_input = name, follows_input
        pipe = subprocess.PIPE
        try:
            with _starting:
                self._child: subprocess.Popen[bytes] = subprocess.Popen(
                    command,
                    bufsize=0,
                    stdin=pipe,
                    stdout=pipe,
                    stderr=pipe,
                    env=variables,
                    start_new_session=True,
                    pass_fds=[_piped(outlasts._child.stdin).fileno()] if outlasts else [],
                )
                _inputs.add(_piped(self._child.stdin))
        except (OSError, ValueError) as error:
            raise DoorError(f"cannot start {name}: {error}") from None
        self._output = _Tail(_piped(self._child.stdout), OUTPUT_LIMIT)
        self._complaints = _Tail(_piped(self._child.stderr), COMPLAINTS_LIMIT)

    def first_line(self, limit: float) -> Any:
        """The JSON with which a `door hold` says that it is ready."""
        if not self._output.has_line.wait(limit):
            self.stop()
            raise DoorError(f"{self.name} was not ready in {limit} s. See `door status` and `docker ps`")
        line, ending, _ = self._output.text().partition("\n")
        if not ending:
            raise self.wait(STOP_WAIT).error()
        return Result(self.name, 0, line, "").documents()[0]

    def finish(self, limit: float = STOP_WAIT) -> Result:
        """Tells a `door hold` that its work is done."""
        with contextlib.suppress(OSError, ValueError):
            _piped(self._child.stdin).write(b"\n")
        return self.wait(limit)

    def wait(self, limit: float) -> Result:
        try:
            status = self._child.wait(limit)
        except subprocess.TimeoutExpired:
            self.stop()
            raise DoorError(f"{self.name} did not finish in {limit} s, and was stopped") from None
        _piped(self._child.stdin).close()
        self._output.join(PIPE_WAIT)
        self._complaints.join(PIPE_WAIT)
        if self._output.is_cut:
            raise DoorError(f"{self.name} printed over {OUTPUT_LIMIT >> 20} MiB")
        return Result(self.name, status, self._output.text(), self._complaints.text())

    def stop(self) -> None:
        _piped(self._child.stdin).close()
        if not self._follows_input:
            self._signal(signal.SIGTERM)
        try:
            self._child.wait(STOP_WAIT)
        except subprocess.TimeoutExpired:
            self._signal(signal.SIGKILL)

    def has_ended(self) -> bool:
        return self._child.poll() is not None

    def _signal(self, number: int) -> None:
        if not self.has_ended():
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._child.pid, number)


class Scope:
    """The processes of one piece of work. Closing it, from any thread, ends them and lets no more start."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._processes: list[Process] = []
        self._is_closed = False

    def start(self, name: str, command: Sequence[str], **options: Any) -> Process:
        """`options` are those of `Process`."""
        with self._lock:
            if self._is_closed:
                raise DoorError(f"{name} was not started, as its work has ended")
            process = Process(name, command, **options)
            self._processes = [*(other for other in self._processes if not other.has_ended()), process]
            return process

    def close(self) -> None:
        """The newest goes first, as it may use an earlier one."""
        with self._lock:
            self._is_closed = True
        for process in reversed(self._processes):
            process.stop()


class _Tail(threading.Thread):
    """Reads a pipe to its end, and keeps the last `limit` bytes."""

    def __init__(self, pipe: IO[bytes], limit: int) -> None:
        super().__init__(daemon=True)
        self._pipe, self._limit, self._kept = pipe, limit, bytearray()
        self.is_cut = False
        self.has_line = threading.Event()
        """Also set when there will be none."""
        self.start()

    def run(self) -> None:
        with self._pipe:
            while piece := self._pipe.read(1 << 16):
                self._kept += piece
                self.is_cut |= len(self._kept) > self._limit
                del self._kept[: -self._limit]
                if b"\n" in piece:
                    self.has_line.set()
        self.has_line.set()

    def text(self) -> str:
        return bytes(self._kept).decode(errors="replace")


def _piped(stream: IO[bytes] | None) -> IO[bytes]:
    assert stream is not None
    return stream
