"""Trains several runs side by side, each on cores of its own and on its share of the farms."""

import os
import select
import subprocess
import time
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Protocol, Self

from competitor.config.request import is_embedded
from competitor.experiments.errand import OWN, Errand, Failure
from competitor.settings import number
from competitor.workers.leases import NoSlot
from envfarm import children
from envfarm.client.farmer import Farmer
from envfarm.limits import MAX_CAPACITY
from envfarm.net import wire

SAVING_SECONDS = 120.0
ATTEMPTS = 3  # at an errand whose process dies
SLOT_SECONDS = 5.0  # for slots that a pool which was killed may still hold

Finished = list[tuple[Errand, Failure | None]]


class Pool(Protocol):
    size: int  # errands at a time

    def submit(self, errand: Errand) -> None: ...

    def finished(self, seconds: float) -> Finished: ...


def share(options: Mapping[str, Any], cores: int, runs: int) -> tuple[int, int | None]:
    """How many runs to train at a time, and the simulators that each may take from farms."""
    asked = options.get("workers")
    workers = 1 if str(asked).lower() == "none" else number("--workers", asked, int, 1)
    threads = number("--threads", options.get("threads", 1), int, 1)
    if is_embedded(options.get("farm")):
        return max(min(cores // max(workers, threads), runs), 1), None
    farmer = Farmer(options["farm"], options.get("key_file"))
    deadline = time.monotonic() + SLOT_SECONDS
    while not (slots := len(farmer.plan(MAX_CAPACITY * cores))):
        if time.monotonic() > deadline:
            raise NoSlot("The farms are full. Wait for a slot, or give them a larger --capacity.")
        time.sleep(0.2)
    size = max(min(cores // threads, slots // workers, runs), 1)
    return size, min(slots // size, MAX_CAPACITY)


class LocalPool:
    """Its processes last from errand to errand, so that torch loads once. They work in `home`."""

    def __init__(self, options: Mapping[str, Any], runs: int, home: str) -> None:
        self._cores = sorted(os.sched_getaffinity(0))
        self.size, self._workers = share(options, len(self._cores), runs)
        self._home = home if os.path.isdir(home) else None
        self._children: dict[int, tuple[subprocess.Popen[bytes], children.Channel]] = {}
        self._busy: dict[int, Errand] = {}
        self._deaths: Counter[str] = Counter()

    def submit(self, errand: Errand) -> None:
        place = min(set(range(self.size)) - self._busy.keys())
        if place not in self._children:
            self._children[place] = children.start("competitor.experiments.errand", cwd=self._home)
        self._busy[place], count = errand, len(self._cores)
        cores = self._cores[place * count // self.size : (place + 1) * count // self.size]
        with suppress(EOFError):  # which `finished` finds
            self._children[place][1].send(wire.encode([list(errand), self._workers, cores]))

    def finished(self, seconds: float) -> Finished:
        channels = {self._children[place][1]: place for place in self._busy}
        found: Finished = []
        for channel in children.ready(dict.fromkeys(channels, select.POLLIN), seconds):
            errand = self._busy.pop(place := channels[channel])
            try:
                failure = wire.decode(channel.receive())
                found.append((errand, Failure(*failure) if failure else None))
            except EOFError:
                self._dismiss(place)
                self._deaths[errand.path] += 1
                if self._deaths[errand.path] < ATTEMPTS:
                    self.submit(errand)
                else:
                    cause = f"Its process died {ATTEMPTS} times. Check the machine's memory."
                    found.append((errand, Failure(OWN, cause)))
        return found

    def _dismiss(self, place: int) -> None:
        process, channel = self._children.pop(place)
        channel.socket.close()
        children.kill(process)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Runs that are under way save themselves first."""
        deadline = time.monotonic() + SAVING_SECONDS
        busy = [self._children[place][0] for place in self._busy]
        try:
            for process in busy:
                process.terminate()
            for process in busy:
                with suppress(subprocess.TimeoutExpired):
                    process.wait(max(deadline - time.monotonic(), 0))
        finally:
            for place in list(self._children):
                self._dismiss(place)
