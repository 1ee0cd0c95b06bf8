"""Exploration noise on actions."""

import numpy as np


class Noise:
    """Gaussian with deviation `level`; each draw keeps `correlation` of the one before."""

    def __init__(self, level: float, correlation: float, rng: np.random.Generator) -> None:
        self._level = level
        self._keep = correlation
        self._rng = rng
        self._last: np.ndarray | None = None

    def __call__(self, action: np.ndarray) -> np.ndarray:
        """The action with noise on it, still in [-1, 1]."""
        if not self._level:
            return action
        return np.minimum(np.maximum(action + self._level * self.draw(action.shape), -1), 1)

    def draw(self, shape: tuple[int, ...]) -> np.ndarray:
        """With a deviation of 1."""
        draw = self._rng.standard_normal(shape, np.float32)
        if self._last is not None:
            draw = self._keep * self._last + (1 - self._keep**2) ** 0.5 * draw
        self._last = draw
        return draw
