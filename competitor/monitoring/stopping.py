"""The stop rules: listeners that end a run, each for its `reason`."""

import math
import signal
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

from competitor.errors import Interrupted
from competitor.monitoring.events import Turn

_STOP_NAMES = ("stop", "STOP", "Stop", "stop.txt")
_LOOK_SECONDS = 0.25


class Target:
    reason = "target"

    def __init__(self, is_met_by: Callable[[float | None], bool]) -> None:
        self._is_met_by = is_met_by

    def on_turn(self, turn: Turn) -> bool:
        return not self._is_met_by(turn.best)


class TimeLimit:
    reason = "time limit"

    def __init__(self, deadline: float) -> None:
        self._deadline = deadline

    def on_turn(self, turn: Turn | None) -> bool:
        return time.monotonic() < self._deadline


class StopFile:
    reason = "stop file"

    def __init__(self, folder: Path) -> None:
        self._files = [folder / name for name in _STOP_NAMES]
        self._looked, self._found = -math.inf, False

    def on_turn(self, turn: Turn | None) -> bool:
        if time.monotonic() - self._looked > _LOOK_SECONDS and not self._found:
            self._looked, self._found = time.monotonic(), any(map(Path.exists, self._files))
        return not self._found

    def clear(self) -> None:
        """Remove it, or the next resume would end at once."""
        for file in filter(Path.exists, self._files):
            file.rmdir() if file.is_dir() else file.unlink()


class Signals:
    """Within its `with` block, on the main thread, `number` is the first signal to have arrived."""

    reason = "signal"

    def __init__(self) -> None:
        self.number: int | None = None
        self._before: dict[int, Any] = {}

    def on_turn(self, turn: Turn | None) -> bool:
        return not self.number

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                handler = signal.getsignal(number)  # None for one in C, which we could not restore
                under_nohup = number == signal.SIGHUP and handler == signal.SIG_IGN
                if handler is not None and not under_nohup:
                    self._before[number] = signal.signal(number, self._note)
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._before.items():
            signal.signal(number, handler)

    def pass_on(self, message: str) -> None:
        """To the program's own handler, if it has one, and then as an exception."""
        if self.number:
            if callable(handler := self._before[self.number]):
                handler(self.number, None)
            if self.number == signal.SIGINT:
                raise KeyboardInterrupt
            raise Interrupted(message, self.number)

    def _note(self, number: int, _: object) -> None:
        self.number = self.number or number
