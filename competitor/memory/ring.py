"""Replay memory that keeps each frame once, and builds windows and n-step returns on demand."""

from collections.abc import Iterable

import numpy as np

from competitor.errors import SettingsError
from competitor.memory.batches import Batches, Draw
from competitor.memory.room import too_large
from competitor.policy.normaliser import Normaliser

START = -1  # in `previous`, for an episode's first frame
LOST = -2  # in `previous`, where that row could not be restored
_MOST_DRAWS = 1000

Rows = dict[str, np.ndarray]  # a run of rows, column by column


def bytes_per_row(features: int, actions: int) -> int:
    return 4 * (features + actions + 1) + 1 + 2 * 8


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
        self._floor = 0  # no earlier row is held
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
            raise too_large(capacity, bytes_per_row(features, actions)) from None

    @property
    def row_bytes(self) -> int:
        return sum(column[0].nbytes for column in self._columns.values())

    @property
    def oldest(self) -> int:
        return max(self.written - self.capacity, self._floor)

    def forget(self) -> None:
        self._floor, self.transitions = self.written, 0
        self._next[np.flatnonzero(self._next)] = 0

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
        """Fill an empty memory from runs of rows, in order, each with the number of its first.

        There may be gaps between them. No transition or window reaches into one.
        """
        self.written = self._floor = written
        edges: list[int] = []  # where each run starts and stops
        for start, rows in segments:
            numbers, previous = np.arange(len(rows["previous"])) + start, rows["previous"]
            self._floor = min(self._floor, start)
            self._lose(edges[-1] if edges else start, start)
            edges += [start, start + len(numbers)]
            there = (previous == START) | (np.searchsorted(edges, previous, "right") % 2 == 1)
            rows = rows | {"previous": np.where(there, previous, LOST)}
            held = numbers >= self.oldest
            self._write(numbers[held], {name: column[held] for name, column in rows.items()})
        self._lose(edges[-1] if edges else written, written)

    def _lose(self, start: int, stop: int) -> None:
        self._columns["previous"][np.arange(max(start, self.oldest), stop) % self.capacity] = LOST

    def draw(
        self,
        shape: tuple[int, int],
        window: int,
        n_step: int,
        discount: float,
        rng: np.random.Generator,
        recency: float = 0,
    ) -> Draw:
        """A row's chance goes with its place, from oldest to newest, to the power `recency`."""
        column = self._columns
        first = self._usable_rows(shape[0] * shape[1], window, recency, rng)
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
        return Draw(
            self._windows(first, window).reshape(*shape, -1) % self.capacity,
            self._next[first % self.capacity].reshape(shape) % self.capacity,
            reward.reshape(shape),
            self._windows(last, window).reshape(*shape, -1) % self.capacity,
            weight.reshape(shape),
        )

    def gather(self, draw: Draw, normaliser: Normaliser | None = None) -> Batches:
        """Read what was drawn, before anything more is written."""

        def windows(places: np.ndarray) -> np.ndarray:
            frames = self._columns["frame"].take(places, axis=0)
            return (normaliser(frames) if normaliser else frames).reshape(*places.shape[:2], -1)

        action = self._columns["action"].take(draw.action, axis=0)
        return Batches(
            windows(draw.window), action, draw.reward, windows(draw.next_window), draw.discount
        )

    def _usable_rows(
        self, count: int, window: int, recency: float, rng: np.random.Generator
    ) -> np.ndarray:
        """Rows that a step follows, and whose window has not been overwritten."""
        found = np.empty(0, np.int64)
        for _ in range(_MOST_DRAWS):
            places = rng.random(count + count // 4 + 8) ** (1 / (1 + recency))
            rows = self.oldest + (places * (self.written - self.oldest)).astype(np.int64)
            np.minimum(rows, self.written - 1, out=rows)  # the power may round up to one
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
            previous = self._columns["previous"][rows % self.capacity]
            rows = np.where((previous == START) | (rows < self.oldest), rows, previous)
            windows.append(rows)
        return np.stack(windows[::-1], axis=1)
