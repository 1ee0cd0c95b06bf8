"""The last few observations, side by side."""

import numpy as np


class Window:
    """Oldest first. An episode's first frame stands in for those before it."""

    def __init__(self, length: int) -> None:
        self._length = length
        self._frames: np.ndarray | None = None

    def reset(self) -> None:
        self._frames = None

    def push(self, frame: np.ndarray) -> np.ndarray:
        """Add a frame, and return a new array of [length, features]."""
        if self._length == 1:
            return frame[None].copy()
        if self._frames is None:
            self._frames = np.tile(frame, (self._length, 1))
        else:
            self._frames = np.concatenate([self._frames[1:], frame[None]])
        return self._frames
