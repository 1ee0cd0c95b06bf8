"""Turns a picture into what the encoder sees: grey or not, resized, and as bytes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

BRIGHTEST = 255
LEAST_SIDE, MOST_SIDE = 8, 256
_LUMA = (5, 9, 2)  # sixteenths of red, green and blue


class Pixels:
    """`source` is the observation's height, width and channels, of which a fourth is ignored.

    Each pixel is the mean of the box that it covers, rounded down. All sums are whole numbers,
    which float32 holds exactly, so that any runtime gets the same bytes. With `differences`, a
    frame is the change since the last decision, halved and centred on 127.
    """

    def __init__(self, source: Sequence[int], side: int, grey: bool, differences: bool) -> None:
        height, width, channels = self.source = tuple(source)
        if not (LEAST_SIDE <= side <= MOST_SIDE and channels in (1, 3, 4)):
            raise ValueError("its pictures have no usable shape")
        self.side, self.grey, self.differences = side, grey, differences
        self.mix = np.eye(channels, min(channels, 3), dtype=np.float32)  # [channels, ours]
        if grey and channels > 1:
            self.mix = self.mix @ np.array(_LUMA, np.float32)[:, None]
        self.shape = self.mix.shape[1], side, side
        self.size = self.shape[0] * side * side
        self.starts = [np.arange(side) * length // side for length in (height, width)]
        self.divisor = self._sums(np.ones(self.source, np.float32))
        self._as_it_is = self.source == (side, side, 1)

    def _sums(self, picture: np.ndarray) -> np.ndarray:
        for axis, starts in enumerate(self.starts):
            picture = np.add.reduceat(picture, starts, axis)
        return (picture @ self.mix).transpose(2, 0, 1)

    def __call__(
        self, flat: np.ndarray, before: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The frame, channel by channel, and what to give as `before` next time."""
        now = flat
        if not self._as_it_is:
            now = np.floor(self._sums(flat.reshape(self.source)) / self.divisor).ravel()
        frame = now
        if self.differences:
            frame = (now - (now if before is None else before) + BRIGHTEST) // 2
        return frame.astype(np.uint8), now

    def to_data(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("side", "grey", "differences")} | {
            "source": list(self.source)
        }
