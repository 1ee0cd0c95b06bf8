"""A direct line from a vector env to a worker on the same machine, past the farm's process.

The worker listens under a random name in Linux's abstract namespace, and tells the name and a
secret through the farm. It listens only until its next call, which takes the line or none.
"""

import secrets
import socket
import struct
from contextlib import suppress

from envfarm.net.stream import hang_up

METHODS = ("reset", "turn")  # the calls that may take a line

_LENGTH = struct.Struct("<I")
_SECRET_BYTES = 16
_SLACK = 0.05  # seconds


class Line:
    """One message at a time each way. Raises OSError once the other end has gone."""

    def __init__(self, sock: socket.socket) -> None:
        self.socket = sock

    def fileno(self) -> int:
        return self.socket.fileno()

    def send(self, data: bytes) -> None:
        self.socket.sendall(_LENGTH.pack(len(data)) + data)

    def receive(self, seconds: float | None = None) -> bytes:
        """Without `seconds`, it waits as long as the last time."""
        if seconds is not None and abs(seconds - (self.socket.gettimeout() or 0)) > _SLACK:
            self.socket.settimeout(max(seconds, _SLACK))  # which is a system call
        data = self._more()
        while len(data) < _LENGTH.size:
            data += self._more()
        parts, left = (
            [data[_LENGTH.size :]],
            _LENGTH.unpack_from(data)[0] + _LENGTH.size - len(data),
        )
        while left > 0:
            parts.append(self._more())
            left -= len(parts[-1])
        return b"".join(parts)

    def close(self) -> None:
        hang_up(self.socket)  # which a simulator's forked helper may hold too
        self.socket.close()

    def _more(self) -> bytes:
        if not (data := self.socket.recv(1 << 16)):
            raise ConnectionError("the line was closed")
        return data


class Door:
    def __init__(self) -> None:
        self.name, self.secret = (secrets.token_bytes(_SECRET_BYTES) for _ in range(2))
        self._socket = socket.socket(socket.AF_UNIX)
        self._socket.bind(_address(self.name))
        self._socket.listen(4)
        self._socket.setblocking(False)

    def admit(self) -> Line | None:
        """The caller that has shown the secret by now. The door is then shut."""
        with self._socket, suppress(OSError):
            for _ in range(5):
                caller = self._socket.accept()[0]
                with suppress(OSError):
                    shown = caller.recv(_SECRET_BYTES, socket.MSG_DONTWAIT)
                    if secrets.compare_digest(shown, self.secret):
                        caller.setblocking(True)
                        return Line(caller)
                caller.close()
        return None


def dial(name: bytes, secret: bytes, seconds: float) -> Line | None:
    """None if the worker is not on this machine. Each later wait lasts up to `seconds`."""
    sock = socket.socket(socket.AF_UNIX)
    sock.settimeout(seconds)
    try:
        sock.connect(_address(name))
        sock.sendall(secret)
    except OSError:
        sock.close()
        return None
    return Line(sock)


def _address(name: bytes) -> str:
    return f"\0envfarm-{name[:_SECRET_BYTES].hex()}"
