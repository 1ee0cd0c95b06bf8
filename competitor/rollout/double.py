"""The learning policy in a game's other seat, so that one episode teaches it both sides."""

import math
from collections.abc import Callable
from copy import copy
from typing import Any

import gymnasium
import numpy as np

from competitor.policy.pipeline import Pipeline
from competitor.rollout.shaping import Shaped
from envfarm.envs.scripted import Act
from envfarm.envs.seat import Seat
from envfarm.envs.skip import Step


class _Echo(gymnasium.Env[Any, Any]):
    """Repeats a step that has been taken, so that it can be shaped as our own are."""

    def __init__(self, innermost: Any) -> None:
        self.innermost = innermost
        self.heard: Any = None

    def reset(self, **options: Any) -> Any:
        return None, {}

    def step(self, action: Any) -> Step:
        return self.heard


class Double:
    """For one episode. `decide` is from a window to an action in [-1, 1]."""

    def __init__(
        self,
        seat: Seat,
        innermost: Any,
        pipeline: Pipeline,
        shaping: dict[str, Any] | None,
        decide: Callable[[np.ndarray], np.ndarray],
    ) -> None:
        self._seat, self._pipeline, self._decide = seat, pipeline, decide
        self._echo = _Echo(innermost)
        self._env = Shaped(self._echo, pipeline.layout, **shaping) if shaping else self._echo
        self._env.reset()
        self._window = pipeline.sight()
        self._first: np.ndarray | None = None
        self._rows: list[tuple[np.ndarray, float, np.ndarray]] = []
        self._frames, self._reward = 0, 0.0  # of the decision that is being held
        self._terminated, self._sound = False, True
        seat.opponent, seat.overhear = self._begin, self._hear

    def _begin(self, env: Any, player: Any) -> Act:
        self._place = place = 1 - self._seat.place
        self._see(self._seat.view(place, self._seat.game.observations[place]))
        self._first = self._seen[-1]
        return self._act

    def _see(self, observation: Any) -> None:
        flat = self._pipeline.layout.flatten(observation)
        self._sound = self._sound and bool(np.isfinite(flat).all())
        self._seen = self._window.push(np.nan_to_num(flat) if not self._sound else flat)

    def _act(self, observation: Any) -> Any:
        if not self._frames:
            self._decision = self._decide(self._seen)
            self._action = self._pipeline.scale(self._decision)
        return self._seat.native(self._place, copy(self._action))

    def _hear(self, step: Step) -> None:
        self._echo.heard = observation, _, terminated, truncated, _ = step
        self._reward += float(self._env.step(self._action)[1])
        self._frames += 1
        if terminated or truncated or self._frames == self._pipeline.skip:
            self._see(observation)
            self._sound = self._sound and math.isfinite(self._reward)
            if self._sound:
                self._rows.append((self._decision, self._reward, self._seen[-1]))
                self._terminated = terminated
            self._frames, self._reward = 0, 0.0

    def notes(self) -> dict[str, Any]:
        """Its steps since the last time, as `Memory.extend` takes them."""
        if not self._rows:
            return {}
        actions, rewards, frames = zip(*self._rows, strict=True)
        steps = [np.array(actions, np.float32), np.array(rewards, np.float32)]
        steps.append(np.array(frames, self._pipeline.dtype))
        first, self._first, self._rows = self._first, None, []
        return {"double": {"first": first, "steps": [*steps, self._terminated]}}
