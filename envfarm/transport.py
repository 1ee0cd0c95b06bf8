"""All that touches Pyro4: named calls that carry bytes, over one connection for each session.

Pyro frames, signs and dispatches the messages. Its serializers can build objects, and its client
decodes a handshake with whichever one the server names, pickle included. So both ends check each
header first and read only plain msgpack. Connections are accepted here too, since a silent peer
can stall Pyro's own loop.
"""

import socket
import socketserver
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Protocol

import msgpack
import Pyro4
from Pyro4 import errors, message, socketutil, util

from envfarm import wire
from envfarm.address import Address
from envfarm.errors import EnvfarmError, FarmUnreachable, KeyRefused

PROTOCOL = "envfarm 1"
HANDSHAKE_SECONDS = 5.0
MAX_CONNECTIONS = 1024

_MSGPACK = util.MsgpackSerializer.serializer_id
_OBJECT = "envfarm"
_HANDSHAKE_BYTES = 4096


class Session(Protocol):
    """The server's side of one connection."""

    def call(self, method: str, payload: bytes) -> bytes: ...

    def close(self) -> None: ...


class _Stream(socketutil.SocketConnection):
    """A socket that refuses a message by its header, before Pyro reads the rest."""

    def __init__(self, sock: socket.socket) -> None:
        super().__init__(sock)
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        self._limit = _HANDSHAKE_BYTES  # for the first message, which has not yet shown a key
        self._parts_left = 0

    def recv(self, size: int) -> bytes:
        data = super().recv(size) if size else b""
        if self._parts_left:
            self._parts_left -= 1
            return data
        header = message.Message.from_header(data)
        readable = header.serializer_id == _MSGPACK or header.type == message.MSG_CONNECTFAIL
        allowed = message.FLAGS_META_ON_CONNECT | message.FLAGS_EXCEPTION
        if not readable or header.flags & ~allowed or not 0 <= header.data_size <= self._limit:
            raise errors.ProtocolError("the message's format or size is not accepted")
        self._limit = wire.MAX_BYTES + _HANDSHAKE_BYTES
        self._parts_left = 2 if header.annotations_size else 1
        return data


class Connection:
    """A client's connection. A call is never repeated, and one that fails closes it."""

    def __init__(self, address: Address, key: bytes | None) -> None:
        self.address = address
        self._key = key
        self._sequence = 0
        self._lock = threading.Lock()
        fix = "Check the address, and that `envfarm serve` is running there."
        try:
            self._stream = _Stream(socket.create_connection(address, HANDSHAKE_SECONDS))
            hello = {"handshake": PROTOCOL}
            reply = self._exchange(message.MSG_CONNECT, hello, HANDSHAKE_SECONDS)
        except errors.SecurityError:
            raise KeyRefused(
                f"The farm at {address} "
                + ("does not hold this key. " if key else "needs a key. ")
                + "Give both sides the same file, with --key-file or ENVFARM_KEY_FILE."
            ) from None
        except (OSError, ValueError, errors.PyroError) as error:
            cause = getattr(error, "strerror", None) or error
            raise FarmUnreachable(f"Cannot reach a farm at {address}: {cause}. {fix}") from None
        if reply.type != message.MSG_CONNECTOK or reply.data != msgpack.packb(PROTOCOL):
            self.close()
            raise FarmUnreachable(
                f"The server at {address} does not speak {PROTOCOL!r}. "
                "Install the same version on both machines."
            )

    def call(self, method: str, arguments: Any, timeout: float) -> Any:
        request: Any = (_OBJECT, "call", (method, wire.encode(arguments)), {})
        try:
            reply = self._exchange(message.MSG_INVOKE, request, timeout)
            data = msgpack.unpackb(reply.data)
            if reply.seq != self._sequence or not isinstance(data, bytes):
                raise errors.ProtocolError(f"its reply makes no sense: {data!r:.300}")
        except (OSError, ValueError, errors.PyroError) as error:
            self.close()
            raise FarmUnreachable(
                f"Lost the farm at {self.address} ({error}). It stopped, or the lease sat idle "
                "for longer than its --lease-timeout. Lease another env."
            ) from None
        return wire.unwrap(data)

    def _exchange(self, kind: int, body: Any, timeout: float) -> message.Message:
        with self._lock:
            self._sequence = (self._sequence + 1) & 0xFFFF
            data = msgpack.packb(body)
            request = message.Message(kind, data, _MSGPACK, 0, self._sequence, hmac_key=self._key)
            try:
                self._stream.timeout = timeout
                self._stream.send(request.to_bytes())
                return message.Message.recv(self._stream, hmac_key=self._key)
            except BaseException:  # Ctrl-C too: the late reply must not answer the next call
                self.close()
                raise

    def close(self) -> None:
        """Safe from another thread, where it ends a call in progress."""
        self._stream.close()


class _PlainMsgpack(util.MsgpackSerializer):
    """Pyro's msgpack, less the hooks that turn dicts into proxies and other objects."""

    def loads(self, data: bytes) -> Any:
        return msgpack.unpackb(data)

    loadsCall = loads


class _Daemon(Pyro4.Daemon):
    def validateHandshake(self, conn: _Stream, data: Any) -> str:
        if data != PROTOCOL:
            raise ValueError(f"this farm speaks {PROTOCOL!r}")
        return PROTOCOL

    @Pyro4.expose
    def call(self, method: str, payload: bytes) -> bytes:
        try:
            return Pyro4.current_context.client.session.call(method, payload)
        except EnvfarmError as error:
            return wire.failure(error)


class Server(socketserver.ThreadingTCPServer):
    """One thread and one session for each connection. Changes Pyro's settings for the process."""

    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 128

    def __init__(
        self,
        address: Address,
        key: bytes | None,
        open_session: Callable[[socket.socket], Session],
        idle_seconds: float,
    ) -> None:
        self.address_family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
        super().__init__(address, socketserver.BaseRequestHandler)
        self._open_session = open_session
        self._idle_seconds = idle_seconds
        self._room = threading.BoundedSemaphore(MAX_CONNECTIONS)
        Pyro4.config.reset(useenvironment=False)
        Pyro4.config.SERIALIZERS_ACCEPTED = {"msgpack"}
        util._serializers_by_id[_MSGPACK] = _PlainMsgpack()
        # A daemon that is given a connected socket opens no port of its own.
        self._unused = socket.socketpair()
        self._daemon = _Daemon(connected_socket=self._unused[0])
        self._daemon._pyroHmacKey = key
        self._daemon.objectsById[_OBJECT] = self._daemon

    @property
    def address(self) -> Address:
        return Address(*self.socket.getsockname()[:2])

    def finish_request(self, request: Any, client_address: Any) -> None:
        if not self._room.acquire(blocking=False):
            return
        session = self._open_session(request)
        try:
            with suppress(OSError, ValueError, errors.PyroError), _Stream(request) as stream:
                stream.session = session
                stream.timeout = HANDSHAKE_SECONDS
                if self._daemon._handshake(stream):
                    stream.timeout = self._idle_seconds
                    while True:
                        self._daemon.handleRequest(stream)
        finally:
            session.close()
            self._room.release()
