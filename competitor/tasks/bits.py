"""Bit flipping (arXiv 1707.01495): a goal env that chance almost never solves."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from envfarm.errors import EnvfarmError

MOST_BITS = 100


class BitFlip(gymnasium.Env[Any, Any]):
    """An action flips one bit. Each step costs 1 until all match the goal, for `bits` steps."""

    def __init__(self, bits: int = 15) -> None:
        if type(bits) is not int or not 2 <= bits <= MOST_BITS:
            raise EnvfarmError(f"bits must be a whole number from 2 to {MOST_BITS}, not {bits!r}.")
        parts = ("observation", "achieved_goal", "desired_goal")
        self.observation_space = spaces.Dict({name: spaces.MultiBinary(bits) for name in parts})
        self.action_space = spaces.Discrete(bits)
        self._bits = bits

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._state = self._goal = self.np_random.integers(2, size=self._bits, dtype=np.int8)
        while np.array_equal(self._state, self._goal):
            self._goal = self.np_random.integers(2, size=self._bits, dtype=np.int8)
        self._steps = 0
        return self._observation(), {}

    def step(self, action: int) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        self._state[action] ^= 1
        self._steps += 1
        done = bool(self.compute_terminated(self._state, self._goal, {}))
        out_of_time = self._steps >= self._bits and not done
        return self._observation(), done - 1.0, done, out_of_time, {"is_success": done}

    def compute_terminated(self, achieved: np.ndarray, desired: np.ndarray, info: Any) -> Any:
        return (achieved == desired).all(-1)

    def compute_reward(self, achieved: np.ndarray, desired: np.ndarray, info: Any) -> Any:
        return self.compute_terminated(achieved, desired, info) - 1.0

    def _observation(self) -> dict[str, np.ndarray]:
        state, goal = self._state, self._goal
        return {
            "observation": state.copy(),
            "achieved_goal": state.copy(),
            "desired_goal": goal.copy(),
        }
