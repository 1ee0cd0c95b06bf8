"""Child processes that hear only from their parent, and die with it."""

import ctypes
import os
import select
import signal
import socket
import struct
import subprocess
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from typing import Any

_ONE_THREAD = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
_PR_SET_PDEATHSIG = 1
_LENGTH = struct.Struct("<I")


@cache
def _starter() -> ThreadPoolExecutor:
    """Linux signals a child when the *thread* that started it ends, so one thread starts all."""
    return ThreadPoolExecutor(1, "envfarm-starter")


os.register_at_fork(after_in_child=_starter.cache_clear)  # a fork leaves threads behind


class Channel:
    """Whole messages over a socket. Raises EOFError once the other end has gone."""

    def __init__(self, sock: socket.socket) -> None:
        self.socket = sock

    def fileno(self) -> int:
        return self.socket.fileno()

    def send(self, data: bytes, timeout: float | None = None) -> None:
        self._allow(timeout)
        try:
            self.socket.sendall(_LENGTH.pack(len(data)) + data)
        except ConnectionError:
            raise EOFError from None

    def receive(self, timeout: float | None = None) -> bytes:
        self._allow(timeout)
        return self._read(*_LENGTH.unpack(self._read(_LENGTH.size)))

    def _allow(self, timeout: float | None) -> None:
        if timeout != self.socket.gettimeout():  # setting it is a system call
            self.socket.settimeout(timeout)

    def _read(self, size: int) -> bytes:
        parts = []
        while size:
            try:
                part = self.socket.recv(min(size, 1 << 20))
            except ConnectionError:
                raise EOFError from None
            if not part:
                raise EOFError
            parts.append(part)
            size -= len(part)
        return b"".join(parts)


def ready(watched: Mapping[Any, int], seconds: float) -> list[Any]:
    """Those with one of their poll events, or closed. Each has a `fileno`, of any size."""
    poll, by_descriptor = select.poll(), {}
    for item, events in watched.items():
        if (descriptor := item.fileno()) < 0:
            return [item]
        poll.register(descriptor, events)
        by_descriptor[descriptor] = item
    milliseconds = min(max(seconds, 0) * 1000, 2**31 - 1)
    return [by_descriptor[descriptor] for descriptor, _ in poll.poll(milliseconds)]


def start(
    module: str, path: Sequence[str] = (), **options: Any
) -> tuple["subprocess.Popen[bytes]", Channel]:
    """Run `module`, which calls `adopt`, with our import path, then `path`, and one BLAS thread.

    It gets a process group of its own, so Ctrl-C at the terminal reaches only the parent.
    """
    folders = os.pathsep.join(os.path.abspath(entry) for entry in [*sys.path, *path])
    variables = {**os.environ, **dict.fromkeys(_ONE_THREAD, "1"), "PYTHONPATH": folders}
    ours, theirs = socket.socketpair()
    with theirs:
        launch: Any = subprocess.Popen
        starting = _starter().submit(
            launch,
            [sys.executable, "-P", "-u", "-m", module, str(theirs.fileno()), str(os.getpid())],
            stdin=subprocess.DEVNULL,
            pass_fds=[theirs.fileno()],
            env=variables,
            process_group=0,
            **options,
        )
        return starting.result(), Channel(ours)


def kill(process: "subprocess.Popen[bytes]") -> None:
    """End a child, and whatever it started in its group."""
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
    with suppress(subprocess.TimeoutExpired):
        process.wait(5)


def adopt() -> Channel:
    """In the child: arrange to die with the parent, and return the channel to it."""
    descriptor, parent = map(int, sys.argv[1:])
    del sys.argv[1:]  # some simulators parse the command line when imported
    os.set_inheritable(descriptor, False)
    # A scheduler signals every process of a job; the parent decides when this one ends.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: None)
    if sys.platform == "linux":
        # The kernel does it, even if a simulator hangs while it holds the interpreter's lock.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(1)
        os.killpg(0, signal.SIGKILL)

    threading.Thread(target=watch, daemon=True).start()
    return Channel(socket.socket(fileno=descriptor))
