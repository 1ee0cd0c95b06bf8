"""Farm envs for Stable-Baselines3, whose `VecEnv` is not Gymnasium's. It needs that package."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode

from competitor.errors import CompetitorError
from envfarm.client.farmer import Farmer

try:
    from stable_baselines3.common.vec_env import VecEnv
except ImportError:
    raise CompetitorError("This needs a package: pip install stable-baselines3") from None


class FarmVecEnv(VecEnv):
    """`count` leased envs. `options` are those of `envfarm.client.vector.FarmVectorEnv`."""

    def __init__(self, farmer: Farmer, env_id: str | None, count: int, **options: Any) -> None:
        self.envs = envs = farmer.acq_vector(
            env_id, count, autoreset_mode=AutoresetMode.SAME_STEP, **options
        )
        super().__init__(count, envs.single_observation_space, envs.single_action_space)

    def reset(self) -> Any:
        starts = {i: (seed, self._options[i] or None) for i, seed in enumerate(self._seeds)}
        outcomes = self.envs.reset_each(starts)
        self._reset_seeds()
        self._reset_options()
        self.reset_infos = [outcome.info for outcome in outcomes.values()]
        return self.envs.stacked(outcomes.values())

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions

    def step_wait(self) -> Any:
        outcomes = self.envs.step_each(self._actions).values()
        infos = []
        for i, outcome in enumerate(outcomes):
            info = outcome.info
            if final := outcome.final:
                self.reset_infos[i] = info
                info = final["final_info"] | {"terminal_observation": final["final_obs"]}
            timed_out = bool(outcome.truncated and not outcome.terminated)
            infos.append(info | {"TimeLimit.truncated": timed_out})
        rewards = np.array([outcome.reward for outcome in outcomes], np.float32)
        dones = np.array([outcome.final is not None for outcome in outcomes])
        return self.envs.stacked(outcomes), rewards, dones, infos

    def get_images(self) -> Sequence[np.ndarray | None]:
        return self.envs.render()

    def close(self) -> None:
        self.envs.close()

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        if attr_name not in ("render_mode", "metadata"):
            raise _remote(attr_name)
        return [getattr(self.envs, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        raise _remote(attr_name)

    def env_method(self, method_name: str, *args: Any, **options: Any) -> list[Any]:
        raise _remote(method_name)

    def env_is_wrapped(self, wrapper_class: Any, indices: Any = None) -> list[bool]:
        return [False for _ in self._get_indices(indices)]


def _remote(name: str) -> AttributeError:
    return AttributeError(
        f"A farm does not expose its env's {name!r}. Put what you need in `info`."
    )
