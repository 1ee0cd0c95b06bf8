"""What a farm has done since it started, for `envfarm status`."""

import threading
import time
from collections import Counter
from typing import Any

RATE_SECONDS = 5


class Tally:
    """Safe to share between threads."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._began = time.monotonic()
        self._counts = {"steps": 0, "faults": 0, "recycled": 0}
        self._last_fault = ""
        self._by_second: Counter[int] = Counter()

    def stepped(self, frames: int) -> None:
        second = int(time.monotonic() - self._began)
        with self._lock:
            self._counts["steps"] += frames
            self._by_second[second] += frames
            if len(self._by_second) > RATE_SECONDS + 1:
                del self._by_second[min(self._by_second)]

    def faulted(self, cause: str) -> None:
        with self._lock:
            self._counts["faults"] += 1
            self._last_fault = cause

    def recycled(self) -> None:
        with self._lock:
            self._counts["recycled"] += 1

    def summary(self) -> dict[str, Any]:
        now = time.monotonic() - self._began
        since = max(int(now) - RATE_SECONDS, 0)
        with self._lock:
            recent = sum(frames for second, frames in self._by_second.items() if second >= since)
            return {
                **self._counts,
                "steps_per_second": round(recent / (now - since), 1),
                "last_fault": self._last_fault,
                "seconds": round(now, 1),
            }
