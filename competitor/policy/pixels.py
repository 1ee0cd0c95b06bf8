"""Turns a picture into what the encoder sees: grey or not, resized, and as bytes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

BRIGHTEST = 255
LEAST_SIDE, MOST_SIDE = 8, 256
MOST_CHANNELS = 32
_LUMA = (5, 9, 2)  # sixteenths of red, green and blue


class Pixels:
    """`source` is the observation's height, width and channels. It may be a stack of such `planes`.

    If it is in `colour`, its channels, or else its planes, are red, green and blue, and a fourth is
    ignored. Otherwise all are kept apart, as the frames of a stack must be.

    Each pixel is the mean of the box that it covers, rounded down. All sums are whole numbers,
    which float32 holds exactly, so that any runtime gets the same bytes. With `differences`, a
    frame is the change since the last decision, halved and centred on 127.
    """

    def __init__(
        self,
        source: Sequence[int],
        side: int,
        grey: bool,
        differences: bool,
        planes: int = 1,
        colour: bool = True,
    ) -> None:
        height, width, channels = self.source = tuple(source)
        channels *= planes
        allowed = (1, 3, 4) if colour else range(1, MOST_CHANNELS + 1)
        if not (LEAST_SIDE <= side <= MOST_SIDE and channels in allowed):
            raise ValueError("its pictures have no usable shape")
        self.side, self.grey, self.differences = side, grey, differences
        self.planes, self.colour = planes, colour
        ours = min(channels, 3) if colour else channels
        self.mix = np.eye(channels, ours, dtype=np.float32)
        if grey and colour and channels > 1:
            self.mix = self.mix @ np.array(_LUMA, np.float32)[:, None]
        self.shape = self.mix.shape[1], side, side
        self.size = self.shape[0] * side * side
        self.starts = [np.arange(side) * length // side for length in (height, width)]
        self.divisor = self._sums(np.ones((height, width, channels), np.float32))
        self._as_it_is = self.source == (side, side, 1) and ours == self.shape[0] == planes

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
            picture = flat.reshape(self.planes, *self.source).transpose(1, 2, 0, 3)
            now = np.floor(self._sums(picture.reshape(*self.source[:2], -1)) / self.divisor).ravel()
        frame = now
        if self.differences:
            frame = (now - (now if before is None else before) + BRIGHTEST) // 2
        return frame.astype(np.uint8), now

    def to_data(self) -> dict[str, Any]:
        data = {name: getattr(self, name) for name in ("side", "grey", "differences")}
        if self.planes > 1 or not self.colour:
            data |= {"version": 2, "planes": self.planes, "colour": self.colour}
        return data | {"source": list(self.source)}
