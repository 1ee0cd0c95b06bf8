"""A farm's simulators: at most `capacity` processes, kept warm from one lease to the next."""

import socket
import threading
import time
from collections.abc import Sequence
from itertools import cycle, islice
from typing import Any

from envfarm import wire
from envfarm.errors import NeedsArguments
from envfarm.slot import GRACE_SECONDS, Slot


class Pool:
    """Safe to share between threads. Simulators are started outside its lock."""

    def __init__(self, capacity: int, step_timeout: float, verbose: bool = False) -> None:
        self.capacity = capacity
        self.step_timeout = step_timeout
        self._verbose = verbose
        self._idle: list[Slot] = []
        self._leased: set[Slot] = set()
        self._taken = 0  # leases, with those whose simulator is still starting
        self._lock = threading.Lock()

    @property
    def leased(self) -> int:
        return self._taken

    def warm(self, env_ids: Sequence[str], args: dict[str, Any]) -> list[NeedsArguments]:
        """Fill the pool, trying every id once at least. Returns which envs await arguments."""
        turns = islice(cycle(env_ids), max(self.capacity, len(env_ids)))
        self._idle = [Slot(env_id, args, self.step_timeout, self._verbose) for env_id in turns]
        waiting = {}
        for slot in self._idle:
            try:
                slot.built()
            except NeedsArguments as error:
                waiting[slot.key] = error
        self._idle = [slot for slot in self._idle if slot.alive]
        while len(self._idle) > self.capacity:
            self._idle.pop().kill()
        return list(waiting.values())

    def acquire(
        self, env_id: str, args: dict[str, Any], client: socket.socket
    ) -> tuple[Slot, Any] | None:
        """A slot and its env's description, or None at once if all are leased."""
        key = Slot.key_of(env_id, args)
        with self._lock:
            if self._taken == self.capacity:
                return None
            self._taken += 1
            slot = next((idle for idle in self._idle if idle.key == key), None)
            if slot is None and len(self._idle) + self._taken > self.capacity:
                slot = self._idle[0]  # of another kind, and makes room
            if slot:
                self._idle.remove(slot)
        try:
            if slot and (slot.key != key or not slot.running):
                slot.kill()
                slot = None
            if slot is None:
                slot = Slot(env_id, args, self.step_timeout, self._verbose)
                slot.built(client)
            description = wire.unwrap(slot.call("begin", wire.encode({})))
        except BaseException:
            self.release(slot)
            raise
        with self._lock:
            self._leased.add(slot)
        return slot, description

    def release(self, slot: Slot | None) -> None:
        with self._lock:
            self._taken -= 1
            if slot:
                self._leased.discard(slot)
                if slot.alive:
                    self._idle.append(slot)

    def close(self) -> None:
        with self._lock:
            slots = [*self._idle, *self._leased]
        for slot in slots:
            slot.hang_up()
        deadline = time.monotonic() + GRACE_SECONDS
        for slot in slots:
            slot.kill(grace=max(deadline - time.monotonic(), 0))
