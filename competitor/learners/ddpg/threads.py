"""Chooses between one thread and two by timing both, since other work may hold the second core."""

WORTH = 1.25  # the least gain that the second must bring
TRIAL_EVERY = 40  # turns, of which one is given to the choice that is behind
FEWEST_UPDATES = 4  # in a turn, for a thread to be worth starting


class Threads:
    def __init__(self) -> None:
        self._seconds = {1: 0.0, 2: 0.0}  # for an update
        self._turns = 0

    def choose(self, updates: int) -> int:
        if updates < FEWEST_UPDATES:
            return 1
        self._turns += 1
        best = 2 if self._seconds[2] * WORTH < self._seconds[1] else 1
        return best if self._turns % TRIAL_EVERY else 3 - best

    def record(self, threads: int, updates: int, seconds: float) -> None:
        if updates >= FEWEST_UPDATES:
            old = self._seconds[threads] or seconds / updates
            self._seconds[threads] = old + (seconds / updates - old) / 4
