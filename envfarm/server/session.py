"""A farm's side of one connection, which holds one lease or a vector env's several."""

import select
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from envfarm import children
from envfarm.errors import EnvfarmError
from envfarm.net import wire
from envfarm.net.stream import Stream
from envfarm.server.pool import Pool
from envfarm.server.process import GRACE_SECONDS
from envfarm.server.shelves import Shelf, Shelves
from envfarm.server.slot import Slot

_LEASE_CALLS = ("reset", "step", "hold", "turn", "render", "run")
_MEMBER_CALLS = (*_LEASE_CALLS, "listen", "admit", "overdue")


class Session:
    """A lease lives and dies with its connection, so it can never touch the slot's next user."""

    def __init__(
        self,
        pool: Pool,
        shelves: Shelves,
        acquire: Callable[[Any, Stream], Any],
        status: Callable[[bool], Any],
        client: Stream,
    ) -> None:
        self._pool, self._acquire, self._status = pool, acquire, status
        self._client, self._shelves = client, shelves
        self._shelf: Shelf | None = None
        self._slot: Slot | None = None
        self._members: dict[int, Slot] = {}  # a vector env's, by the client's numbers
        self._busy: dict[Slot, int] = {}

    def call(self, method: str, payload: bytes) -> bytes:
        if method == "batch":
            return wire.result(self._batch(wire.decode(payload)))
        if method == "run with" and self._shelf:
            method, payload = "run", self._supplied(wire.decode(payload), self._shelf)
        if method in _LEASE_CALLS and self._slot:
            try:
                return self._slot.call(method, payload, self._client)
            finally:
                if not self._slot.alive:
                    self.close()
        if method == "status":
            return wire.result(self._status(bool(wire.decode(payload))))
        if method == "release":
            self.close()
            return wire.result(None)
        if method == "acquire" and self._slot is None:
            lease = self._acquire(wire.decode(payload), self._client)
            self._slot, description = lease or (None, None)
            return wire.result(description)
        if method == "join" and self._slot:
            self._shelf = self._shelves.join(wire.decode(payload))
            return wire.result(self._shelf.mark)
        if method == "stock":
            self._shelves.stock(wire.decode(payload))
            return wire.result(None)
        if method == "enlist":
            return wire.result(self._enlist(wire.decode(payload)))
        raise EnvfarmError(f"The farm cannot do {method!r:.40} on this connection.")

    @staticmethod
    def _supplied(call: Any, shelf: Shelf) -> bytes:
        match call:
            case {"program": name, "request": dict(request), "keys": list(keys)}:
                supplied = request | {"shelved": shelf.fetch(keys)}
                return wire.encode({"program": name, "request": supplied})
        raise EnvfarmError("A call with things from the shelf needs a table, and their keys.")

    def _enlist(self, request: Any) -> list[bytes]:
        """Lease a slot for each number, side by side. The replies are those of `acquire`."""

        def enlist(number: int) -> bytes:
            try:
                if (lease := self._acquire(request, self._client)) is None:
                    return wire.result(None)
            except EnvfarmError as error:
                return wire.failure(error)
            self._members[number] = lease[0]
            return wire.result(lease[1])

        match request:
            case {"members": list(numbers)} if 0 < len(numbers) <= self._pool.capacity:
                fresh = {n for n in numbers if type(n) is int and n not in self._members}
                if len(fresh) == len(numbers):
                    with ThreadPoolExecutor(len(numbers)) as threads:
                        return list(threads.map(enlist, numbers))
        raise EnvfarmError("A vector env's new members each need a number of their own.")

    def _batch(self, request: Any) -> dict[int, bytes]:
        """Start calls, and answer once `wanted` replies are in, or the client has more to say."""
        match request:
            case [dict(calls), int(wanted)] if all(map(self._can_start, calls.items())):
                for number, (method, payload) in calls.items():
                    self._members[number].submit(method, payload)
                    self._busy[self._members[number]] = number
            case _:
                raise EnvfarmError("A batch takes one call for each idle member.")
        replies: dict[int, bytes] = {}
        while self._busy and len(replies) < wanted and not self._client.pending:
            if self._collect(replies, {self._client: select.POLLIN}, float("inf")):
                break
        return replies

    def _can_start(self, call: tuple[Any, Any]) -> bool:
        match call:
            case (int(number), [str(method), bytes()]) if number in self._members:
                return method in _MEMBER_CALLS and self._members[number] not in self._busy
        return False

    def _collect(self, replies: dict[int, bytes], others: dict[Any, int], until: float) -> bool:
        """Wait for a busy slot, and add what is ready. Returns whether one of `others` is."""
        until = min(until, *(slot.deadline for slot in self._busy))
        watched = dict.fromkeys(self._busy, select.POLLIN) | others
        ready = children.ready(watched, until - time.monotonic())
        now = time.monotonic()
        for slot in [slot for slot in self._busy if slot in ready or slot.deadline <= now]:
            if (reply := slot.collect(slot in ready)) is not None:
                number = self._busy.pop(slot)
                replies[number] = reply
                if not slot.alive:
                    self._pool.release(self._members.pop(number))
        return any(other in ready for other in others)

    def close(self) -> None:
        for number, slot in self._members.items():
            if slot not in self._busy:  # it may hang in a call on its line, unknown to us
                slot.submit("admit", wire.encode({}))
                self._busy[slot] = number
        give_up = time.monotonic() + GRACE_SECONDS
        while self._busy and time.monotonic() < give_up:
            self._collect({}, {}, give_up)
        for slot in self._busy:  # its late reply must not answer the next client
            slot.kill()
        for slot in [*self._members.values(), *([self._slot] if self._slot else [])]:
            self._pool.release(slot)
        self._slot, self._shelf, self._members, self._busy = None, None, {}, {}
