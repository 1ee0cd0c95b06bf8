"""A client's shelf at one farm: things that several leases need are sent there once."""

import itertools
import secrets
import threading
from collections.abc import Callable, Sequence
from typing import Any
from weakref import WeakKeyDictionary

from envfarm.client.lease import LeasedEnv
from envfarm.errors import FarmUnreachable
from envfarm.net.transport import Connection

STOCK_SECONDS, TRIES = 60.0, 3


class Shelf:
    """For several threads. A thing stays on it for as long as it lives in this program.

    It has a connection of its own, since a lease's is read only between that lease's calls.
    """

    def __init__(self, connect: Callable[[], Connection], encode: Callable[[Any], bytes]) -> None:
        self.loss: FarmUnreachable | None = None  # after which it is of no more use
        self.traffic = 0  # bytes sent
        self._connect, self._encode = connect, encode
        self._name, self._mark = secrets.token_bytes(16), b""
        self._keys: WeakKeyDictionary[Any, int] = WeakKeyDictionary()
        self._there: set[int] = set()
        self._count = itertools.count()
        self._connection: Connection | None = None
        self._lock = threading.Lock()

    def admit(self, env: LeasedEnv) -> None:
        """Let a lease that has no call under way use it."""
        mark = env.join(self._name)
        with self._lock:
            if mark != self._mark:
                self._mark = mark
                self._keys.clear()

    def keys(self, things: Sequence[Any]) -> list[int]:
        """As `LeasedEnv.start` takes them. It waits until the farm has them all."""
        with self._lock:
            if new := {thing: next(self._count) for thing in things if thing not in self._keys}:
                if self.loss:
                    raise FarmUnreachable(str(self.loss))
                items = {key: self._encode(thing) for thing, key in new.items()}
                kept = set(self._keys.values())
                self._stock([self._name, items, sorted(self._there - kept)])
                self._there = kept | items.keys()
                self._keys.update(new)
                self.traffic += sum(map(len, items.values()))
            return [self._keys[thing] for thing in things]

    def _stock(self, request: Any) -> None:
        for tries_left in reversed(range(TRIES)):  # the farm may have dropped an idle connection
            try:
                self._connection = self._connection or self._connect()
                return self._connection.call("stock", request, STOCK_SECONDS)
            except FarmUnreachable as error:
                self.close()
                if not tries_left:
                    self.loss = error
                    raise

    def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            connection.close()
