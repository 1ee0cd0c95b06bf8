"""Where a run's time goes: the trainer's seconds, and those of all its simulators together."""

import math
import time
from collections.abc import Mapping

TRAINER = ("learning", "collecting", "saving", "waiting")
SIMULATORS = ("simulating", "resetting", "acting", "validating", "idle")
RECENT_SECONDS = 300.0

Times = dict[str, float]


class Clock:
    def __init__(self, totals: Mapping[str, float]) -> None:
        self._totals = dict.fromkeys(TRAINER + SIMULATORS, 0.0) | dict(totals)
        self._recent = dict.fromkeys(self._totals, 0.0)  # older seconds count for less
        self._counts = {"steps": 0.0, "updates": 0.0}  # as recent
        self._lapped = self._ticked = time.monotonic()

    def lap(self, name: str) -> None:
        """The trainer has spent the time since the last lap on this."""
        now = time.monotonic()
        self._add(name, now - self._lapped)
        self._lapped = now

    def worked(self, seconds: Mapping[str, float], validating: bool) -> None:
        for name, spent in seconds.items():
            self._add("validating" if validating else name, spent)
            self._add("idle", -spent)

    def count(self, name: str, number: int) -> None:
        self._counts[name] += number

    def tick(self, simulators: int, warming_up: bool) -> None:
        passed, self._ticked = time.monotonic() - self._ticked, time.monotonic()
        self._add("idle", simulators * passed)
        fade = 0 if warming_up else math.exp(-passed / RECENT_SECONDS)
        self._recent = {name: seconds * fade for name, seconds in self._recent.items()}
        self._counts = {name: count * fade for name, count in self._counts.items()}

    def summary(self) -> dict[str, Times]:
        both = {"time": self._totals, "recent_time": self._recent, "recent_work": self._counts}
        return {key: {n: round(max(s, 0), 3) for n, s in t.items()} for key, t in both.items()}

    def _add(self, name: str, seconds: float) -> None:
        self._totals[name] += seconds
        self._recent[name] += seconds


def shares(times: Mapping[str, float], names: tuple[str, ...]) -> Times:
    whole = sum(times.get(name, 0) for name in names)
    return {name: times.get(name, 0) / whole if whole else 0.0 for name in names}
