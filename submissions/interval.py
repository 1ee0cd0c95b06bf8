"""How far a mean of a few episodes can be trusted."""

import math
import statistics
from collections.abc import Sequence

import numpy as np

CONFIDENCE = 0.95


def interval(returns: Sequence[float]) -> list[float] | None:
    """Student's interval for the mean. One episode gives none."""
    if (count := len(returns)) < 2:
        return None
    reach = _quantile(count - 1) * statistics.stdev(returns) / math.sqrt(count)
    mean = statistics.fmean(returns)
    return [mean - reach, mean + reach]


def _quantile(freedom: int) -> float:
    """With t = sqrt(freedom) tan(angle), the density is cos(angle) ** (freedom - 1), scaled."""
    edges = np.linspace(0, np.pi / 2, 100_001)
    mass = np.cumsum(np.cos((edges[:-1] + edges[1:]) / 2) ** (freedom - 1))
    return math.sqrt(freedom) * math.tan(np.interp(CONFIDENCE * mass[-1], mass, edges[1:]))
