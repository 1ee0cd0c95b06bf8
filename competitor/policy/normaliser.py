"""Observation statistics, as they stood at one moment."""

from typing import NamedTuple

import numpy as np

CLIP = 10.0  # standard deviations


class Normaliser(NamedTuple):
    mean: np.ndarray  # [features], float32
    scale: np.ndarray  # [features], float32: one over the standard deviation

    def __call__(self, frames: np.ndarray) -> np.ndarray:
        x = frames - self.mean
        x *= self.scale
        return np.minimum(np.maximum(x, -CLIP, out=x), CLIP, out=x)
