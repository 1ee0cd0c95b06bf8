"""Hindsight replay (arXiv 1707.01495). Goals are relabelled on the farm, where the env is.

Each step gets `count` relabels: a goal, then the reward and the terminal flag under that goal.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from competitor.errors import SettingsError
from envfarm.envs.layout import Layout
from envfarm.envs.simulator import Simulator
from envfarm.errors import EnvfarmError, SimulatorFault


class Goals:
    """Where a Gymnasium goal env's goals lie in the flat observation."""

    def __init__(self, layout: Layout) -> None:
        ends = np.cumsum([leaf.size for leaf in layout.leaves]).tolist()
        found = {
            leaf.path: (slice(end - leaf.size, end), leaf.shape)
            for leaf, end in zip(layout.leaves, ends, strict=True)
            if not leaf.choices
        }
        achieved, desired = (found.get((f"{kind}_goal",)) for kind in ("achieved", "desired"))
        if not (achieved and desired and achieved[1] == desired[1]):
            raise SettingsError(
                "--hindsight needs a goal env, whose observation is a dict with the arrays "
                "`achieved_goal` and `desired_goal`, of one shape. Leave it out for this env."
            )
        self.achieved, self.desired, self.shape = achieved[0], desired[0], desired[1]
        self.size = self.desired.stop - self.desired.start


class Relabeller:
    def __init__(self, simulator: Simulator, layout: Layout, strategy: str, count: int) -> None:
        self._goals = Goals(layout)
        self._strategy, self._count = strategy, count
        if not (reward := _method(simulator, "compute_reward")):
            raise EnvfarmError(
                "--hindsight needs the env's `compute_reward(achieved_goal, desired_goal, info)`, "
                "and it has none. Add that, or leave --hindsight out."
            )
        self._reward, self._terminated = reward, _method(simulator, "compute_terminated")

    def __call__(
        self,
        frames: np.ndarray,
        infos: list[dict[str, Any]],
        terminated: bool,
        rng: np.random.Generator,
    ) -> np.ndarray:
        """[steps, count, goal + 2], from the frame and the info after each step."""
        steps, shape = len(frames), self._goals.shape
        achieved = frames[:, self._goals.achieved]
        earliest = np.arange(steps) if self._strategy == "future" else np.full(steps, steps - 1)
        picks = rng.integers(earliest[:, None], steps, (steps, self._count))
        outcomes = np.zeros((steps, self._count, 2), np.float32)
        # Success ends an episode only under the goal that it was for; a fall does under any.
        outcomes[-1, :, 1] = terminated and not np.all(infos[-1].get("is_success", False))
        for (step, slot), pick in np.ndenumerate(picks):
            pair = achieved[step].reshape(shape), achieved[pick].reshape(shape), infos[step]
            outcomes[step, slot, 0] = np.asarray(self._reward(*pair)).item()
            if self._terminated:
                outcomes[step, slot, 1] = np.all(self._terminated(*pair))
        if not np.isfinite(outcomes).all():
            raise SimulatorFault("`compute_reward` gave a reward that is NaN or infinite.")
        return np.concatenate([achieved[picks], outcomes], -1)


def _method(simulator: Simulator, name: str) -> Callable[..., Any] | None:
    return next(filter(callable, (getattr(layer, name, None) for layer in simulator.layers)), None)
