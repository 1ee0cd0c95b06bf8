"""Turns what asks a run to end early into a request that the loop can honour."""

import math
import signal
import threading
import time
from pathlib import Path
from typing import Any, Self

# Why the loop ends: by itself, or on request
STEPS, TARGET, STAGE = "steps", "target", "stage"
SIGNAL, TIME_LIMIT, STOP_FILE = "signal", "time limit", "stop file"
_STOP_NAMES = ("stop", "STOP", "Stop", "stop.txt")
_LOOK_SECONDS = 0.25


class StopRequest:
    """Within its `with` block, `signal` is the first to have arrived. Later ones change nothing.

    It also watches the clock for `deadline`, and `folder` for a stop file, which it removes.
    """

    def __init__(self, folder: Path | None = None, deadline: float = math.inf) -> None:
        self.signal: int | None = None
        self._files = [folder / name for name in _STOP_NAMES] if folder else []
        self._deadline = deadline
        self.listening = False
        self._asked = False
        self._looked = -math.inf
        self._before: dict[int, Any] = {}

    @property
    def reason(self) -> str:
        now = time.monotonic()
        if now - self._looked > _LOOK_SECONDS and not self._asked:
            self._looked, self._asked = now, any(file.exists() for file in self._files)
        if self.signal:
            return SIGNAL
        return STOP_FILE if self._asked else TIME_LIMIT if now >= self._deadline else ""

    @property
    def state(self) -> str:
        return "interrupted" if self.signal else "stopped"

    def clear(self) -> None:
        """Remove a stop file, or the next resume would end at once."""
        for file in self._files:
            if file.exists():
                file.rmdir() if file.is_dir() else file.unlink()

    def __enter__(self) -> Self:
        self.listening = True
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                under_nohup = number == signal.SIGHUP and signal.getsignal(number) == signal.SIG_IGN
                if not under_nohup:
                    self._before[number] = signal.signal(number, self._note)
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._before.items():
            signal.signal(number, handler or signal.SIG_DFL)

    def _note(self, number: int, _: object) -> None:
        self.signal = self.signal or number
