"""All that touches Pyro4: named calls that carry bytes, over one connection for each session.

Pyro frames, signs and dispatches the messages. Its serializers can build objects, and its client
decodes a handshake with whichever one the server names, pickle included. So both ends check each
header first and read only plain msgpack. Connections are accepted here too, since a silent peer
can stall Pyro's own loop.
"""

import secrets
import socket
import socketserver
import ssl
import struct
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Protocol

import msgpack
import Pyro4
from Pyro4 import errors, message, util

from envfarm.errors import EnvfarmError, FarmUnreachable, KeyRefused, Mismatch
from envfarm.net import tls, wire
from envfarm.net.address import Address, connect
from envfarm.net.stream import Stream, hang_up

PROTOCOL = "envfarm 1"
HANDSHAKE_SECONDS = 5.0
MAX_CONNECTIONS = 1024
MAX_STRANGERS = 512  # connections that have yet to show a key; the oldest makes way

_MSGPACK = util.MsgpackSerializer.serializer_id
_OBJECT = "envfarm"
_HANDSHAKE_BYTES = 4096
_BROKEN = (OSError, ValueError, struct.error, errors.PyroError, wire.WireError)


class Session(Protocol):
    """The server's side of one connection."""

    def call(self, method: str, payload: bytes) -> bytes: ...

    def close(self) -> None: ...


class _Checked(Stream):
    """Refuses a message by its header, before Pyro reads the rest."""

    session: Session

    def __init__(self, sock: socket.socket) -> None:
        super().__init__(sock)
        self._limit = _HANDSHAKE_BYTES  # for the first message, which has not yet shown a key
        self._parts_left = 0

    def recv(self, size: int) -> bytes:
        data = super().recv(size)
        if self._parts_left:
            self._parts_left -= 1
            return data
        header = message.Message.from_header(data)
        readable = header.serializer_id == _MSGPACK or header.type == message.MSG_CONNECTFAIL
        allowed = message.FLAGS_META_ON_CONNECT | message.FLAGS_EXCEPTION
        fits = 0 <= header.data_size <= self._limit and header.annotations_size <= _HANDSHAKE_BYTES
        if not readable or header.flags & ~allowed or not fits:
            raise errors.ProtocolError("the message's format or size is not accepted")
        self._limit = wire.MAX_BYTES + _HANDSHAKE_BYTES
        self._parts_left = 2 if header.annotations_size else 1
        return data


class Connection:
    """A client's connection. A call is never repeated, and one that fails closes it.

    Several calls may be sent before the first is received. They are answered in order.
    """

    def __init__(self, address: Address, key: bytes | None) -> None:
        self.address = address
        self._secret = None if tls.is_bundle(key) else key
        self._sequence = 0
        self._awaited: deque[int] = deque()
        self._lock = threading.Lock()
        try:
            sock = connect(address, HANDSHAKE_SECONDS)
            if key and not self._secret:
                sock = tls.context(key, server=False).wrap_socket(sock)
            self.stream = _Checked(sock)
            began = time.monotonic()
            self._send(message.MSG_CONNECT, {"handshake": PROTOCOL}, HANDSHAKE_SECONDS)
            reply = self._receive(HANDSHAKE_SECONDS)
            self.round_trip = time.monotonic() - began  # seconds
        except _BROKEN as error:
            raise _refusal(address, key, error) from None
        if reply.type != message.MSG_CONNECTOK or reply.data != msgpack.packb(PROTOCOL):
            self.close()
            said = "".join(filter(str.isprintable, reply.data[:200].decode("ascii", "ignore")))
            raise Mismatch(
                f"The server at {address} does not speak the protocol {PROTOCOL!r} ({said}). "
                "Install the same version on both machines."
            )

    def call(self, method: str, arguments: Any, timeout: float) -> Any:
        with self._lock:
            self.send(method, arguments, timeout)
            return self.receive(timeout)

    def send(self, method: str, arguments: Any, timeout: float) -> None:
        request: Any = (_OBJECT, "call", (method, wire.encode(arguments)), {})
        try:
            self._send(message.MSG_INVOKE, request, timeout)
        except _BROKEN as error:
            raise self._lost(error) from None
        self._awaited.append(self._sequence)

    def receive(self, timeout: float) -> Any:
        """The value of the oldest call that was sent and not yet received."""
        try:
            reply = self._receive(timeout)
            data = wire.decode(reply.data)
            if reply.seq != self._awaited.popleft() or not isinstance(data, bytes):
                raise errors.ProtocolError(f"its reply makes no sense: {data!r:.300}")
        except _BROKEN as error:
            raise self._lost(error) from None
        return wire.unwrap(data)

    def _send(self, kind: int, body: Any, timeout: float) -> None:
        self._sequence = (self._sequence + 1) & 0xFFFF
        data = msgpack.packb(body)
        request = message.Message(kind, data, _MSGPACK, 0, self._sequence, hmac_key=self._secret)
        self.stream.allow(timeout)
        try:
            self.stream.send(request.to_bytes())
        except BaseException:
            self.close()
            raise

    def _receive(self, timeout: float) -> message.Message:
        self.stream.allow(timeout)
        try:
            return message.Message.recv(self.stream, hmac_key=self._secret)
        except BaseException:  # Ctrl-C too: the late reply must not answer the next call
            self.close()
            raise

    def _lost(self, error: Exception) -> FarmUnreachable:
        self.close()
        return FarmUnreachable(
            f"Lost the farm at {self.address} ({getattr(error, 'strerror', None) or error}). It "
            "stopped or was cut off, or the lease sat idle for longer than its --lease-timeout."
        )

    def close(self) -> None:
        """Safe from another thread, where it ends a call in progress."""
        self.stream.close()


def _refusal(address: Address, key: bytes | None, error: Exception) -> EnvfarmError:
    cut_short = isinstance(error, ssl.SSLEOFError | ssl.SSLZeroReturnError)
    if isinstance(error, errors.SecurityError | ssl.SSLError) and not cut_short:
        reason = getattr(error, "verify_message", None) or getattr(error, "reason", None)
        return KeyRefused(
            f"The farm at {address} "
            + ("does not hold this key" if key else "needs a key")
            + (f" (TLS: {reason}). " if reason else ". ")
            + "Give both sides the same file, with --key-file or ENVFARM_KEY_FILE."
        )
    return FarmUnreachable(
        f"Cannot reach a farm at {address}: {getattr(error, 'strerror', None) or error}. "
        "Check the address, and that `envfarm serve` is running there."
    )


class _PlainMsgpack(util.MsgpackSerializer):
    """Our own decoder, with its limits, in place of one that turns dicts into objects."""

    def loads(self, data: bytes) -> Any:
        return wire.decode(data)

    loadsCall = loads


class _Daemon(Pyro4.Daemon):
    idle_seconds: float

    def validateHandshake(self, conn: _Checked, data: Any) -> str:
        if data != PROTOCOL:
            raise ValueError(f"this farm speaks {PROTOCOL!r}")
        return PROTOCOL

    @Pyro4.expose
    def call(self, method: str, payload: bytes) -> bytes:
        stream = Pyro4.current_context.client
        try:
            return stream.session.call(method, payload)
        except EnvfarmError as error:
            return wire.failure(error)
        finally:
            stream.allow(self.idle_seconds)  # for the reply, however long the call took


class _Crowded:
    """The session of a connection that is one too many."""

    def call(self, method: str, payload: bytes) -> bytes:
        raise FarmUnreachable(
            f"The farm has {MAX_CONNECTIONS} connections, which is its limit. Close some."
        )

    def close(self) -> None: ...


class Server(socketserver.ThreadingTCPServer):
    """One thread and one session for each connection. Changes Pyro's settings for the process."""

    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 1024

    def __init__(
        self,
        address: Address,
        key: bytes | None,
        open_session: Callable[[Stream], Session],
        idle_seconds: float,
    ) -> None:
        self._tls = tls.context(key, server=True) if key and tls.is_bundle(key) else None
        self.address_family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
        super().__init__(address, socketserver.BaseRequestHandler)
        self._open_session = open_session
        self._room = threading.BoundedSemaphore(MAX_CONNECTIONS)
        self._strangers: dict[socket.socket, None] = {}  # oldest first
        self._door = threading.Lock()
        Pyro4.config.reset(useenvironment=False)
        Pyro4.config.SERIALIZERS_ACCEPTED = {"msgpack"}
        util._serializers_by_id[_MSGPACK] = _PlainMsgpack()
        # A daemon that is given a connected socket opens no port of its own.
        self._unused = socket.socketpair()
        self._daemon = _Daemon(connected_socket=self._unused[0])
        self._daemon._pyroHmacKey = None if self._tls else key
        self._daemon.objectsById[_OBJECT] = self._daemon
        self._daemon.idle_seconds = idle_seconds

    @property
    def address(self) -> Address:
        return Address(*self.socket.getsockname()[:2])

    def finish_request(self, request: Any, client_address: Any) -> None:
        with suppress(*_BROKEN):
            if stream := self._admit(request):
                with stream.sock:
                    self._converse(stream)

    def _admit(self, sock: socket.socket) -> _Checked | None:
        with self._door:
            self._strangers[sock] = None
            if len(self._strangers) > MAX_STRANGERS:
                hang_up(oldest := next(iter(self._strangers)))
                del self._strangers[oldest]
        try:
            sock.settimeout(HANDSHAKE_SECONDS)
            if self._tls and sock.recv(1, socket.MSG_PEEK) == b"P":  # Pyro, without TLS
                sock.recv(_HANDSHAKE_BYTES)
                unknown = secrets.token_bytes(16)  # so that the client sees a key that it lacks
                refusal = message.Message(message.MSG_CONNECTFAIL, b"", _MSGPACK, 0, 0, {}, unknown)
                sock.sendall(refusal.to_bytes())
                return None
            # A copy is wrapped, since wrapping takes the socket that `hang_up` would need.
            stream = _Checked(self._tls.wrap_socket(sock.dup(), True) if self._tls else sock)
            stream.allow(HANDSHAKE_SECONDS)
            return stream if self._daemon._handshake(stream) else None
        finally:
            with self._door:
                self._strangers.pop(sock, None)

    def _converse(self, stream: _Checked) -> None:
        if not self._room.acquire(blocking=False):
            stream.session = _Crowded()
            self._daemon.handleRequest(stream)
            return
        stream.session = self._open_session(stream)
        try:
            while True:
                stream.allow(self._daemon.idle_seconds)
                self._daemon.handleRequest(stream)
        finally:
            stream.session.close()
            self._room.release()
