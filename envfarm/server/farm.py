"""A farm: a pool of simulators behind a server."""

import ipaddress
import os
import platform
import shlex
import socket
import threading
import time
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from functools import cache, partial
from importlib import metadata
from typing import Any, Self

import psutil

from envfarm.envs import ids, views
from envfarm.errors import EnvfarmError, UnknownEnv
from envfarm.limits import LEASE_TIMEOUT, MAX_WRAPPERS, allow_many_files
from envfarm.net import fingerprint, transport
from envfarm.net.address import Address
from envfarm.net.stream import Stream
from envfarm.server.pool import Pool
from envfarm.server.session import Session
from envfarm.server.shelves import Shelves
from envfarm.server.slot import Slot


class Farm:
    """Listens from construction, and answers from `serve`. Hosts `env_ids` and nothing else.

    A client's arguments go over `env_args`. If there are `allowed_args`, it may give only those.
    It may ask for `wrappers`, and no others.
    """

    def __init__(
        self,
        env_ids: Sequence[str],
        pool: Pool,
        address: Address,
        key: bytes | None,
        lease_timeout: float = LEASE_TIMEOUT,
        env_args: Mapping[str, Any] | None = None,
        allowed_args: Collection[str] | None = None,
        wrappers: Collection[str] = (),
    ) -> None:
        self.env_ids = list(dict.fromkeys(env_ids))
        self.pool = pool
        self.env_args = dict(env_args or {})
        self._allowed_args, self._wrappers = allowed_args, wrappers
        allow_many_files()
        try:
            host = _numeric(address.host)
            if not key and not ipaddress.ip_address(host).is_loopback:
                raise EnvfarmError(
                    f"Other machines could reach {address.host}, so the farm needs a key. Make "
                    "one with `envfarm keygen farm.key`, and give `--key-file farm.key` to the "
                    "farm and its clients."
                )
            self._server = transport.Server(
                Address(host, address.port),
                key,
                partial(Session, pool, Shelves(), self.acquire, self.status),
                lease_timeout,
            )
        except (OSError, UnicodeError) as error:
            cause = getattr(error, "strerror", error)
            raise EnvfarmError(
                f"Cannot listen on {address}: {cause}. Choose another --host or --port."
            ) from None
        self.address = self._server.address

    def serve(self) -> None:
        """Answer clients until it has drained, or an exception such as Ctrl-C's arrives."""
        self._server.serve_forever(poll_interval=0.2)

    def drain(self, seconds: float) -> None:
        """Take each lease back when its episode ends. `serve` returns then, or after `seconds`."""

        def stop_when_empty() -> None:
            deadline = time.monotonic() + seconds
            while self.pool.leased and time.monotonic() < deadline:
                time.sleep(0.05)
            self._server.shutdown()

        self.pool.terms.draining = True
        threading.Thread(target=stop_when_empty, daemon=True).start()

    def acquire(self, request: Any, client: Stream) -> tuple[Slot, dict[str, Any]] | None:
        match request:
            case {"id": str(wanted), "args": dict(args)} if all(type(k) is str for k in args):
                if self._allowed_args is not None:
                    self._check_allowed(args, self._allowed_args)
                if ids.WRAPPERS in args:
                    args = args | {ids.WRAPPERS: self._hosted(args[ids.WRAPPERS])}
                env_id = ids.among(wanted[:1000], self.env_ids)
                if lease := self.pool.acquire(env_id, self.env_args | args, client):
                    return lease[0], {**lease[1], "step_timeout": self.pool.step_timeout}
                return None
        raise EnvfarmError("A lease needs an env's id, and its arguments by name.")

    def _hosted(self, wanted: Any) -> list[str]:
        """The operator's own names for these wrappers."""
        if not isinstance(wanted, list) or len(wanted) > MAX_WRAPPERS:
            raise EnvfarmError(f"Wrappers come as a list of up to {MAX_WRAPPERS} names.")
        found = []
        for name in (str(name)[:1000] for name in wanted):
            try:
                found.append(ids.among(name, self._wrappers))
            except UnknownEnv:
                raise UnknownEnv(
                    f"The farm runs only the wrappers that it was started with, and not {name}. "
                    f"Start it with `--wrapper {shlex.quote(name)}`."
                ) from None
        return found

    @staticmethod
    def _check_allowed(args: dict[str, Any], allowed: Collection[str]) -> None:
        tasks = views.task_args(args[views.TASKS]) if views.TASKS in args else []
        for name in set(args).union(*tasks).difference(allowed, [ids.WRAPPERS, ids.PLAYER]):
            raise EnvfarmError(
                f"The farm does not let clients set {name[:80]!r}. Leave it out, or start the "
                "farm with it among its --allow-args."
            )

    def status(self, brief: bool = False) -> dict[str, Any]:
        pool = self.pool
        status = {
            "envs": self.env_ids,
            "capacity": pool.capacity,
            "leased": pool.leased,
            "draining": pool.terms.draining,
        }
        if brief:
            return status
        slots = pool.slots
        prints = {(slot.env_id, fingerprint.digest(slot.fingerprint)) for slot in slots}
        return {
            **status,
            **pool.terms.tally.summary(),
            "memory": sum(map(_memory, [os.getpid(), *(slot.process.pid for slot in slots)])),
            "versions": versions(),
            "fingerprints": {
                env_id: sorted(digest for hosted, digest in prints if hosted == env_id)
                for env_id in self.env_ids
            },
        }

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._server.server_close()
        self.pool.close()


@cache
def versions() -> dict[str, str]:
    found = {"protocol": transport.PROTOCOL, "python": platform.python_version()}
    for package in ("competitor", "gymnasium", "numpy"):
        with suppress(metadata.PackageNotFoundError):
            found[package] = metadata.version(package)
    return found


def _memory(pid: int) -> int:
    try:
        return psutil.Process(pid).memory_info().rss
    except psutil.Error:
        return 0


def _numeric(host: str) -> str:
    found = socket.getaddrinfo(host or "0.0.0.0", None, type=socket.SOCK_STREAM)
    return str(min(found, key=lambda entry: entry[0] != socket.AF_INET)[4][0])
