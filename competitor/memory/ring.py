"""Replay memory that keeps each frame once, and builds windows and n-step returns on demand."""

from collections.abc import Iterable

import numpy as np

from competitor.errors import SettingsError
from competitor.memory.batches import Batches, Draw
from competitor.memory.room import too_large
from competitor.memory.symmetry import Symmetry
from competitor.policy.normaliser import Normaliser

START = -1  # in `previous`, for an episode's first frame
LOST = -2  # in `previous`, where that row could not be restored
_MOST_DRAWS = 1000

Rows = dict[str, np.ndarray]  # a run of rows, column by column


Relabels = tuple[int, int] | None  # for hindsight: how many each step has, and their width


def bytes_per_row(
    features: int, actions: int, dtype: type = np.float32, relabels: Relabels = None
) -> int:
    floats = actions + 1 + (relabels[0] * relabels[1] if relabels else 0)
    return features * np.dtype(dtype).itemsize + 4 * floats + 1 + 2 * 8


class Ring:
    """Each row is a frame, with the action and reward that led to it and the row that it followed.

    Rows are numbered from the run's start, and row `n` lives at `n % capacity`. The links let
    chunks from many simulators interleave, and no window or return can leave its episode. A row
    never changes once written, so a checkpoint stores only the new ones.
    """

    def __init__(
        self,
        capacity: int,
        features: int,
        actions: int,
        dtype: type = np.float32,
        relabels: Relabels = None,
    ) -> None:
        self.capacity = capacity
        self.written = 0
        self.transitions = 0
        self._floor = 0  # no earlier row is held
        try:
            self._columns: Rows = {
                "frame": np.zeros((capacity, features), dtype),
                "action": np.zeros((capacity, actions), np.float32),
                "reward": np.zeros(capacity, np.float32),
                "terminal": np.zeros(capacity, bool),
                "previous": np.zeros(capacity, np.int64),
            }
            if relabels:
                self._columns["relabels"] = np.zeros((capacity, *relabels), np.float32)
            self._next = np.zeros(capacity, np.int64)  # derived; 0 where no row follows
        except (MemoryError, ValueError):
            raise too_large(capacity, bytes_per_row(features, actions, dtype, relabels)) from None

    @property
    def row_bytes(self) -> int:
        return sum(column[0].nbytes for column in self._columns.values())

    @property
    def transition_bytes(self) -> int:
        """Of a row, but for its link and its flag."""
        bookkeeping = (self._columns[name].itemsize for name in ("previous", "terminal"))
        return self.row_bytes - sum(bookkeeping)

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
        self,
        tail: int,
        actions: np.ndarray,
        rewards: np.ndarray,
        frames: np.ndarray,
        fell: bool,
        relabels: np.ndarray | None = None,
    ) -> int:
        """Continue the episode that has reached row `tail`. Returns its new tail.

        `fell` says that the last step terminated it, which alone stops the bootstrap.
        """
        previous = np.arange(len(frames)) + self.written - 1
        previous[0] = tail
        terminal = np.zeros(len(frames), bool)
        terminal[-1] = fell
        steps = {"frame": frames, "action": actions, "reward": rewards}
        if relabels is not None:
            steps["relabels"] = relabels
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
        return self.follow(self.pick(shape, window, rng, recency), window, n_step, discount)

    def pick(
        self, shape: tuple[int, int], window: int, rng: np.random.Generator, recency: float = 0
    ) -> np.ndarray:
        """A row's chance goes with its place, from oldest to newest, to the power `recency`."""
        count, found = shape[0] * shape[1], np.empty(0, np.int64)
        for _ in range(_MOST_DRAWS):
            places = rng.random(count + count // 4 + 8) ** (1 / (1 + recency))
            rows = self.oldest + (places * (self.written - self.oldest)).astype(np.int64)
            np.minimum(rows, self.written - 1, out=rows)  # the power may round up to one
            found = np.concatenate([found, rows[self.usable(rows, window)]])
            if len(found) >= count:
                return found[:count].reshape(shape)
        raise SettingsError("The memory holds too few whole windows. Raise --memory-size.")

    def usable(self, rows: np.ndarray, window: int) -> np.ndarray:
        """Whether a step follows each, and its window has not been overwritten."""
        followed = self._next[rows % self.capacity] > 0
        return followed & (self._windows(rows, window)[..., 0] >= self.oldest)

    def previous(self, rows: np.ndarray) -> np.ndarray:
        return self._columns["previous"][rows % self.capacity]

    def relabels(self, places: np.ndarray, slots: np.ndarray) -> np.ndarray:
        return self._columns["relabels"][places, slots]

    def follow(self, first: np.ndarray, window: int, n_step: int, discount: float) -> Draw:
        """The transitions that begin at the [U, B] rows `first`."""
        last = first
        reward, weight = np.zeros(first.shape, np.float32), np.ones(first.shape, np.float32)
        for _ in range(n_step):  # fewer steps where the episode, or what we have of it, ends
            following = self._next[last % self.capacity]
            goes_on = following > 0
            last = np.where(goes_on, following, last)
            reward += np.where(goes_on, weight * self._columns["reward"][last % self.capacity], 0)
            weight[goes_on] *= discount
        return self._draw(first, last, reward, weight, window)

    def between(self, first: np.ndarray, window: int, n_step: int, discount: float) -> Draw:
        """The further steps of those transitions, as `Extras` describes them."""
        rows, weights, row, weight = [], [], first, np.ones(first.shape, np.float32)
        for _ in range(n_step - 1):
            following = self._next[row % self.capacity]
            goes_on = self._next[following % self.capacity] > 0
            row, weight = np.where(goes_on, following, row), weight * goes_on * discount
            rows.append(row)
            weights.append(weight)
        steps, discounts = (np.stack(each, -1).reshape(len(first), -1) for each in (rows, weights))
        return self._draw(steps, steps, np.zeros_like(discounts), discounts, window)

    def episodes(self, tails: list[int], window: int, discount: float) -> Draw:
        """One batch of all steps of the episodes that end at `tails`, each reaching to its end."""
        steps, previous, rewards = [], self._columns["previous"], self._columns["reward"]
        for tail in tails:
            row, total, weight = tail, 0.0, 1.0
            while row >= self.oldest and (before := int(previous[row % self.capacity])) >= 0:
                total = float(rewards[row % self.capacity]) + discount * total
                row, weight = before, weight * discount
                steps.append((row, tail, total, weight))
        table = np.array(steps).reshape(-1, 4)
        columns = table[self.usable(table[:, 0].astype(np.int64), window)].T[:, None]
        first, last = columns[:2].astype(np.int64)
        returns, weights = columns[2:].astype(np.float32)
        return self._draw(first, last, returns, weights, window)

    def _draw(
        self,
        first: np.ndarray,
        last: np.ndarray,
        reward: np.ndarray,
        weight: np.ndarray,
        window: int,
    ) -> Draw:
        weight[self._columns["terminal"][last % self.capacity]] = 0
        before, after = (self._windows(rows, window) % self.capacity for rows in (first, last))
        return Draw(
            before, self._next[first % self.capacity] % self.capacity, reward, after, weight
        )

    def gather(
        self, draw: Draw, normaliser: Normaliser | None = None, symmetry: Symmetry | None = None
    ) -> Batches:
        """Read what was drawn, before anything more is written."""
        action = self._columns["action"].take(draw.action, axis=0)
        windows = [self._columns["frame"].take(p, axis=0) for p in (draw.window, draw.next_window)]
        if symmetry:
            symmetry.apply(action, *windows)
        shape = *action.shape[:2], windows[0].shape[2] * windows[0].shape[3]
        now, then = ((normaliser(w) if normaliser else w).reshape(shape) for w in windows)
        return Batches(now, action, draw.reward, then, draw.discount)

    def _windows(self, rows: np.ndarray, length: int) -> np.ndarray:
        """[..., length], oldest first. Each stops at its episode's start, or at a lost row."""
        windows = [rows]
        for _ in range(length - 1):
            previous = self.previous(rows)
            rows = np.where((previous == START) | (rows < self.oldest), rows, previous)
            windows.append(rows)
        return np.stack(windows[::-1], axis=-1)
