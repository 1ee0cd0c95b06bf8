"""Brings observations and rewards to about unit size, from statistics of the run's first steps."""

import math

import numpy as np

from competitor.memory.settings import MemorySettings
from competitor.policy.normaliser import Normaliser
from competitor.policy.pixels import BRIGHTEST

REWARD_STEPS = 1000  # at least, where the warm-up is shorter


class Moments:
    """A running mean and variance (Chan, Golub and LeVeque), frozen once `limit` rows are in."""

    def __init__(self, size: int, limit: float) -> None:
        self._limit = limit
        self.sums = np.zeros((3, size))  # the count, the mean, and the summed squared deviations

    def add(self, rows: np.ndarray) -> bool:
        """Returns whether anything changed."""
        count, mean, squares = self.sums
        if count[0] >= self._limit:
            return False
        rows = rows.astype(np.float64)
        total, shift = count + len(rows), rows.mean(0) - mean
        squares += rows.var(0) * len(rows) + shift**2 * count * len(rows) / total
        mean += shift * len(rows) / total
        count[:] = total
        return True

    @property
    def mean(self) -> np.ndarray:
        return self.sums[1]

    @property
    def deviation(self) -> np.ndarray:
        return np.sqrt(self.sums[2] / np.maximum(self.sums[0], 1))

    @property
    def moved(self) -> np.ndarray:
        """Which columns have varied, beyond rounding."""
        return self.deviation > 1e-12 + 1e-7 * np.abs(self.mean)

    def normaliser(self, unit: float = 1) -> Normaliser:
        """A column that has not moved is divided by `unit`."""
        scale = 1 / np.where(self.moved, self.deviation, unit)
        return Normaliser(self.mean.astype(np.float32), scale.astype(np.float32))


class Scales:
    """A critic's output `q` stands for the return `value_offset + reward_unit * q`."""

    def __init__(
        self,
        s: MemorySettings,
        features: int,
        discount: float,
        warmup: int | None,
        pixels: bool = False,
    ) -> None:
        """Rewards are sized over the `warmup`. With None, they stay in the env's units."""
        self._unit = BRIGHTEST if pixels else 1  # of a feature that has no statistics
        self._observations = Moments(features, 0 if pixels else s.normaliser_steps)
        self._rewards = Moments(1, 0 if warmup is None else max(warmup, REWARD_STEPS))
        self._all_rewards = Moments(1, math.inf)
        self._going_on = Moments(1, math.inf)  # rewards that did not end their episode
        self._discount = discount if s.centre_rewards else 1
        self._derive()

    @property
    def value_offset(self) -> float:
        """The return of the average reward for ever (reward centring, arXiv 2405.09999).

        No policy earns a last reward for ever, or pays a cost past its episode's end. Beside an
        offset that counted those, the differences between actions would be too small to learn.
        """
        if self._discount == 1:
            return 0.0
        (steps, mean), (going, lasting) = self._all_rewards.sums[:2, 0], self._going_on.sums[:2, 0]
        mean = np.clip(mean, min(lasting, 0), max(lasting, 0))
        survival = going / steps if mean < 0 else 1
        return float(mean) * float(1 / (1 - self._discount * survival))

    def add(self, frames: np.ndarray, rewards: np.ndarray, terminated: bool = False) -> None:
        self._all_rewards.add(rewards[:, None])
        if len(rewards) > terminated:
            self._going_on.add(rewards[: len(rewards) - terminated, None])
        if self._observations.add(frames) | self._rewards.add(rewards[:, None]):
            self._derive()

    def inherit(self, normaliser: Normaliser, steps: int) -> None:
        """Start from another run's statistics, as if we had gathered them over `steps`."""
        if self._unit == BRIGHTEST:
            return
        mean, scale = (array.astype(float) for array in normaliser)
        count = np.full_like(mean, max(steps, REWARD_STEPS))
        self._observations.sums[:] = count, mean, np.where(scale == 1, 0, count / scale**2)
        self._derive()

    def rewards(self, reward: np.ndarray, discount: np.ndarray) -> np.ndarray:
        """As critics learn them. A fall forfeits the whole offset, so the best policy stays so."""
        return (reward - self.value_offset * (1 - discount)) / self.reward_unit

    def state(self) -> dict[str, np.ndarray]:
        return {
            "scales.observations": self._observations.sums,
            "scales.rewards": self._rewards.sums,
            "scales.all_rewards": self._all_rewards.sums,
            "scales.going_on": self._going_on.sums,
        }

    def restore(self, state: dict[str, np.ndarray]) -> None:
        state = {"scales.going_on": state["scales.all_rewards"]} | state  # which was not kept once
        for name, sums in self.state().items():
            sums[:] = state[name]
        self._derive()

    def _derive(self) -> None:
        self.normaliser = self._observations.normaliser(self._unit)
        size = float(np.hypot(self._rewards.mean, self._rewards.deviation)[0])  # root mean square
        self.reward_unit = size if size > 1e-12 else 1.0
