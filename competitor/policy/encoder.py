"""A convolutional encoder as arrays."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from competitor.policy.spec import Weights


def encode(weights: Weights, window: np.ndarray) -> np.ndarray:
    """A window of square pictures to one vector, in the order of rows, columns and channels."""
    channels = weights.spec.channels
    side = round((window.size / channels) ** 0.5)
    x = window.reshape(channels, side, side).transpose(1, 2, 0)
    for i, (_, _, stride) in enumerate(weights.spec.layers):
        kernel = weights[f"kernel{i}"]
        patches = sliding_window_view(x, kernel.shape[2:], (0, 1))[::stride, ::stride]
        side = len(patches)
        x = patches.reshape(side * side, -1) @ kernel.reshape(len(kernel), -1).T
        x = np.maximum(x + weights[f"bias{i}"], 0).reshape(side, side, -1)
    return x.ravel()
