"""A farm's simulators: at most `capacity` processes, kept warm from one lease to the next."""

import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from itertools import cycle, islice
from typing import Any, NamedTuple

from envfarm.errors import EnvfarmError, NeedsArguments, NeverStarts, SimulatorFault, UnknownEnv
from envfarm.net import fingerprint, wire
from envfarm.net.stream import Stream
from envfarm.server.process import GRACE_SECONDS
from envfarm.server.slot import Slot, Terms
from envfarm.server.wear import Wear

MOST_FAILED_STARTS = 5  # in a row, after which the env is tried only once in REST_SECONDS
REST_SECONDS = 30.0
_MOST_REMEMBERED = 256


class _Failures(NamedTuple):
    in_a_row: int = 0
    at: float = float("-inf")
    cause: str = ""


def _begin(slot: Slot, client: Stream) -> Any:
    return wire.unwrap(slot.call("begin", wire.encode({}), client))


class Pool:
    """Safe to share between threads. Simulators are started outside its lock."""

    def __init__(
        self,
        capacity: int,
        step_timeout: float,
        verbose: bool = False,
        wear: Wear | None = None,
        programs: list[str] | None = None,
    ) -> None:
        self.capacity = capacity
        self.step_timeout = step_timeout
        self.terms = Terms(step_timeout, verbose, wear or Wear(), programs)
        self._idle: list[Slot] = []
        self._leased: set[Slot] = set()
        self._taken = 0  # leases, with those whose simulator is still starting
        self._failures: dict[bytes, _Failures] = {}
        self._lock = threading.Lock()

    @property
    def leased(self) -> int:
        return self._taken

    @property
    def slots(self) -> list[Slot]:
        with self._lock:
            return [*self._idle, *self._leased]

    def warm(self, env_ids: Sequence[str], args: dict[str, Any]) -> list[NeedsArguments]:
        """Fill the pool, trying every id once at least. Returns which envs await arguments."""
        turns = islice(cycle(env_ids), max(self.capacity, len(env_ids)))
        self._idle = [Slot(env_id, args, self.terms) for env_id in turns]
        waiting, failed = {}, {}
        for slot in self._idle:
            try:
                slot.built()
            except NeedsArguments as error:
                waiting[slot.key] = error
            except SimulatorFault as fault:
                failed[slot.key] = fault
        self._idle = [slot for slot in self._idle if slot.alive]
        for key in failed.keys() - {slot.key for slot in self._idle}:  # and not just unlucky
            raise failed[key]
        while len(self._idle) > self.capacity:
            self._idle.pop().kill()
        return list(waiting.values())

    def acquire(self, env_id: str, args: dict[str, Any], client: Stream) -> tuple[Slot, Any] | None:
        """A slot and its env's description, or None at once if all are leased."""
        key, began = fingerprint.key_of(env_id, args), time.monotonic()
        with self._lock:
            if self._taken == self.capacity or self.terms.draining:
                return None
            slot = next((idle for idle in self._idle if idle.key == key), None)
            if slot is None:
                self._refuse_if_resting(key)
            self._taken += 1
            if slot is None and len(self._idle) + self._taken > self.capacity:
                slot = self._idle[0]  # of another kind, and makes room
            if slot:
                self._idle.remove(slot)
        try:
            description = None
            if slot and slot.key == key and slot.process.running:
                with suppress(SimulatorFault):  # it may have been dying, unseen, while idle
                    description = _begin(slot, client)
            if slot is None or description is None:
                if slot:
                    slot.kill()
                slot = Slot(env_id, args, self.terms)
                slot.built(client)
                description = _begin(slot, client)
        except BaseException as error:
            self.release(slot)
            if isinstance(error, SimulatorFault | UnknownEnv):
                self._note_failure(key, began, error)
            raise
        with self._lock:
            self._leased.add(slot)
            self._failures.pop(key, None)
        return slot, description

    def _note_failure(self, key: bytes, began: float, error: EnvfarmError) -> None:
        with self._lock:
            if len(self._failures) > _MOST_REMEMBERED:
                self._failures.clear()
            last = self._failures.get(key, _Failures())
            if began > last.at:  # starts that ran side by side count as one
                self._failures[key] = _Failures(last.in_a_row + 1, time.monotonic(), str(error))
            self._refuse_if_resting(key)

    def _refuse_if_resting(self, key: bytes) -> None:
        count, at, cause = self._failures.get(key, _Failures())
        if count >= MOST_FAILED_STARTS and time.monotonic() < at + REST_SECONDS:
            raise NeverStarts(f"The simulator fails at every start. {cause}")

    def release(self, slot: Slot | None) -> None:
        with self._lock:
            self._taken -= 1
            if slot:
                self._leased.discard(slot)
                if slot.alive:
                    self._idle.append(slot)

    def close(self) -> None:
        self.terms.draining = True  # so that no worker is replaced meanwhile
        slots = self.slots
        for slot in slots:
            slot.process.hang_up()
        deadline = time.monotonic() + GRACE_SECONDS
        for slot in slots:
            slot.kill(grace=max(deadline - time.monotonic(), 0))
