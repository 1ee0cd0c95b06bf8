"""A socket, plain or TLS, with one deadline for all that is sent or read until the next."""

import select
import socket
import ssl
import time
from contextlib import suppress

from envfarm.limits import LINK_SECONDS

_WOULD_BLOCK = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)
_MOST_UNREAD = 1 << 28
_TCP_OPTIONS = {
    "TCP_NODELAY": 1,
    # The system gives up on a machine that has been silent for LINK_SECONDS, idle or not.
    "TCP_KEEPIDLE": LINK_SECONDS // 3,
    "TCP_KEEPINTVL": LINK_SECONDS // 6,
    "TCP_KEEPCNT": 4,
    "TCP_USER_TIMEOUT": LINK_SECONDS * 1000,
}


class Stream:
    """Raises OSError for any failure. Only `close` may be called from another thread."""

    def __init__(self, sock: socket.socket) -> None:
        self.sock = sock
        self.traffic = 0  # bytes sent and read
        self._unread = bytearray()
        self._deadline = 0.0
        sock.setblocking(False)
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for name, value in _TCP_OPTIONS.items():
            if hasattr(socket, name):
                sock.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)

    def fileno(self) -> int:
        return self.sock.fileno()

    @property
    def pending(self) -> bool:
        """Whether bytes wait here, where polling the socket would not show them."""
        return bool(self._unread)

    def allow(self, seconds: float) -> None:
        self._deadline = time.monotonic() + seconds

    def send(self, data: bytes) -> None:
        rest = memoryview(data)
        self.traffic += len(data)
        while rest:
            try:
                rest = rest[self.sock.send(rest) :]
            except _WOULD_BLOCK:
                # The peer may be stuck sending too, and read again only once that is done.
                room = len(self._unread) < _MOST_UNREAD
                self._wait(select.POLLOUT | (select.POLLIN if room else 0))
                if room:
                    self._take()

    def recv(self, size: int) -> bytes:
        while len(self._unread) < size:
            if not self._take():
                self._wait(select.POLLIN)
            elif len(self._unread) < size and time.monotonic() > self._deadline:
                raise TimeoutError("no answer in time")
        self.traffic += size
        data = bytes(memoryview(self._unread)[:size])
        del self._unread[:size]
        return data

    def _take(self) -> bool:
        try:
            data = self.sock.recv(1 << 16)  # more than a TLS record, so none is left half read
        except _WOULD_BLOCK:
            return False
        if not data:
            raise ConnectionError("the connection was closed")
        self._unread += data
        return True

    def _wait(self, events: int) -> None:
        if (descriptor := self.fileno()) < 0:
            raise ConnectionError("the connection was closed")
        poll = select.poll()
        poll.register(descriptor, events)
        left = self._deadline - time.monotonic()
        if left <= 0 or not poll.poll(min(left * 1000, 2**31 - 1)):
            raise TimeoutError("no answer in time")

    def close(self) -> None:
        hang_up(self.sock)
        self.sock.close()


def hang_up(sock: socket.socket) -> None:
    """Wake whichever thread waits on `sock`, without touching its TLS state."""
    with suppress(OSError):
        socket.socket.shutdown(sock, socket.SHUT_RDWR)
