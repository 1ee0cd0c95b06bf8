"""A limit on a whole exchange. A socket's own timeout starts afresh with every byte."""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress


@contextmanager
def deadline(sock: socket.socket, seconds: float) -> Iterator[None]:
    """When the time is up, the connection is cut and the block ends with TimeoutError."""
    passed = threading.Event()

    def cut() -> None:
        passed.set()
        with suppress(OSError):
            socket.socket.shutdown(sock, socket.SHUT_RDWR)  # beneath TLS, if there is any

    timer = threading.Timer(seconds, cut)
    timer.daemon = True
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        if passed.is_set():
            raise TimeoutError
