"""Several simulators in one process: copies of an env, or the parts of a vector env."""

import warnings
from collections import deque
from collections.abc import Callable, Mapping
from copy import deepcopy
from typing import Any

import numpy as np
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space, concatenate, create_empty_array, iterate

from envfarm.envs.simulator import Simulator, takes
from envfarm.envs.skip import Step
from envfarm.errors import EnvfarmError

_FINAL = ("final_obs", "final_info")


class Flock:
    """Copies, each of which steps by itself."""

    seeded = True  # a reset begins the episode of its seed

    def __init__(self, simulators: list[Simulator]) -> None:
        self.simulators = simulators
        self.is_worn: Callable[[], bool] = lambda: False  # and should begin no further episode

    def is_ready(self, place: int) -> bool:
        """Whether that simulator can be reset, without the others having to step."""
        return True

    def announce(self, places: list[int], actions: Any) -> None:
        """What those simulators are about to be stepped with, each for the same frames."""

    def forget(self) -> None:
        """Its episodes, for a new lease."""


class Batch(Flock):
    """A vector env, which ends and begins its episodes itself.

    The first part to be stepped steps them all. A reset only takes up a part's episode where it
    is, which with a frame skip may be a few frames after its start. If the part's last episode was
    cut short from outside, that part alone is reset first.
    """

    seeded = False

    def __init__(self, vector: VectorEnv[Any, Any, Any], time_limit: int | None = None) -> None:
        self._vector, count = vector, vector.num_envs
        self._unended: set[int] = set()  # the parts that are still in an episode that was followed
        self._mode = AutoresetMode(vector.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))
        self._observations = batch_space(vector.single_observation_space, count)
        self._actions = [vector.single_action_space.sample()] * count
        self._steps: list[deque[Step] | None] = [None] * count  # of the episodes that are followed
        self._now: list[Any] = []  # each observation with its info; None between two episodes
        parts = (_Part(self, vector, place) for place in range(count))
        super().__init__([Simulator(part, time_limit) for part in parts])

    def is_ready(self, place: int) -> bool:
        return not self._now or self._now[place] is not None

    def announce(self, places: list[int], actions: Any) -> None:
        for place, action in zip(places, actions, strict=True):
            self._actions[place] = action

    def forget(self) -> None:
        self._now, self._steps = [], [None] * len(self._steps)

    def restart(self, seed: int | None) -> None:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "EnvPool seeds are fixed")
            self._now = self._rows(*self._vector.reset(seed=seed))
        self._unended.clear()

    def follow(self, place: int, seed: int | None) -> tuple[Any, dict[str, Any]]:
        if not self._now:
            self.restart(seed)
        if self._now[place] is None:
            self._advance()
        elif place in self._unended:
            self._reset(place)
        self._unended.add(place)
        self._steps[place] = deque()
        return self._now[place]

    def _reset(self, place: int) -> None:
        vector: Any = self._vector
        if takes(vector.reset, "env_id", or_any=False):  # as EnvPool's does
            self._now[place] = self._rows(*vector.reset(env_id=np.array([place], np.int32)))[0]
            return
        mask = np.arange(len(self._now)) == place
        rows = self._rows(*vector.reset(options={"reset_mask": mask}))
        # One that knows no mask has reset all of its parts, and their steps would be false.
        for old, new, chosen in zip(self._now, rows, mask, strict=True):
            if old and not chosen and not data_equivalence(old[0], new[0], exact=True):
                raise EnvfarmError(
                    "The vector env cannot reset one part alone, so its episodes cannot be cut. "
                    "Let it end them itself, or have its `reset` honour options['reset_mask']."
                )
        self._now[place] = rows[place]

    def next_step(self, place: int) -> Step:
        steps = self._steps[place]
        assert steps is not None
        if not steps:
            self._advance()
        return steps.popleft()

    def _advance(self) -> None:
        vector, space = self._vector, self._vector.single_action_space
        empty: Any = create_empty_array(space, vector.num_envs)
        actions = concatenate(space, self._actions, empty)
        observations, *columns, infos = vector.step(actions)
        rows = self._rows(observations, infos)
        outcomes = list(zip(*(np.asarray(column).tolist() for column in columns), strict=True))
        ended = np.zeros(len(rows), bool)
        for place, (reward, terminated, truncated) in enumerate(outcomes):
            if self._now[place] is None:  # this step was its reset
                continue
            observation, info = rows[place]
            if terminated or truncated:
                ended[place] = True
                self._unended.discard(place)
                if self._mode is AutoresetMode.SAME_STEP:
                    observation, info = infos["final_obs"][place], _row(infos["final_info"], place)
                else:
                    rows[place] = None
            # One that nobody reads any more must not grow.
            if (steps := self._steps[place]) is not None and len(steps) < 1000:
                steps.append((observation, reward, terminated, truncated, info))
        if self._mode is AutoresetMode.DISABLED and ended.any():
            again = self._rows(*vector.reset(options={"reset_mask": ended}))
            rows = [old or new for old, new in zip(rows, again, strict=True)]
        self._now = rows

    def _rows(self, observations: Any, infos: Mapping[str, Any]) -> list[Any]:
        """Copies, since a vector env may write its next step into the same arrays."""
        if isinstance(observations, np.ndarray):
            each: Any = observations.copy()
        else:
            each = iterate(self._observations, deepcopy(observations))
        return [(one, _row(infos, place)) for place, one in enumerate(each)]


def _row(infos: Mapping[str, Any], place: int) -> dict[str, Any]:
    row = {}
    for key, column in infos.items():
        if key in _FINAL or key.startswith("_"):
            continue
        if (mask := infos.get(f"_{key}")) is None or mask[place]:
            if isinstance(column, Mapping):
                row[key] = _row(column, place)
            elif np.ndim(column):
                row[key] = column[place]
    return row


class _Part:
    def __init__(self, batch: Batch, vector: VectorEnv[Any, Any, Any], place: int) -> None:
        self.env, self._batch, self._place = vector, batch, place
        self.action_space = vector.single_action_space
        self.observation_space = vector.single_observation_space

    def reset(self, seed: int | None = None) -> tuple[Any, dict[str, Any]]:
        return self._batch.follow(self._place, seed)

    def step(self, action: Any) -> Step:
        return self._batch.next_step(self._place)

    def close(self) -> None:
        if not self._place:
            self.env.close()


class First(_Part):
    """A vector env as a single env: its first part, whose actions all the others repeat."""

    def __init__(self, vector: VectorEnv[Any, Any, Any]) -> None:
        super().__init__(Batch(vector), vector, 0)
        self.metadata = {k: v for k, v in vector.metadata.items() if k != "autoreset_mode"}
        self.render_mode = vector.render_mode
        terms = getattr(vector.spec, "config", vector.spec)  # the first is EnvPool's
        self.time_limit: int | None = getattr(terms, "max_episode_steps", None)

    def reset(self, seed: int | None = None) -> tuple[Any, dict[str, Any]]:
        self._batch.restart(seed)
        return super().reset()

    def step(self, action: Any) -> Step:
        count = self.env.num_envs
        self._batch.announce(list(range(count)), [action] * count)
        return super().step(action)

    def render(self) -> Any:
        pictures = self.env.render()
        return None if pictures is None else pictures[0]
