"""Learning to Run (NIPS 2017), by the rules of osim-rl 1.5."""

import math

import numpy as np
from gymnasium.spaces import Box

from competitor.tasks.osim import scene
from competitor.tasks.osim.engine import Ball as Obstacle
from competitor.tasks.osim.env import Folder, MuscleEnv, argument
from competitor.tasks.osim.twin.simulation import SUBSTEPS
from envfarm.envs.skip import Step

MODEL = "gait9dof18musc.osim"
LOWEST_PELVIS = 0.65  # m
LIGAMENT_WEIGHT = 1e-7
MOST_OBSTACLES = 20
CROWDED = 5.0  # m, up to which obstacles may lie close together

JOINTS = ("hip_r", "knee_r", "ankle_r", "hip_l", "knee_l", "ankle_l")
_BODIES = ("head", "pelvis", "torso", "toes_l", "toes_r", "talus_l", "talus_r")
PSOAS = ("iliopsoas_l", "iliopsoas_r")
_SOLES = ("r_heel", "l_heel", "r_toe", "l_toe")
_NONE_AHEAD = (100.0, 0.0, 0.0)

# Spelled as the same values are in the nested observation of `OsimProsthetics-v0`.
_PROBED = (
    *(f"joint_{kind}.ground_pelvis[{i}]" for kind in ("pos", "vel") for i in range(3)),
    *(f"joint_{kind}.{joint}[0]" for kind in ("pos", "vel") for joint in JOINTS),
    *(f"misc.mass_center_{kind}[{i}]" for kind in ("pos", "vel") for i in range(2)),
    *(f"body_pos.{body}[{i}]" for body in _BODIES for i in range(2)),
)
NAMES = (
    *_PROBED,
    *(f"strength.{muscle}" for muscle in PSOAS),
    *(f"obstacle.{part}" for part in ("distance", "height", "radius")),
)


def draw_obstacles(rng: np.random.Generator, count: int) -> list[Obstacle]:
    """Three lie between 1 and 5 m. The rest follow at gaps of 2 to 4 m, and are sunk less."""
    obstacles, far = [], CROWDED
    for index in range(count):
        if index < 3:
            x, lowest = rng.uniform(1, CROWDED), -0.25
        else:
            far += rng.uniform(2, 4)
            x, lowest = far, -0.05
        radius = 0.05 + rng.exponential(0.05)
        obstacles.append(Obstacle(x, rng.uniform(lowest, 0.25) * radius, radius))
    return sorted(obstacles)


class Run(MuscleEnv):
    """Run as far as possible in ten seconds, in a plane.

    `difficulty` 0 is level ground, 1 adds `max_obstacles` balls, and 2 also varies each psoas.
    """

    def __init__(
        self,
        difficulty: int = 2,
        max_obstacles: int = 3,
        integrator: str = "merson",
        integrator_accuracy: float = 1e-3,
        model_dir: Folder = None,
        render_mode: str | None = None,
        engine: str = "opensim",
        substeps: int = SUBSTEPS,
        push: float = 0.0,
        vary_strength: float = 0.0,
        knee_penalty: float = 0.0,
        chatter_penalty: float = 0.0,
        obstacle_size: float = 1.0,
    ) -> None:
        self.difficulty = argument("difficulty", difficulty, int, 0, 2)
        count = argument("max_obstacles", max_obstacles, int, 0, MOST_OBSTACLES)
        self._size = argument("obstacle_size", obstacle_size, float, 0.01, 2)
        count = count if self.difficulty else 0
        super().__init__(
            MODEL,
            model_dir,
            integrator,
            integrator_accuracy,
            render_mode,
            engine,
            substeps,
            count,
            _SOLES,
        )
        self._harden(push, vary_strength, knee_penalty, chatter_penalty)
        self.observation_names = list(NAMES)
        self.observation_space = Box(-np.inf, np.inf, (len(NAMES),), np.float64)
        self.obstacles: list[Obstacle] = []
        self._obstacle_count = count
        self._read = self.simulation.probe(_PROBED)
        self._ligaments = self.simulation.probe(
            [f"forces.{limit}[0]" for limit in self.simulation.limit_names]
        )
        self.psoas = [self.action_names.index(name) for name in PSOAS]

    def _begin(self) -> np.ndarray:
        rng = self.np_random
        drawn, size = draw_obstacles(rng, self._obstacle_count), self._size
        self.arrange([Obstacle(x, size * y, size * radius) for x, y, radius in drawn])
        varied = self.difficulty == 2
        self.set_off([max(rng.normal(1, 0.1), 0.5) if varied else 1.0 for _ in PSOAS])
        return self.observe()

    def arrange(self, obstacles: list[Obstacle]) -> None:
        """As many as `max_obstacles`, with the nearest first."""
        self.obstacles = obstacles
        self.simulation.place_balls(obstacles)

    def set_off(self, psoas: list[float]) -> None:
        """Take the first pose, with these strengths."""
        self.strengths = psoas
        shares = self._draw_strengths()
        shares[self.psoas] *= psoas
        self.simulation.set_strengths(shares)
        self.simulation.start(equilibrate=False)

    def observe(self) -> np.ndarray:
        values = self._read()
        self._x, self._height = values[1:3].tolist()
        ahead = ((x - self._x, y, r) for x, y, r in self.obstacles if x + r >= self._x)
        return np.concatenate((values, (*self.strengths, *next(ahead, _NONE_AHEAD))))

    def _judge(self) -> Step:
        before = self._x
        observation = self.observe()
        advance = self._x - before
        strain = math.hypot(*self._ligaments().tolist())
        info = {"advance": advance, "ligament_force": strain}
        fell = self._height < LOWEST_PELVIS
        return observation, advance - LIGAMENT_WEIGHT * strain, fell, False, info

    def _draw(self) -> np.ndarray:
        return scene.walker(self.simulation, self.obstacles)
