"""Turns a flat observation into what the networks see: chosen, made relative, and differenced."""

from collections.abc import Sequence
from typing import Any

import numpy as np


class Features:
    """Indices count the `size` values of the flat observation.

    First each (value, origin) pair in `relative` has its origin subtracted. The features are then
    the values in `take`, followed by the change since the last decision of those in `changes`.
    """

    def __init__(
        self,
        size: int,
        names: Sequence[str],
        take: Sequence[int],
        relative: Sequence[Sequence[int]],
        changes: Sequence[int],
    ) -> None:
        self.names = list(names)
        self.take, self.changes = np.array(take, int), np.array(changes, int)
        self.relative = np.array(relative, int).reshape(-1, 2)
        used = np.concatenate([self.take, self.changes, self.relative.ravel()])
        if not 0 < len(names) == len(take) + len(changes) or used.min() < 0 or used.max() >= size:
            raise ValueError("its features do not fit its observations")

    def __call__(
        self, flat: np.ndarray, before: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The features, and what to give as `before` next time. At first nothing has changed."""
        values = flat.copy()
        values[self.relative[:, 0]] -= flat[self.relative[:, 1]]
        watched = values[self.changes]
        change = watched - (watched if before is None else before)
        return np.concatenate([values[self.take], change]), watched

    def to_data(self) -> dict[str, Any]:
        indices = {name: getattr(self, name).tolist() for name in ("take", "relative", "changes")}
        return {"names": self.names, **indices}
