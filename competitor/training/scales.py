"""Brings observations and rewards to about unit size, from statistics of the run's first steps."""

import numpy as np

from competitor.memory.batches import Batches
from competitor.policy.normaliser import Normaliser

REWARD_STEPS = 1000  # at least, where the warm-up is shorter


class Moments:
    """A running mean and variance (Chan, Golub and LeVeque), frozen once `limit` rows are in."""

    def __init__(self, size: int, limit: int) -> None:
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


class Scales:
    def __init__(self, features: int, observation_steps: int, warmup: int) -> None:
        self._observations = Moments(features, observation_steps)
        self._rewards = Moments(1, max(warmup, REWARD_STEPS))
        self._derive()

    def add(self, frames: np.ndarray, rewards: np.ndarray) -> None:
        if self._observations.add(frames) | self._rewards.add(rewards[:, None]):
            self._derive()

    def __call__(self, batches: Batches) -> Batches:
        def normalised(windows: np.ndarray) -> np.ndarray:
            frames = windows.reshape(-1, len(self.normaliser.mean))
            return self.normaliser(frames).reshape(windows.shape)

        return batches._replace(
            observation=normalised(batches.observation),
            next_observation=normalised(batches.next_observation),
            reward=batches.reward / np.float32(self.reward_unit),
        )

    def state(self) -> dict[str, np.ndarray]:
        return {
            "scales.observations": self._observations.sums,
            "scales.rewards": self._rewards.sums,
        }

    def restore(self, state: dict[str, np.ndarray]) -> None:
        for name, sums in self.state().items():
            sums[:] = state[name]
        self._derive()

    def _derive(self) -> None:
        mean, deviation = self._observations.mean, self._observations.deviation
        # A feature that has not moved, beyond rounding, is left in its own units.
        scale = 1 / np.where(deviation > 1e-12 + 1e-7 * np.abs(mean), deviation, 1)
        self.normaliser = Normaliser(mean.astype(np.float32), scale.astype(np.float32))
        size = float(np.hypot(self._rewards.mean, self._rewards.deviation)[0])  # root mean square
        self.reward_unit = size if size > 1e-12 else 1.0
