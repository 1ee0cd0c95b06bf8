"""Frame skip: one action held for several simulator frames."""

from copy import copy
from typing import Any

import gymnasium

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
    total = real = 0.0
    taken = 0
    for _ in range(frames):
        # A copy, because some simulators scale or clip the action in place.
        observation, reward, terminated, truncated, info = env.step(copy(action))
        total += float(reward)
        real += float(info.get("real_reward", reward))
        taken += 1
        if terminated or truncated:
            break
    return observation, total, terminated, truncated, {**info, "real_reward": real, "frames": taken}
