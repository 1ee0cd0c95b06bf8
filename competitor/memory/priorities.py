"""Prioritised replay (arXiv 1511.05952), in its proportional form."""

import numpy as np

from competitor.errors import SettingsError
from competitor.memory.ring import Ring

LEAST_ERROR = 1e-4  # so that every transition keeps a chance
_MOST_DRAWS = 1000


class SumTree:
    """Node `n` holds the sum of nodes `2n` and `2n + 1`. Each call walks a whole batch at once."""

    def __init__(self, size: int) -> None:
        self._depth = (size - 1).bit_length()
        self._nodes = np.zeros(2 << self._depth)
        self.leaves = self._nodes[1 << self._depth :]

    def put(self, places: np.ndarray, values: np.ndarray | float) -> None:
        self.leaves[places] = values
        nodes = places + len(self.leaves)
        for _ in range(self._depth):
            nodes >>= 1
            self._nodes[nodes] = self._nodes[2 * nodes] + self._nodes[2 * nodes + 1]

    def find(self, shares: np.ndarray) -> np.ndarray:
        """The places at which the running sum passes these shares of the total."""
        rest, nodes = shares * self._nodes[1], np.ones(len(shares), np.int64)
        for _ in range(self._depth):
            nodes <<= 1
            left = self._nodes[nodes]
            right = rest >= left
            rest -= left * right
            nodes += right
        return nodes - len(self.leaves)


class Priorities:
    """A transition's chance goes with its last error to the `power`. A new one's is the highest."""

    def __init__(self, ring: Ring, power: float) -> None:
        self._ring = ring
        self._power = power
        self._tree = SumTree(ring.capacity)
        self._highest = 1.0
        self._oldest = self._known = 0  # the rows from one up to the other are in the tree

    def draw(
        self, shape: tuple[int, int], window: int, correction: float, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Rows, and their importance weights, of which each batch's largest is 1."""
        self._catch_up()
        ring, rows = self._ring, np.empty(0, np.int64)
        for _ in range(_MOST_DRAWS):
            places = self._tree.find(rng.random(shape[0] * shape[1] - len(rows)))
            places = places[(self._tree.leaves[places] > 0)]  # rounding can stray to an empty one
            drawn = ring.written - 1 - (ring.written - 1 - places) % ring.capacity
            usable = ring.usable(drawn, window)
            if not usable.all():  # nor will they be again
                self._tree.put(places[~usable], 0)
            if len(rows := np.concatenate([rows, drawn[usable]])) == shape[0] * shape[1]:
                chances = self._tree.leaves[rows % ring.capacity].reshape(shape)
                weights = (chances.min(1, keepdims=True) / chances) ** correction
                return rows.reshape(shape), weights.astype(np.float32)
        raise SettingsError("The memory holds too few whole windows. Raise --memory-size.")

    def judge(self, rows: np.ndarray, errors: np.ndarray) -> None:
        """Call before anything more is written."""
        priorities = (errors.ravel().astype(float) + LEAST_ERROR) ** self._power
        self._highest = max(self._highest, float(priorities.max()))
        self._tree.put(rows.ravel() % self._ring.capacity, priorities)

    def _catch_up(self) -> None:
        ring = self._ring
        if (forgotten := max(self._oldest, ring.written - ring.capacity)) < ring.oldest:
            self._tree.put(np.arange(forgotten, ring.oldest) % ring.capacity, 0)
        if (start := max(self._known, ring.oldest)) < ring.written:
            rows = np.arange(start, ring.written)
            before = ring.previous(rows)
            self._tree.put(rows % ring.capacity, 0)
            self._tree.put(before[before >= ring.oldest] % ring.capacity, self._highest)
        self._oldest, self._known = ring.oldest, ring.written

    def state(self) -> dict[str, np.ndarray]:
        self._catch_up()
        places = np.arange(self._ring.oldest, self._ring.written) % self._ring.capacity
        return {
            "priorities.newest": self._tree.leaves[places].astype(np.float32),
            "priorities.highest": np.array(self._highest),
            "priorities.power": np.array(self._power),
        }

    def restore(self, state: dict[str, np.ndarray]) -> None:
        """After the ring's own. If the run had no priorities, all its transitions count as new."""
        if (saved := state.get("priorities.newest")) is not None:
            ring = self._ring
            rows = np.arange(ring.written - len(saved), ring.written)
            held = rows >= ring.oldest
            change = self._power / float(state.get("priorities.power", self._power))
            self._tree.put(rows[held] % ring.capacity, saved[held].astype(float) ** change)
            self._highest, self._known = float(state["priorities.highest"]) ** change, ring.written
