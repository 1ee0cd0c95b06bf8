"""The reaching arm, by the rules of osim-rl 3.0."""

import math

import numpy as np
from gymnasium.spaces import Box

from competitor.tasks.osim import scene
from competitor.tasks.osim.env import Folder, MuscleEnv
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
    ) -> None:
        super().__init__(MODEL, model_dir, integrator, integrator_accuracy, render_mode)
        model, muscles = self.simulation.model, sorted(self.action_names)
        self._angles = [model.getJointSet().get(joint).get_coordinates(0) for joint in _JOINTS]
        self._muscles = [self.simulation.muscles[name] for name in muscles]
        self._wrist = model.getMarkerSet().get(_WRIST)
        # Releases of the model put the shoulder at different heights.
        base = model.getBodySet().get("base").getPositionInGround(self.simulation.state)
        self.target = self._centre = base.get(0), base.get(1)
        self.observation_names = [
            *(f"target[{i}]" for i in range(2)),
            *(f"joint_{kind}.{joint}[0]" for joint in _JOINTS for kind in ("pos", "vel", "acc")),
            *(f"muscles.{name}.activation" for name in muscles),
            *(f"markers.{_WRIST}.pos[{i}]" for i in range(2)),
        ]
        self.observation_space = Box(-np.inf, np.inf, (len(self.observation_names),), np.float64)

    def _begin(self) -> np.ndarray:
        below_level = self.np_random.uniform(0, 2 * math.pi / 3)
        reach = self.np_random.uniform(0.3, 0.65)
        x, y = self._centre
        self.target = x + reach * math.cos(below_level), y - reach * math.sin(below_level)
        self.simulation.start(equilibrate=True)
        return self._observe()

    def _observe(self) -> np.ndarray:
        state = self.simulation.state
        self.simulation.model.realizeAcceleration(state)
        values = list(self.target)
        for angle in self._angles:
            values.append(angle.getValue(state))
            values.append(angle.getSpeedValue(state))
            values.append(angle.getAccelerationValue(state))
        values += [muscle.getActivation(state) for muscle in self._muscles]
        wrist = self._wrist.getLocationInGround(state)
        return np.array([*values, wrist.get(0), wrist.get(1)])

    def _judge(self) -> Step:
        observation = self._observe()
        distance = math.dist(observation[-2:], self.target)
        return observation, 1 - distance**2, False, False, {"distance": distance}

    def _draw(self) -> np.ndarray:
        return scene.arm(self.simulation, self._wrist, self.target)
