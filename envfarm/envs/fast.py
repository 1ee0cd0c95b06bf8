"""fastenv: frame skip, flat observations and actions in [-1, 1], around any env."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box
from gymnasium.utils import RecordConstructorArgs

from envfarm.envs import spaces
from envfarm.envs.actions import ActionScale
from envfarm.envs.layout import Layout
from envfarm.envs.simulator import Simulator
from envfarm.envs.skip import RemoteEnv, Step, hold


class FastEnv(gymnasium.Wrapper[np.ndarray, Any, Any, Any], RecordConstructorArgs):
    """See `fastenv`. Actions that are not a `Box` pass through as they are."""

    def __init__(self, env: Any, skip: int = 1, layout: Layout | None = None) -> None:
        if isinstance(skip, bool) or not isinstance(skip, int | np.integer) or skip < 1:
            raise ValueError(f"The frame skip must be a whole number, 1 or more, not {skip!r}.")
        if not hasattr(env, "step"):
            raise TypeError(f"fastenv needs an env, but got {env!r}.")
        RecordConstructorArgs.__init__(self, skip=skip, layout=layout)  # for `spec.make`
        super().__init__(env if isinstance(env, RemoteEnv | Simulator) else Simulator(env))
        self.skip = int(skip)
        if layout is None and isinstance(env, RemoteEnv):
            layout = spaces.layout_of(env.observation_space, env.example_observation)
        self._layout = layout
        self.scale: ActionScale | None = None
        if isinstance(space := self.env.action_space, Box):
            self.scale = ActionScale(space.low, space.high, space.dtype)
            self.action_space = Box(-1, 1, (self.scale.size,), np.float32)

    @property
    def layout(self) -> Layout:
        """Fixed by the first observation, and until then what the env's space declares.

        If there is no such space, reading this before the first `reset` resets the env.
        """
        layout = self._layout or spaces.declared_layout(self.env.observation_space)
        if layout is None:
            layout = self._layout = Layout.record(self.env.reset()[0])
        return layout

    @property
    def observation_space(self) -> gymnasium.Space[np.ndarray]:
        shape = (self.layout.size,)
        if self._observation_space is None or self._observation_space.shape != shape:
            self._observation_space = Box(-np.inf, np.inf, shape, np.float32)
        return self._observation_space

    @observation_space.setter
    def observation_space(self, space: gymnasium.Space[np.ndarray]) -> None:
        self._observation_space = space

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        if self._layout is None:
            self._layout = spaces.layout_of(self.env.observation_space, observation)
        return self._layout.flatten(observation), info

    def step(self, action: Any) -> Step:
        if self.scale:
            action = self.scale(action)
        if isinstance(self.env, RemoteEnv):
            step = self.env.hold(action, self.skip)
        else:
            step = hold(self.env, action, self.skip)
        return self.layout.flatten(step[0]), *step[1:]

    def rel(self) -> None:
        """Give a leased env back, or close a local one."""
        self.close()


def fastenv(env: Any, skip: int = 1, *, layout: Layout | None = None) -> FastEnv:
    """Wrap `env`, of the old Gym API or the new, local or leased.

    Each step holds its action for `skip` frames; a leased env does so on the farm, in one call.
    Observations are float32 vectors, named by `.layout.names`. Actions are vectors in [-1, 1].
    `info["real_reward"]` is never shaped, and `info["frames"]` counts the frames taken.
    """
    return FastEnv(env, skip, layout)
