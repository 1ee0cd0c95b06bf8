"""Draws thick lines and discs into an array, in metres. It needs no display and no library."""

from collections.abc import Sequence

import numpy as np

Point = Sequence[float]  # x to the right and y upwards; any further axis is ignored
Colour = tuple[float, float, float]


class Canvas:
    def __init__(
        self, width: int, height: int, centre: Point, metres_high: float, colour: Colour
    ) -> None:
        self._pixels = np.full((height, width, 3), colour, np.float32)
        self._pixel = metres_high / height  # its side, in metres
        # The place of each column's and each row's middle
        self._xs = centre[0] + (np.arange(width) - (width - 1) / 2) * self._pixel
        self._ys = centre[1] - (np.arange(height) - (height - 1) / 2) * self._pixel

    def fill_below(self, y: float, colour: Colour) -> None:
        self._pixels[self._ys < y] = colour

    def disc(self, centre: Point, radius: float, colour: Colour) -> None:
        self.line(centre, centre, radius, colour)

    def line(self, start: Point, end: Point, radius: float, colour: Colour) -> None:
        """Paint whatever is within `radius` of the segment, with a smooth edge."""
        (x0, y0), (x1, y1) = start[:2], end[:2]
        margin = radius + self._pixel
        columns = np.flatnonzero(abs(self._xs - (x0 + x1) / 2) < abs(x1 - x0) / 2 + margin)
        rows = np.flatnonzero(abs(self._ys - (y0 + y1) / 2) < abs(y1 - y0) / 2 + margin)
        x, y = self._xs[columns] - x0, self._ys[rows, None] - y0
        dx, dy = x1 - x0, y1 - y0
        along = ((x * dx + y * dy) / (dx**2 + dy**2 or 1)).clip(0, 1)
        distance = np.hypot(x - along * dx, y - along * dy)
        cover = ((radius - distance) / self._pixel + 0.5).clip(0, 1)[..., None]
        area = np.ix_(rows, columns)
        self._pixels[area] += cover * (colour - self._pixels[area])

    def picture(self) -> np.ndarray:
        """[height, width, 3], of bytes."""
        return self._pixels.round().astype(np.uint8)
