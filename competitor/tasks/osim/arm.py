"""The reaching arm, by the rules of osim-rl 3.0."""

import math

import numpy as np
from gymnasium.spaces import Box

from competitor.tasks.osim import scene
from competitor.tasks.osim.env import Folder, MuscleEnv
from competitor.tasks.osim.twin.simulation import SUBSTEPS
from envfarm.envs.skip import Step

MODEL = "arm2dof6musc.osim"

_JOINTS = ("r_shoulder", "r_elbow")
_WRIST = "r_radius_styloid"


class Arm(MuscleEnv):
    """Bring the wrist to a target and hold it there, with two joints and six muscles."""

    def __init__(
        self,
        integrator: str = "merson",
        integrator_accuracy: float = 5e-5,
        model_dir: Folder = None,
        render_mode: str | None = None,
        engine: str = "opensim",
        substeps: int = SUBSTEPS,
    ) -> None:
        super().__init__(
            MODEL, model_dir, integrator, integrator_accuracy, render_mode, engine, substeps
        )
        muscles = sorted(self.action_names)
        # Releases of the model put the shoulder at different heights.
        x, y = self.simulation.probe(["body_pos.base[0]", "body_pos.base[1]"])().tolist()
        self.target = self._centre = x, y
        self.observation_names = [
            *(f"target[{i}]" for i in range(2)),
            *(f"joint_{kind}.{joint}[0]" for joint in _JOINTS for kind in ("pos", "vel", "acc")),
            *(f"muscles.{name}.activation" for name in muscles),
            *(f"markers.{_WRIST}.pos[{i}]" for i in range(2)),
        ]
        self.observation_space = Box(-np.inf, np.inf, (len(self.observation_names),), np.float64)
        self._read = self.simulation.probe(self.observation_names[2:])

    def _begin(self) -> np.ndarray:
        below_level = self.np_random.uniform(0, 2 * math.pi / 3)
        reach = self.np_random.uniform(0.3, 0.65)
        x, y = self._centre
        self.target = x + reach * math.cos(below_level), y - reach * math.sin(below_level)
        self.simulation.start(equilibrate=True)
        return self._observe()

    def _observe(self) -> np.ndarray:
        return np.concatenate((self.target, self._read()))

    def _judge(self) -> Step:
        observation = self._observe()
        distance = math.dist(observation[-2:], self.target)
        return observation, 1 - distance**2, False, False, {"distance": distance}

    def _draw(self) -> np.ndarray:
        return scene.arm(self.simulation, _WRIST, self.target)
