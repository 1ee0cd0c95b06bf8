"""What the OpenSim tasks share: excitations in, one frame of integration, and a picture."""

import math
import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from importlib.util import find_spec
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box

from competitor.errors import SettingsError
from competitor.settings import number
from competitor.tasks.osim.engine import FRAME_SECONDS, Engine
from competitor.tasks.osim.hardships import Hardships
from competitor.tasks.osim.install import import_opensim, model_file
from competitor.tasks.osim.simulation import INTEGRATORS, Simulation
from competitor.tasks.osim.twin.simulation import SUBSTEPS, Twin
from envfarm.envs.skip import Step
from envfarm.errors import EnvfarmError

Folder = str | os.PathLike[str] | None


class MuscleEnv(gymnasium.Env[Any, np.ndarray], ABC):
    """An action excites each of the muscles in `action_names`, and is clipped to [0, 1]."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": round(1 / FRAME_SECONDS)}  # noqa: RUF012

    def __init__(
        self,
        model: str,
        model_dir: Folder,
        integrator: str,
        accuracy: float,
        render_mode: str | None,
        engine: str = "opensim",
        substeps: int = SUBSTEPS,
        balls: int = 0,
        soles: Sequence[str] = (),
    ) -> None:
        if render_mode not in (None, "rgb_array"):
            raise EnvfarmError(
                f"The OpenSim tasks have no render_mode {render_mode!r}: they open no window. "
                "Use 'rgb_array', as `competitor play --video agent.mp4` does."
            )
        choice("integrator", integrator, *INTEGRATORS)
        accuracy = argument("integrator_accuracy", accuracy, float, 1e-12, 0.1)
        choice("engine", engine, "opensim", "twin")
        substeps = argument("substeps", substeps, int, 1, 10_000)
        if engine == "opensim" or not find_spec("opensim"):
            import_opensim()  # its message installs the models too, so it comes first
        self.render_mode = render_mode
        path = model_file(model, model_dir)
        self.simulation: Engine = (
            Twin(path, substeps, balls, soles)
            if engine == "twin"
            else Simulation(path, integrator, accuracy, balls, soles)
        )
        self._hardships: Hardships | None = None
        self.action_names = list(self.simulation.muscle_names)
        self.action_space = Box(0, 1, (len(self.action_names),), np.float32)

    def _harden(
        self, push: float, vary_strength: float, knee_penalty: float, chatter_penalty: float
    ) -> None:
        amounts = (
            argument("push", push, float, 0, 10),
            argument("vary_strength", vary_strength, float, 0, 0.5),
            argument("knee_penalty", knee_penalty, float, 0, 1e6),
            argument("chatter_penalty", chatter_penalty, float, 0, 1e6),
        )
        self._hardships = Hardships(self.simulation, *amounts) if any(amounts) else None

    def _draw_strengths(self) -> np.ndarray:
        if self._hardships:
            return self._hardships.begin(self.np_random)
        return np.ones(len(self.action_names))

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        return self._begin(), {}

    def step(self, action: Any) -> Step:
        self._require_episode()
        excitations = np.asarray(action, np.float64)
        clipped = np.minimum(np.maximum(excitations, 0.0), 1.0)  # quicker than `clip`
        if clipped.shape != self.action_space.shape or math.isnan(clipped.dot(clipped)):
            raise ValueError(
                f"An action is {len(self.action_names)} numbers from 0 to 1, not {action!r:.300}."
            )
        if not self._hardships:
            self.simulation.advance(clipped)
            return self._judge()
        self._hardships.disturb()
        self.simulation.advance(clipped)
        observation, reward, fell, over, info = self._judge()
        info["real_reward"] = reward
        return observation, reward - self._hardships.penalty(), fell, over, info

    def render(self) -> Any:
        if not self.render_mode:
            return None
        self._require_episode()
        return self._draw()

    def _require_episode(self) -> None:
        # Outside one, the state is memory that OpenSim may have freed.
        if not self.simulation.running:
            raise gymnasium.error.ResetNeeded("Call `reset` first, and again after a fault.")

    @abstractmethod
    def _begin(self) -> Any:
        """Draw the episode's conditions from `np_random`, start, and return the observation."""

    @abstractmethod
    def _judge(self) -> Step:
        """The outcome of the frame that has just been integrated."""

    @abstractmethod
    def _draw(self) -> np.ndarray:
        """A picture of the present state."""


def argument(name: str, value: Any, kind: type, low: float, high: float) -> Any:
    """A number within bounds, or the kind of error whose message a farm passes on as it is."""
    try:
        return number(name, value, kind, low, high)
    except SettingsError as error:
        raise EnvfarmError(str(error)) from None


def choice(name: str, value: Any, *options: Any) -> None:
    if value not in options:
        raise EnvfarmError(f"{name} must be {' or '.join(map(str, options))}, not {value!r}.")
