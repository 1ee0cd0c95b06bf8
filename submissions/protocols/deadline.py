"""A limit on reading a whole message. A socket's own timeout starts afresh with every byte."""

import io
import socket
import time
from typing import Any


class Deadline(io.RawIOBase):
    """A socket's input, which raises TimeoutError once `seconds` have passed since `renew`."""

    def __init__(self, sock: socket.socket, seconds: float) -> None:
        self._socket, self._seconds = sock, seconds
        self._input = sock.makefile("rb", buffering=0)  # which keeps the socket open
        self.renew()

    def renew(self) -> None:
        self._end = time.monotonic() + self._seconds

    def makefile(self, mode: str = "rb") -> io.BufferedReader:
        """As a socket's, which is all that `http.client` asks of one for a response."""
        return io.BufferedReader(self)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int | None:
        if (left := self._end - time.monotonic()) <= 0:
            raise TimeoutError
        self._socket.settimeout(left)
        try:
            return self._input.readinto(buffer)
        finally:
            self._socket.settimeout(self._seconds)  # for sending, where it limits the whole

    def close(self) -> None:
        self._input.close()
        super().close()
