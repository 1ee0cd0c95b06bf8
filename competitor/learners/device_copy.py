"""Keeps a memory's frames and actions on a GPU too, so that a batch costs only its indices."""

import numpy as np
import torch
from torch import Tensor

from competitor.errors import SettingsError
from competitor.memory.batches import Batches, Draw
from competitor.memory.ring import Ring
from competitor.memory.symmetry import Symmetry
from competitor.policy.normaliser import CLIP, Normaliser

_ROWS_AT_ONCE = 1 << 16  # bounds the copy that catching up with a resumed memory makes


class DeviceCopy:
    """The ring stays the original: it draws the transitions, and is what a checkpoint stores."""

    def __init__(self, ring: Ring, device: str) -> None:
        self._ring = ring
        self._device = device
        self._copied = 0
        empty = ring.rows(0, 0)
        try:
            self._columns = {
                name: self._send(empty[name]).new_zeros(ring.capacity, empty[name].shape[1])
                for name in ("frame", "action")
            }
        except torch.cuda.OutOfMemoryError:
            raise SettingsError(
                f"A memory of {ring.capacity} frames does not fit on the GPU. "
                "Lower --memory-size, or use --device cpu."
            ) from None

    def gather(
        self, draw: Draw, normaliser: Normaliser | None, symmetry: Symmetry | None
    ) -> Batches:
        """`Ring.gather`, on the device."""
        self._catch_up()
        action = self._columns["action"][self._send(draw.action)]
        windows = [self._columns["frame"][self._send(p)] for p in (draw.window, draw.next_window)]
        if symmetry:
            symmetry.apply(action, *windows)
        if normaliser:
            mean, scale = map(self._send, normaliser)
            windows = [((frames - mean) * scale).clamp_(-CLIP, CLIP) for frames in windows]
        now, then = (frames.flatten(2) for frames in windows)
        return Batches(now, action, self._send(draw.reward), then, self._send(draw.discount))

    def _catch_up(self) -> None:
        ring = self._ring
        for start in range(max(self._copied, ring.oldest), ring.written, _ROWS_AT_ONCE):
            stop = min(start + _ROWS_AT_ONCE, ring.written)
            rows, places = (
                ring.rows(start, stop),
                self._send(np.arange(start, stop) % ring.capacity),
            )
            for name, column in self._columns.items():
                column[places] = self._send(rows[name])
        self._copied = ring.written

    def _send(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self._device)
