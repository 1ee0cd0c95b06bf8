"""Keeps a crew supplied with leases, while farms come and go."""

import queue
import threading
from collections.abc import Callable
from dataclasses import dataclass, field

from competitor.errors import CompetitorError
from competitor.workers.leases import Leases
from envfarm.client.lease import LeasedEnv
from envfarm.errors import EnvfarmError, FarmUnreachable, Mismatch, NeverStarts, SimulatorFault
from envfarm.net.address import Address

ROUND_SECONDS = 1.0


@dataclass
class _Farm:
    held: int = 0  # leases, with those that are being taken
    share: int = 0  # the most that we have held there
    trouble: str = ""  # why it gives us none
    error: Exception | None = None
    wake: threading.Event = field(default_factory=threading.Event)


class Recruiter:
    """A thread for each farm, so that a silent one holds up no other.

    `hire` gets each new lease, on any thread, and may refuse it with an error.
    """

    def __init__(
        self, leases: Leases, size: int, held: list[Address], hire: Callable[[LeasedEnv], None]
    ) -> None:
        self.news: queue.SimpleQueue[str] = queue.SimpleQueue()  # for the user
        self._leases, self._size, self._hire = leases, size, hire
        self._farms = {farm: _Farm(held.count(farm), held.count(farm)) for farm in held}
        self._listed = leases.farmer.farms.entries()
        self._lock = threading.Lock()
        self._closed = threading.Event()
        threading.Thread(target=self._follow_the_list, daemon=True).start()

    def lost(self, farm: Address) -> None:
        with self._lock:
            self._farms[farm].held -= 1
        self._farms[farm].wake.set()

    def has_too_many(self, farm: Address) -> bool:
        """Whether the list has dropped this farm, or lowered its capacity."""
        entry = self._listed.get(farm)
        return not entry or self._farms[farm].held > (entry.capacity or self._size)

    @property
    def trouble(self) -> str:
        """Why no farm gives a lease, once each has been tried."""
        troubles = [farm.trouble for farm in self._in_use()]
        if not troubles:
            return "The farm list names no farm."
        return " ".join(troubles[:3]) if all(troubles) else ""

    @property
    def hopeless(self) -> bool:
        """Whether every farm answers, and none has a simulator that we can use."""
        errors = [farm.error for farm in self._in_use()]
        return bool(errors) and all(isinstance(e, NeverStarts | Mismatch) for e in errors)

    def close(self) -> None:
        self._closed.set()

    def _in_use(self) -> list[_Farm]:
        return [self._farms.get(farm) or _Farm() for farm in self._listed]

    def _follow_the_list(self) -> None:
        farms, said = self._leases.farmer.farms, ""
        watchers: dict[Address, threading.Thread] = {}
        while not self._closed.is_set():
            before, self._listed = self._listed, farms.entries()
            for farm in before.keys() - self._listed.keys():
                self.news.put(f"The farm at {farm} has left the list.")
            if farms.trouble not in ("", said):
                self.news.put(f"The farm list stays as it was. {farms.trouble}")
            said = farms.trouble
            for farm in self._listed:
                if farm not in watchers or not watchers[farm].is_alive():
                    with self._lock:
                        self._farms.setdefault(farm, _Farm())
                    watchers[farm] = threading.Thread(target=self._watch, args=[farm], daemon=True)
                    watchers[farm].start()
            self._closed.wait(ROUND_SECONDS)

    def _watch(self, address: Address) -> None:
        farm, free_before = self._farms[address], 0
        while address in self._listed and not self._closed.is_set():
            farm.wake.clear()
            free = self._vacancies(address, farm) if self._room() > 0 else 0
            with self._lock:
                # A slot that is free only for a moment is another client's, replacing a fault.
                ours = max(farm.share - farm.held, min(free, free_before))
                wanted = min(free, ours, self._room(), 1 if farm.error else free)
                farm.held += max(wanted, 0)
            for _ in range(wanted):
                threading.Thread(target=self._lease, args=[address, farm], daemon=True).start()
            free_before = free - wanted if not farm.wake.wait(ROUND_SECONDS) else 0

    def _room(self) -> int:
        return self._size - sum(farm.held for farm in list(self._farms.values()))

    def _vacancies(self, address: Address, farm: _Farm) -> int:
        try:
            free = self._leases.farmer.vacancies(address)
        except EnvfarmError as error:
            self._note(farm, error)
            return 0
        if not free and not farm.held:
            farm.trouble = f"The farm at {address} has no free slot, or is stopping."
            farm.error = None
        return free

    def _lease(self, address: Address, farm: _Farm) -> None:
        env = None
        try:
            if env := self._leases.lease_from(address):
                if self._closed.is_set():
                    raise FarmUnreachable("The work is over.")
                with self._lock:
                    if not farm.share or isinstance(farm.error, FarmUnreachable | NeverStarts):
                        self.news.put(f"The farm at {address} has joined.")
                    farm.share, farm.trouble, farm.error = max(farm.share, farm.held), "", None
                self._hire(env)
                return
        except (EnvfarmError, CompetitorError) as error:
            self._note(farm, error)
        if env:
            env.rel()
        with self._lock:
            farm.held -= 1

    def _note(self, farm: _Farm, error: Exception) -> None:
        with self._lock:
            if type(error) is not type(farm.error) and type(error) is not SimulatorFault:
                self.news.put(str(error))
            # One failed start may be bad luck, so it does not yet count as trouble.
            farm.trouble = "" if type(error) is SimulatorFault else str(error)
            farm.error = error
