"""Turns a flat observation into what the networks see: chosen, made relative, and differenced."""

from collections.abc import Sequence
from typing import Any

import numpy as np

LEAST_TWIST = 1e-6  # a body that is upside down has no heading
MAX_LAG = 64


class Features:
    """Indices count the `size` values of the flat observation.

    First each (value, origin) pair in `relative` has its origin subtracted. Then each pair in
    `heading` is turned about the vertical, back by a body's heading: the first two are the (w, z)
    and (x, y) of its quaternion, and the rest the (x, y) of vectors. The features are the values
    in `take`, followed by the change since the last decision of those in `changes`. One of those
    with a lag above 0 gives its value of that many decisions ago instead.
    """

    def __init__(
        self,
        size: int,
        names: Sequence[str],
        take: Sequence[int],
        relative: Sequence[Sequence[int]],
        changes: Sequence[int],
        heading: Sequence[Sequence[int]] = (),
        lags: Sequence[int] = (),
    ) -> None:
        self.names = list(names)
        self.take, self.changes = np.array(take, int), np.array(changes, int)
        self.relative = np.array(relative, int).reshape(-1, 2)
        self.heading = np.array(heading, int).reshape(-1, 2)
        self.lags = np.array(lags, int) if len(lags) else 0 * self.changes
        if len(self.lags) != len(changes) or not all(0 <= lag <= MAX_LAG for lag in lags):
            raise ValueError("the lags of its features are out of range")
        self._depth = int(self.lags.max(initial=0))
        self._past = np.maximum(self.lags, 1) - 1, np.arange(len(changes))
        used = np.concatenate([self.take, self.changes, self.relative, self.heading], axis=None)
        if not 0 < len(names) == len(take) + len(changes) or used.min() < 0 or used.max() >= size:
            raise ValueError("its features do not fit its observations")

    def __call__(
        self, flat: np.ndarray, before: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The features, and what to give as `before` next time. At first nothing has changed."""
        values = flat.copy()
        values[self.relative[:, 0]] -= flat[self.relative[:, 1]]
        if len(self.heading):
            pairs = values[self.heading] @ [1, 1j]
            half = pairs[0].conjugate() / (abs(pairs[0]) + LEAST_TWIST)
            pairs[:2] *= half
            pairs[2:] *= half * half
            values[self.heading] = np.stack([pairs.real, pairs.imag], 1)
        watched = values[self.changes]
        if self._depth:
            before = np.tile(watched, (self._depth, 1)) if before is None else before
            past = before[self._past]
            added = np.where(self.lags, past, watched - past)
            return np.concatenate([values[self.take], added]), np.vstack([watched, before[:-1]])
        change = watched - (watched if before is None else before)
        return np.concatenate([values[self.take], change]), watched

    def to_data(self) -> dict[str, Any]:
        indices = {name: getattr(self, name).tolist() for name in ("take", "relative", "changes")}
        turned = {"version": 2, "heading": self.heading.tolist()} if len(self.heading) else {}
        lagged = {"version": 3, "lags": self.lags.tolist()} if self._depth else {}
        return {"names": self.names, **indices, **turned, **lagged}
