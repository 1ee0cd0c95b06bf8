"""What any env can be made into by an argument: its own screen, or several tasks in one."""

from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from envfarm.envs.arrays import NoPicture, picture
from envfarm.envs.layout import Layout
from envfarm.envs.simulator import Simulator
from envfarm.envs.skip import Step
from envfarm.errors import EnvfarmError

SCREEN, TASKS = "observe_screen", "task_args"
MOST_TASKS = 64


class Screen(gymnasium.ObservationWrapper[Any, Any, Any]):
    """The observation is what the env draws, as bytes, at the size of its first picture."""

    def __init__(self, env: Simulator) -> None:
        super().__init__(env)
        self._shape: tuple[int, ...] | None = None
        self._shape = self.reset()[0].shape
        self.observation_space = spaces.Box(0, 255, self._shape, np.uint8)

    def observation(self, observation: Any) -> np.ndarray:
        try:
            return picture(self.env.render(), self._shape)
        except (NotImplementedError, NoPicture):
            raise EnvfarmError(
                f"{SCREEN} needs an env whose `render` gives a picture, under render_mode "
                "rgb_array, and this one's does not."
            ) from None


class Tasks(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Each episode is of one of `envs`: by its seed in turn, or else at random.

    The observation is a dict of the env's own, and a one-hot `task`. `info["task"]` is its number.
    """

    def __init__(self, envs: Sequence[Simulator]) -> None:
        super().__init__(first := envs[0])
        for place, env in enumerate(envs):
            if (repr(env.observation_space), repr(env.action_space)) != (
                repr(first.observation_space),
                repr(first.action_space),
            ):
                raise EnvfarmError(
                    f"Task {place} has other spaces than task 0. Give {TASKS} that keep them alike."
                )
        self._envs, self._task = envs, 0
        self._rng = np.random.default_rng()
        parts = {"observation": first.observation_space, "task": spaces.Box(0, 1, (len(envs),))}
        self.observation_space = spaces.Dict(parts)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        if seed is not None:
            self._rng = np.random.default_rng(seed)
        self._task = int(self._rng.integers(2**31) if seed is None else seed) % len(self._envs)
        self.env = self._envs[self._task]
        own_seed = int(self._rng.integers(2**31)) if seed is None else seed
        observation, info = self.env.reset(seed=own_seed, options=options)
        return self._labelled(observation), {**info, "task": self._task}

    def step(self, action: Any) -> Step:
        observation, reward, terminated, truncated, info = self.env.step(action)
        labelled = self._labelled(observation)
        return labelled, reward, terminated, truncated, {**info, "task": self._task}

    def close(self) -> None:
        for env in self._envs:
            env.close()

    def _labelled(self, observation: Any) -> dict[str, Any]:
        task = np.eye(len(self._envs), dtype=np.float32)[self._task]
        return {"observation": observation, "task": task}


def task_args(value: Any) -> list[dict[str, Any]]:
    """The checked value of that argument."""
    if not (
        isinstance(value, list | tuple)
        and 0 < len(value) <= MOST_TASKS
        and all(isinstance(args, dict) and not args.keys() & {SCREEN, TASKS} for args in value)
    ):
        raise EnvfarmError(
            f"{TASKS} must list from 1 to {MOST_TASKS} tables of the env's own arguments, as in "
            f"""'{TASKS}=[{{"level": 1}}, {{"level": 2}}]'."""
        )
    return list(value)


def task_count(layout: Layout) -> int:
    """How many of the last features say which task it is."""
    last = layout.leaves[-1]
    return last.size if last.path == ("task",) and len(layout.leaves) > 1 else 0
