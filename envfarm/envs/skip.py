"""Frame skip: one action held for several simulator frames."""

from copy import deepcopy
from typing import Any

import gymnasium
import numpy as np

Step = tuple[Any, Any, Any, Any, dict[str, Any]]


class RemoteEnv(gymnasium.Env[Any, Any]):
    """An env in another process, which holds an action there at the cost of one call."""

    example_observation: Any

    def hold(self, action: Any, frames: int) -> Step:
        raise NotImplementedError


def hold(env: gymnasium.Env[Any, Any], action: Any, frames: int) -> Step:
    """Step up to `frames` times, and stop at the episode's end.

    Returns the last frame's observation, flags and info, and the summed reward. The info gains
    `frames`, the number taken, and `real_reward`, their reward before any shaping.
    """
    step, real, taken = repeat(env, action, frames)
    return *step[:4], {**step[4], "real_reward": real, "frames": taken}


def repeat(env: gymnasium.Env[Any, Any], action: Any, frames: int) -> tuple[Step, float, int]:
    """As `hold`, with the real reward and the frames taken apart from the env's own info."""
    total = real = 0.0
    taken = 0
    for _ in range(frames):
        # A copy, because some simulators scale or clip the action in place.
        observation, reward, terminated, truncated, info = env.step(
            action.copy() if type(action) is np.ndarray else deepcopy(action)
        )
        total += float(reward)
        real += float(info.get("real_reward", reward))
        taken += 1
        if terminated or truncated:
            break
    return (observation, total, terminated, truncated, info), real, taken
