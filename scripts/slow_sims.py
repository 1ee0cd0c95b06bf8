"""Simulators for the farm benchmarks: slow ones, and one that fails when told to."""

import os
import signal
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np


class Sleeper(gymnasium.Env[Any, Any]):
    """Learning to Run's sizes, and no work but to wait."""

    action_space = gymnasium.spaces.Box(0, 1, (18,), np.float32)

    def __init__(self, seconds: float = 0.04, features: int = 41) -> None:
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (features,), np.float32)
        self._seconds, self._features = seconds, features

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self._frames = 0
        return self.np_random.random(self._features, np.float32), {}

    def step(self, action: Any) -> Any:
        time.sleep(self._seconds)
        self._frames += 1
        observation = self.np_random.random(self._features, np.float32)
        return observation, float(action[0]), False, self._frames == 1000, {}


class SlowHopper(gymnasium.Wrapper[Any, Any, Any, Any]):
    def __init__(self, seconds: float = 0.04) -> None:
        super().__init__(gymnasium.make("pybullet_envs_gymnasium:HopperBulletEnv-v0"))
        self._seconds = seconds

    def step(self, action: Any) -> Any:
        if self._seconds:
            time.sleep(self._seconds)
        return self.env.step(action)


class FlakyHopper(SlowHopper):
    """Leaks all the time, logs its seeds, and does what a file named `fault` in `folder` says."""

    def __init__(self, folder: str, seconds: float = 0.03) -> None:
        super().__init__(seconds)
        self._folder = Path(folder)
        self._leaked: list[bytes] = []

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        if seed is not None:
            with open(self._folder / "seeds", "a") as log:
                log.write(f"{seed}\n")
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> Any:
        self._leaked.append(b"x" * 100_000)
        observation, *rest = super().step(action)
        fault = ""
        with suppress(FileNotFoundError):  # whoever renames it first has it
            mine = (self._folder / "fault").rename(self._folder / f"fault-{os.getpid()}")
            fault = mine.read_text()
            mine.unlink()
        if fault == "raise":
            raise RuntimeError("the integrator gave up")
        if fault == "segfault":
            os.kill(os.getpid(), signal.SIGSEGV)
        if fault == "hang":
            time.sleep(3600)
        return observation * np.nan if fault == "nan" else observation, *rest
