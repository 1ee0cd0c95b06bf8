"""What a memory hands to a learner."""

from typing import NamedTuple

import numpy as np


class Batches(NamedTuple):
    """U batches of B transitions, one batch for each update. All are C-ordered float32."""

    observation: np.ndarray  # [U, B, window * features]
    action: np.ndarray  # [U, B, actions], in [-1, 1]
    reward: np.ndarray  # [U, B], the discounted sum over the k <= n steps taken
    next_observation: np.ndarray  # [U, B, window * features], k steps on
    discount: np.ndarray  # [U, B], discount ** k, or 0 where the episode terminated
