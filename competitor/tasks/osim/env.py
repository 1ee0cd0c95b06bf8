"""What the OpenSim tasks share: excitations in, one frame of integration, and a picture."""

import os
from abc import ABC, abstractmethod
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box

from competitor.errors import SettingsError
from competitor.settings import number
from competitor.tasks.osim.install import import_opensim, model_file
from competitor.tasks.osim.simulation import FRAME_SECONDS, INTEGRATORS, Simulation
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
    ) -> None:
        if render_mode not in (None, "rgb_array"):
            raise EnvfarmError(
                f"The OpenSim tasks have no render_mode {render_mode!r}: they open no window. "
                "Use 'rgb_array', as `competitor play --video agent.mp4` does."
            )
        choice("integrator", integrator, *INTEGRATORS)
        accuracy = argument("integrator_accuracy", accuracy, float, 1e-12, 0.1)
        import_opensim()  # its message installs the models too, so it comes first
        self.render_mode = render_mode
        self.simulation = Simulation(model_file(model, model_dir), integrator, accuracy)
        self.action_names = list(self.simulation.muscles)
        self.action_space = Box(0, 1, (len(self.action_names),), np.float32)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        return self._begin(), {}

    def step(self, action: Any) -> Step:
        self._require_episode()
        excitations = np.asarray(action, np.float64)
        if excitations.shape != self.action_space.shape or np.isnan(excitations).any():
            raise ValueError(
                f"An action is {len(self.action_names)} numbers from 0 to 1, not {action!r:.300}."
            )
        self.simulation.advance(excitations.clip(0, 1))
        return self._judge()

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
