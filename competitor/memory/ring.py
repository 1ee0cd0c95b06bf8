"""Replay memory that keeps each frame once, and builds windows and n-step returns on demand."""

from collections.abc import Iterable

import numpy as np

from competitor.errors import SettingsError
from competitor.memory.batches import Batches

START = -1  # in `previous`, for an episode's first frame
_MOST_DRAWS = 1000

Rows = dict[str, np.ndarray]  # a run of rows, column by column


class Ring:
    """Each row is a frame, with the action and reward that led to it and the row that it followed.

    Rows are numbered from the run's start, and row `n` lives at `n % capacity`. The links let
    chunks from many simulators interleave, and no window or return can leave its episode. A row
    never changes once written, so a checkpoint stores only the new ones.
    """

    def __init__(self, capacity: int, features: int, actions: int) -> None:
        self.capacity = capacity
        self.written = 0
        self.transitions = 0
        try:
            self._columns = {
                "frame": np.zeros((capacity, features), np.float32),
                "action": np.zeros((capacity, actions), np.float32),
                "reward": np.zeros(capacity, np.float32),
                "terminal": np.zeros(capacity, bool),
                "previous": np.zeros(capacity, np.int64),
            }
            self._next = np.zeros(capacity, np.int64)  # derived; 0 where no row follows
        except (MemoryError, ValueError):
            raise SettingsError(
                f"A memory of {capacity} frames of {features} features does not fit in this "
                "machine. Lower --memory-size."
            ) from None

    @property
    def row_bytes(self) -> int:
        return sum(column[0].nbytes for column in self._columns.values())

    @property
    def oldest(self) -> int:
        return max(self.written - self.capacity, 0)

    def begin(self, frame: np.ndarray) -> int:
        """Store an episode's first frame. Returns its row, for `extend`."""
        row = {name: np.zeros_like(column[:1]) for name, column in self._columns.items()}
        self._append(row | {"frame": frame[None], "previous": np.array([START])})
        return self.written - 1

    def extend(
        self, tail: int, actions: np.ndarray, rewards: np.ndarray, frames: np.ndarray, fell: bool
    ) -> int:
        """Continue the episode that has reached row `tail`. Returns its new tail.

        `fell` says that the last step terminated it, which alone stops the bootstrap.
        """
        previous = np.arange(len(frames)) + self.written - 1
        previous[0] = tail
        terminal = np.zeros(len(frames), bool)
        terminal[-1] = fell
        steps = {"frame": frames, "action": actions, "reward": rewards}
        self._append(steps | {"terminal": terminal, "previous": previous})
        return self.written - 1

    def _append(self, rows: Rows) -> None:
        numbers = np.arange(len(rows["previous"])) + self.written
        self.written += len(numbers)
        self._write(numbers, rows)

    def _write(self, numbers: np.ndarray, rows: Rows) -> None:
        places = numbers % self.capacity
        self.transitions -= int(np.count_nonzero(self._next[places]))
        self._next[places] = 0
        for name, column in self._columns.items():
            column[places] = rows[name]
        linked = rows["previous"] >= self.oldest
        self._next[rows["previous"][linked] % self.capacity] = numbers[linked]
        self.transitions += int(np.count_nonzero(linked))

    def rows(self, start: int, stop: int) -> Rows:
        places = np.arange(start, stop) % self.capacity
        return {name: column[places] for name, column in self._columns.items()}

    def restore(self, written: int, segments: Iterable[tuple[int, Rows]]) -> None:
        """Fill an empty memory from runs of rows, each with the number of its first."""
        self.written = written
        for start, rows in segments:
            numbers = np.arange(len(rows["previous"])) + start
            held = numbers >= self.oldest
            self._write(numbers[held], {name: column[held] for name, column in rows.items()})

    def sample(
        self,
        shape: tuple[int, int],
        window: int,
        n_step: int,
        discount: float,
        rng: np.random.Generator,
    ) -> Batches:
        """Uniformly drawn transitions, as stored: not yet normalised."""
        column = self._columns
        first = self._draw(shape[0] * shape[1], window, rng)
        last = first
        reward = np.zeros(len(first), np.float32)
        weight = np.ones(len(first), np.float32)
        for _ in range(n_step):  # fewer steps where the episode, or what we have of it, ends
            following = self._next[last % self.capacity]
            goes_on = following > 0
            last = np.where(goes_on, following, last)
            reward += np.where(goes_on, weight * column["reward"][last % self.capacity], 0)
            weight[goes_on] *= discount
        weight[column["terminal"][last % self.capacity]] = 0
        action = self._take("action", self._next[first % self.capacity])
        return Batches(
            self._take("frame", self._windows(first, window)).reshape(*shape, -1),
            action.reshape(*shape, -1),
            reward.reshape(shape),
            self._take("frame", self._windows(last, window)).reshape(*shape, -1),
            weight.reshape(shape),
        )

    def _take(self, name: str, rows: np.ndarray) -> np.ndarray:
        return self._columns[name].take(rows % self.capacity, axis=0)

    def _draw(self, count: int, window: int, rng: np.random.Generator) -> np.ndarray:
        """Rows that a step follows, and whose window has not been overwritten."""
        found = np.empty(0, np.int64)
        for _ in range(_MOST_DRAWS):
            rows = rng.integers(self.oldest, self.written, count + count // 4 + 8)
            usable = self._next[rows % self.capacity] > 0
            usable &= self._windows(rows, window)[:, 0] >= self.oldest
            found = np.concatenate([found, rows[usable]])
            if len(found) >= count:
                return found[:count]
        raise SettingsError("The memory holds too few whole windows. Raise --memory-size.")

    def _windows(self, rows: np.ndarray, length: int) -> np.ndarray:
        """[rows, length], oldest first. Each stops at its episode's start, or at a lost row."""
        windows = [rows]
        for _ in range(length - 1):
            previous = self._take("previous", rows)
            rows = np.where((previous == START) | (rows < self.oldest), rows, previous)
            windows.append(rows)
        return np.stack(windows[::-1], axis=1)
