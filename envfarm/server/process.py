"""A worker's process, as its farm sees it: the channel, what it printed, and how it died."""

import os
import select
import signal
import socket
import struct
import subprocess
import sys
import threading
from contextlib import suppress
from typing import IO

from envfarm import children
from envfarm.errors import SimulatorFault
from envfarm.net import wire

GRACE_SECONDS = 1.0  # for a call whose client has gone, and for a simulator to close
FRAMES = struct.Struct("<I")  # starts each message from a worker: the frames since its last
VERBOSE_VARIABLE = "ENVFARM_VERBOSE"
_TAIL_BYTES, _TAIL_LINES = 2000, 20


def heartbeat_seconds(step_timeout: float) -> float:
    return min(step_timeout / 10, 1.0)


class _Output:
    """Keeps the end of what a simulator prints, for the report if it fails."""

    def __init__(self, pipe: IO[bytes], verbose: bool) -> None:
        self._pipe, self._verbose = pipe, verbose
        self._tail = b""
        self._lock = threading.Lock()
        os.set_blocking(pipe.fileno(), False)
        threading.Thread(target=self._listen, daemon=True).start()

    def report(self) -> str:
        """The lines that end a fault's message."""
        self._read()  # what was printed just before the fault
        lines = self._tail.decode(errors="replace").strip().splitlines()[-_TAIL_LINES:]
        last = "".join(f"\n  {line}" for line in lines)
        where = (
            "All that it prints goes to its farm's standard error."
            if self._verbose
            else f"To see all that it prints, set {VERBOSE_VARIABLE}=1, or start its farm with "
            "--verbose."
        )
        return f"\nIts last output:{last}\n{where}" if last else "\nIt had printed nothing."

    def _listen(self) -> None:
        while self._read():
            children.ready({self._pipe: select.POLLIN}, 3600)
        with self._lock:
            self._pipe.close()

    def _read(self) -> bool:
        """Whether more may come."""
        with self._lock:
            data = b"" if self._pipe.closed else self._pipe.read(1 << 20)  # None if none waits
            self._tail = (self._tail + (data or b""))[-_TAIL_BYTES:]
        if data and self._verbose:
            with suppress(OSError):
                sys.stderr.buffer.write(data)
                sys.stderr.flush()
        return data != b""


class _Channel(children.Channel):
    """Adds the simulator's output, which only this end has, to a fault that has a traceback."""

    def __init__(self, sock: socket.socket, output: _Output) -> None:
        super().__init__(sock)
        self._output = output

    def receive(self, timeout: float | None = None) -> bytes:
        message = super().receive(timeout)
        if message.startswith(wire.FAULT, FRAMES.size):
            _, text = wire.decode(message[FRAMES.size + 1 :])
            if "\n" in text:
                fault = SimulatorFault(text + self._output.report())
                return message[: FRAMES.size] + wire.failure(fault)
        return message


class WorkerProcess:
    def __init__(self, verbose: bool) -> None:
        self._process, channel = children.start(
            "envfarm.server.worker", stdout=subprocess.PIPE, stderr=subprocess.STDOUT, bufsize=0
        )
        assert self._process.stdout
        verbose = verbose or os.environ.get(VERBOSE_VARIABLE, "") not in ("", "0")
        self._output = _Output(self._process.stdout, verbose)
        self.channel = _Channel(channel.socket, self._output)
        self.pid = self._process.pid
        self._killed = threading.Lock()  # a process id is not ours to signal a second time

    @property
    def running(self) -> bool:
        return self._process.poll() is None

    def cause_of_death(self) -> str:
        self.kill(GRACE_SECONDS)
        status = self._process.returncode or 0
        names = {-number: number.name for number in signal.Signals}
        cause = f"died of {names[status]}" if status in names else f"exited with status {status}"
        return f"The simulator's process {cause}.{self._output.report()}"

    def hang_up(self) -> None:
        """Ask the worker to close its simulator and leave."""
        with suppress(OSError):
            self.channel.socket.shutdown(socket.SHUT_RDWR)

    def kill(self, grace: float = 0) -> None:
        if self._killed.acquire(blocking=False):
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(grace)
            children.kill(self._process)
            self.channel.socket.close()
