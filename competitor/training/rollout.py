"""The program that runs beside the simulator: it plays a policy and sends back what happened."""

import time
from dataclasses import dataclass
from typing import Any

import numpy as np

from competitor.policy.ace import Ensemble
from competitor.policy.noise import Noise
from competitor.policy.pipeline import Pipeline
from competitor.policy.window import Window
from envfarm.fast import FastEnv
from envfarm.simulator import Simulator

SLICE_SECONDS = 0.25  # a call returns after this long, so that no simulator holds the trainer up

_FLOAT32_MAX = float(np.finfo(np.float32).max)

FELL, TIMED_OUT, NOT_FINITE = "fell", "timed out", "not finite"


@dataclass(frozen=True)
class Start:
    """How an episode begins."""

    seed: int
    noise: float = 0.0
    noise_correlation: float = 0.0


@dataclass(frozen=True)
class Chunk:
    """Consecutive steps of one episode. The arrays are empty unless it was recorded."""

    first: np.ndarray | None  # [features], if the episode began here
    actions: np.ndarray  # [steps, actions], in [-1, 1]
    rewards: np.ndarray  # [steps]
    frames: np.ndarray  # [steps, features], the observation after each action
    end: str  # FELL, TIMED_OUT, NOT_FINITE, or empty while the episode goes on
    real_return: float  # of the episode so far
    length: int  # simulator frames in the episode so far


class Rollout:
    """Keeps its pipeline, policy and episode from call to call; a request names what changes."""

    def __init__(self, simulator: Simulator) -> None:
        self._simulator = simulator
        self._policy: Ensemble | None = None  # acts at random

    def __call__(self, request: dict[str, Any]) -> dict[str, Any]:
        if "stages" in request:
            self._pipeline = pipeline = Pipeline.from_data(request["stages"])
            limited = Simulator(self._simulator, request["frame_limit"])
            self._env = FastEnv(limited, pipeline.skip, pipeline.layout)
        if "policy" in request:
            self._policy = request["policy"] and Ensemble.from_data(*request["policy"])
        first = self._begin(Start(**request["start"])) if "start" in request else None
        return vars(self._advance(first, request["steps"], request["record"]))

    def _begin(self, start: Start) -> np.ndarray:
        self._rng = np.random.default_rng([start.seed, 1])  # not the env's own stream
        self._noise = Noise(start.noise, start.noise_correlation, self._rng)
        self._window = Window(self._pipeline.window)
        self._return, self._length = 0.0, 0
        frame, _ = self._env.reset(seed=start.seed)
        self._seen = self._window.push(frame)
        return frame

    def _advance(self, first: np.ndarray | None, steps: int, record: bool) -> Chunk:
        deadline = time.monotonic() + SLICE_SECONDS
        actions, rewards, frames = [], [], []
        end = "" if first is None or np.isfinite(first).all() else NOT_FINITE
        for _ in range(0 if end else steps):
            if self._policy:
                action = self._noise(self._policy(self._seen))
            else:
                action = self._rng.uniform(-1, 1, self._pipeline.scale.size).astype(np.float32)
            frame, reward, terminated, truncated, info = self._env.step(action)
            largest = abs(reward) + abs(info["real_reward"])
            if not (np.isfinite(frame).all() and largest < _FLOAT32_MAX):
                end = NOT_FINITE  # this step is dropped, and those before it bootstrap
                break
            self._seen = self._window.push(frame)
            self._return += info["real_reward"]
            self._length += info["frames"]
            if record:
                actions.append(action)
                rewards.append(reward)
                frames.append(frame)
            end = FELL if terminated else TIMED_OUT if truncated else ""
            if end or time.monotonic() > deadline:
                break
        return Chunk(
            first,
            np.array(actions, np.float32),
            np.array(rewards, np.float32),
            np.array(frames, np.float32),
            end,
            self._return,
            self._length,
        )
