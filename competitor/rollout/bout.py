"""One episode under way. Training, validation, playback and graders all count it here."""

import math
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from envfarm.envs.layout import Layout
from envfarm.envs.simulator import solved
from envfarm.envs.skip import repeat

FELL, SUCCEEDED, TIMED_OUT, NOT_FINITE = "fell", "succeeded", "timed out", "not finite"
TERMINAL = FELL, SUCCEEDED  # which alone stop the bootstrap
WHOLE = *TERMINAL, TIMED_OUT  # which no fault has cut short
NOT_FINITE_CAUSE = "The simulator gave an observation or a reward that is NaN or infinite."
ENDLESS_FRAME_LIMIT = 10_000  # for an env that declares none, so that every episode ends

_FLOAT32_MAX = float(np.finfo(np.float32).max)
_PRIZE = 5  # times any earlier reward


def cut_at(asked: int | None, time_limit: int | None) -> int | None:
    """The frame at which we end an episode. None leaves it to the env's own `time_limit`."""
    return asked or (None if time_limit else ENDLESS_FRAME_LIMIT)


class _Score(NamedTuple):
    reward: float  # the real return, never shaped
    length: int  # simulator frames
    fell: bool  # it terminated, and not in success


class Episode(_Score):
    end = ""  # FELL, SUCCEEDED or TIMED_OUT


class Bout:
    """Resets `env` at once. `frame` is the observation in `layout`, if one is given.

    A step that is not finite ends the bout, and is not counted.
    """

    def __init__(
        self,
        env: gymnasium.Env[Any, Any],
        seed: int | None,
        limit: int | None = None,
        layout: Layout | None = None,
        skips: bool = False,
    ) -> None:
        """`limit` is in frames. An env that `skips` is a fastenv, which tells how many it took."""
        self._env, self._limit, self.layout, self._skips = env, limit or math.inf, layout, skips
        self.observation, self.info = env.reset(seed=seed)
        self.real_return, self.length = 0.0, 0
        self._lowest, self._highest = math.inf, -math.inf  # of a frame's real reward, so far
        self.end = "" if self._see() else NOT_FINITE  # empty while it goes on

    @property
    def so_far(self) -> Episode:
        episode = Episode(self.real_return, self.length, self.end == FELL)
        episode.end = self.end
        return episode

    def step(self, action: Any, frames: int = 1) -> float:
        """Hold `action`, in the env's units. Returns the reward, which may be shaped."""
        if self._skips:
            step = self._env.step(action)
            real, taken = step[4]["real_reward"], step[4]["frames"]
        elif frames == 1 and type(action) is np.ndarray:  # as `repeat` would, but sooner
            return self.count(self._env.step(action.copy()))
        else:
            step, real, taken = repeat(
                self._env, action, int(min(frames, self._limit - self.length))
            )
        return self.count(step, real, taken)

    def count(self, step: Any, real: float | None = None, taken: int = 1) -> float:
        """A step that the env has made. Without `real`, it was of one frame."""
        self.observation, reward, terminated, truncated, self.info = step
        if real is None:
            real = float(step[4].get("real_reward", reward))
        self.real_reward, self.taken, reward = real, taken, float(reward)
        if not (self._see() and abs(reward) + abs(real) < _FLOAT32_MAX):
            self.end = NOT_FINITE
            return reward
        self.real_return += real
        self.length += taken
        each = real / taken
        if terminated:
            self.end = SUCCEEDED if self._succeeded(each) else FELL
        elif truncated or self.length >= self._limit:
            self.end = TIMED_OUT
        if not self._lowest <= each <= self._highest:
            self._lowest, self._highest = min(self._lowest, each), max(self._highest, each)
        return reward

    def take_back(self) -> None:
        """The last step, whose observation was found not to be finite."""
        if self.end != NOT_FINITE:
            self.real_return -= self.real_reward
            self.length -= self.taken
            self.end = NOT_FINITE

    def _see(self) -> bool:
        if self.layout is None:
            return True
        self.frame = self.observation if self._skips else self.layout.flatten(self.observation)
        return b"\0" not in np.isfinite(self.frame).tobytes()  # far sooner than `all`

    def _succeeded(self, last: float) -> bool:
        """By the env's word. Without one: if the end paid a prize, or stopped a constant cost."""
        if (verdict := solved(self.info)) is not None:
            return verdict
        if self._lowest == self._highest < 0:
            return last >= self._highest
        return last > _PRIZE * max(abs(self._lowest), abs(self._highest))
