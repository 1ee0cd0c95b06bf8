"""What a memory hands to a learner."""

from typing import Any, NamedTuple

import numpy as np


class Draw(NamedTuple):
    """U batches of B transitions, by their places in a memory's columns."""

    window: np.ndarray  # [U, B, window], places of frames, oldest first
    action: np.ndarray  # [U, B], places of actions
    reward: np.ndarray  # [U, B], as in `Batches`
    next_window: np.ndarray  # [U, B, window]
    discount: np.ndarray  # [U, B], as in `Batches`


class Batches(NamedTuple):
    """U batches of B transitions, one for each update: float32 arrays, or tensors on a GPU.

    Pictures stay bytes.
    """

    observation: Any  # [U, B, window * features]
    action: Any  # [U, B, actions], in [-1, 1]
    reward: Any  # [U, B], the discounted sum over the k <= n steps taken
    next_observation: Any  # [U, B, window * features], k steps on
    discount: Any  # [U, B], discount ** k, or 0 where the episode terminated


class Extras(NamedTuple):
    """What only some ways of learning need, beside their `Batches`."""

    weight: Any = None  # [U, B], importance weights
    # [U, B * (n - 1)]: the steps after each transition's first. The discount is that of the step's
    # own reward, or 0 where the return is shorter.
    between: Batches | None = None
