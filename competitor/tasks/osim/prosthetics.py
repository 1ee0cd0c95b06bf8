"""AI for Prosthetics (NeurIPS 2018), by the rules of osim-rl 2.1."""

import math
from collections.abc import Iterator
from itertools import repeat
from typing import Any

import numpy as np

from competitor.tasks.osim import scene
from competitor.tasks.osim.env import Folder, MuscleEnv, argument, choice
from competitor.tasks.osim.nesting import NestedReader, space_of
from competitor.tasks.osim.twin.simulation import SUBSTEPS
from envfarm.envs.skip import Step

# By `model` and `prosthetic`. The competition used the first.
MODELS = {
    ("3D", True): "gait14dof22musc_pros_20180507.osim",
    ("3D", False): "gait14dof22musc_20170320.osim",
    ("2D", True): "gait14dof22musc_planar_pros_20180507.osim",
    ("2D", False): "gait14dof22musc_planar_20170320.osim",
}
LOWEST_PELVIS = 0.6  # m
ROUND_1_FRAMES = 300
ROUND_1_SPEED = 3.0  # m/s


def target_velocities(rng: np.random.Generator) -> Iterator[tuple[float, float, float]]:
    """Round 2's target at each frame. Its speed and heading jump about every 300 frames."""
    speed, heading = 1.25, 0.0
    while True:
        velocity = speed * math.cos(heading), 0.0, speed * math.sin(heading)
        yield from repeat(velocity, rng.poisson(300))
        speed += rng.uniform(-0.5, 0.5)
        heading += rng.uniform(-math.pi / 8, math.pi / 8)


class Prosthetics(MuscleEnv):
    """Move at a given velocity, on a prosthetic right leg.

    `difficulty` 0 is round 1: 3 m/s for 300 frames. 1 is round 2: follow `target_vel` for 1,000.
    """

    def __init__(
        self,
        difficulty: int = 0,
        model: str = "3D",
        prosthetic: bool = True,
        integrator: str = "merson",
        integrator_accuracy: float = 5e-5,
        model_dir: Folder = None,
        render_mode: str | None = None,
        engine: str = "opensim",
        substeps: int = SUBSTEPS,
        push: float = 0.0,
        vary_strength: float = 0.0,
        knee_penalty: float = 0.0,
        chatter_penalty: float = 0.0,
    ) -> None:
        self.difficulty = argument("difficulty", difficulty, int, 0, 1)
        choice("model", model, "3D", "2D")
        choice("prosthetic", prosthetic, True, False)
        super().__init__(
            MODELS[model, prosthetic],
            model_dir,
            integrator,
            integrator_accuracy,
            render_mode,
            engine,
            substeps,
        )
        self._harden(push, vary_strength, knee_penalty, chatter_penalty)
        self._read = NestedReader(self.simulation)
        self._targets = target_velocities(self.np_random)
        self.observation_space = space_of(self._observe())

    def _begin(self) -> dict[str, Any]:
        self._targets = target_velocities(self.np_random)
        self.simulation.set_strengths(self._draw_strengths())
        self.simulation.start(equilibrate=True)
        return self._observe()

    def _observe(self) -> dict[str, Any]:
        observation = self._read()
        if self.difficulty:
            observation["target_vel"] = np.array(next(self._targets))
        return observation

    def _judge(self) -> Step:
        observation = self._observe()
        vx, _, vz = observation["body_vel"]["pelvis"].tolist()
        effort = sum(float(muscle["activation"]) ** 2 for muscle in observation["muscles"].values())
        if self.difficulty:
            target_x, _, target_z = observation["target_vel"].tolist()
            error = (vx - target_x) ** 2 + (vz - target_z) ** 2
            reward = 10 - error - 0.001 * effort
        else:
            error = (vx - ROUND_1_SPEED) ** 2
            reward = 9 - error
        fell = bool(observation["body_pos"]["pelvis"][1] < LOWEST_PELVIS)
        over = not self.difficulty and self.simulation.frames >= ROUND_1_FRAMES
        return observation, reward, fell, over, {"velocity_error": error, "effort": effort}

    def _draw(self) -> np.ndarray:
        return scene.walker(self.simulation)
