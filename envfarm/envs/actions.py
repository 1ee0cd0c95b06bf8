"""Maps actions from [-1, 1] to an env's own units. Self-contained: it needs NumPy alone."""

from typing import Any

import numpy as np


class ActionScale:
    """A side with no bound ends 2 from the other side, or at -1 and 1 where neither has one."""

    def __init__(self, low: Any, high: Any, dtype: Any = np.float32) -> None:
        low, high = np.asarray(low, np.float64), np.asarray(high, np.float64)
        self.low = np.where(np.isfinite(low), low, np.where(np.isfinite(high), high - 2, -1))
        self.high = np.where(np.isfinite(high), high, self.low + 2)
        self.dtype = np.dtype(dtype)
        self.size = self.low.size
        self._middle = self.high / 2 + self.low / 2
        self._reach = self.high / 2 - self.low / 2
        self._unit = bool(
            self.dtype.kind == "f" and (self.low == -1).all() & (self.high == 1).all()
        )

    def __call__(self, action: Any) -> np.ndarray:
        """A new array within the bounds. Under bounds of [-1, 1], valid actions keep their bits."""
        array = np.asarray(action)
        if array.size != self.size:
            raise ValueError(f"The action has {array.size} values, but the env takes {self.size}.")
        array = array.reshape(self.low.shape)
        if self._unit and array.dtype.kind == "f":
            return np.asarray(np.minimum(np.maximum(array, -1), 1))
        scaled = np.minimum(np.maximum(self._middle + self._reach * array, self.low), self.high)
        return np.asarray(scaled if self.dtype.kind == "f" else scaled.round(), self.dtype)

    def to_data(self) -> dict[str, Any]:
        return {"low": self.low.tolist(), "high": self.high.tolist(), "dtype": self.dtype.name}


class ActionChoice:
    """For discrete actions: a value for each of `size` choices, of which the highest is taken."""

    def __init__(self, size: int, start: int = 0, dtype: Any = np.int64) -> None:
        if size < 1:
            raise ValueError("it has no action to choose")
        self.size = size
        self.dtype = np.dtype(dtype)
        self.low, self.high = np.array(start), np.array(start + size - 1)

    def __call__(self, action: Any) -> Any:
        array = np.asarray(action)
        if array.size != self.size:
            raise ValueError(f"The action has {array.size} values, for {self.size} choices.")
        return self.dtype.type(self.low + array.argmax())

    def to_data(self) -> dict[str, Any]:
        return {"size": self.size, "start": int(self.low), "dtype": self.dtype.name}
