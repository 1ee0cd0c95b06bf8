"""When a simulator is replaced between episodes, and what it hands on to the next."""

import random
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import psutil

_MOST_GROWTH, _LEAST_GROWTH = 512, 32  # MB, of the default


@dataclass(frozen=True)
class Wear:
    """Limits since a simulator was built. None is no limit."""

    memory: float | None = None  # MB by which its process may grow
    steps: int | None = None  # frames
    episodes: int | None = None

    def is_passed_by(self, memory: float, steps: int, episodes: int) -> bool:
        used = ((self.memory, memory), (self.steps, steps), (self.episodes, episodes))
        return episodes > 0 and any(limit and amount >= limit for limit, amount in used)


def default_growth(capacity: int) -> float:
    """MB for each simulator, so that all of them together leak at most half of the memory."""
    share = psutil.virtual_memory().total / 1e6 / 2 / capacity
    return max(min(share, _MOST_GROWTH), _LEAST_GROWTH)


def generators(env: Any) -> dict[str, Any]:
    """The states of the generators that a simulator is likely to draw from."""
    own = getattr(getattr(env.unwrapped, "_np_random", None), "bit_generator", None)
    return {"random": random.getstate(), "numpy": np.random.get_state(), "env": own and own.state}


def restore_generators(env: Any, states: dict[str, Any]) -> None:
    random.setstate(states["random"])
    np.random.set_state(states["numpy"])
    if states["env"]:
        with suppress(AttributeError, ValueError):  # it has changed its kind of generator
            env.unwrapped.np_random.bit_generator.state = states["env"]
