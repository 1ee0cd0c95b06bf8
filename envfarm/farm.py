"""A farm: a pool of simulators behind a server. Each connection may hold one lease."""

import ipaddress
import socket
from collections.abc import Sequence
from typing import Any, Self

from envfarm import ids, transport, wire
from envfarm.address import Address
from envfarm.errors import EnvfarmError
from envfarm.limits import LEASE_TIMEOUT
from envfarm.pool import Pool
from envfarm.slot import Slot

_LEASE_CALLS = ("reset", "step", "hold", "render", "run")


class Farm:
    """Listens from construction, and answers from `serve`. Hosts `env_ids` and nothing else."""

    def __init__(
        self,
        env_ids: Sequence[str],
        pool: Pool,
        address: Address,
        key: bytes | None,
        lease_timeout: float = LEASE_TIMEOUT,
    ) -> None:
        self.env_ids = list(dict.fromkeys(env_ids))
        self.pool = pool
        try:
            host = _numeric(address.host)
            if not key and not ipaddress.ip_address(host).is_loopback:
                raise EnvfarmError(
                    f"Other machines could reach {address.host}, so the farm needs a key. Make "
                    "one with `envfarm keygen farm.key`, and give `--key-file farm.key` to the "
                    "farm and its clients."
                )
            self._server = transport.Server(
                Address(host, address.port), key, lambda sock: _Session(self, sock), lease_timeout
            )
        except (OSError, UnicodeError) as error:
            cause = getattr(error, "strerror", error)
            raise EnvfarmError(
                f"Cannot listen on {address}: {cause}. Choose another --host or --port."
            ) from None
        self.address = self._server.address

    def serve(self) -> None:
        """Answer clients until an exception, such as KeyboardInterrupt, arrives."""
        self._server.serve_forever()

    def status(self) -> dict[str, Any]:
        return {"envs": self.env_ids, "capacity": self.pool.capacity, "leased": self.pool.leased}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._server.server_close()
        self.pool.close()


def _numeric(host: str) -> str:
    found = socket.getaddrinfo(host or "0.0.0.0", None, type=socket.SOCK_STREAM)
    return str(min(found, key=lambda entry: entry[0] != socket.AF_INET)[4][0])


class _Session:
    """A lease lives and dies with its connection, so it can never touch the slot's next user."""

    def __init__(self, farm: Farm, client: socket.socket) -> None:
        self._farm = farm
        self._client = client
        self._slot: Slot | None = None

    def call(self, method: str, payload: bytes) -> bytes:
        if method == "status":
            return wire.result(self._farm.status())
        if method == "release":
            self.close()
            return wire.result(None)
        if method == "acquire" and self._slot is None:
            return wire.result(self._acquire(wire.decode(payload)))
        if method not in _LEASE_CALLS or self._slot is None:
            raise EnvfarmError(f"The farm cannot do {method!r:.40} on this connection.")
        try:
            return self._slot.call(method, payload, self._client)
        finally:
            if not self._slot.alive:
                self.close()

    def _acquire(self, request: Any) -> dict[str, Any] | None:
        match request:
            case {"id": str(wanted), "args": dict(args)} if all(type(k) is str for k in args):
                pool = self._farm.pool
                lease = pool.acquire(ids.among(wanted, self._farm.env_ids), args, self._client)
                if lease is None:
                    return None
                self._slot, description = lease
                return {**description, "step_timeout": pool.step_timeout}
        raise EnvfarmError("A lease needs an env's id, and its arguments by name.")

    def close(self) -> None:
        if self._slot:
            self._farm.pool.release(self._slot)
            self._slot = None
