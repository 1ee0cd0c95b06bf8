"""Learning to Run (NIPS 2017), by the rules of osim-rl 1.5."""

import math
from typing import Any, NamedTuple

import numpy as np
from gymnasium.spaces import Box

from competitor.tasks.osim import scene
from competitor.tasks.osim.env import Folder, MuscleEnv, argument
from competitor.tasks.osim.simulation import members
from envfarm.envs.skip import Step

MODEL = "gait9dof18musc.osim"
LOWEST_PELVIS = 0.65  # m
LIGAMENT_WEIGHT = 1e-7
MOST_OBSTACLES = 20

_JOINTS = ("hip_r", "knee_r", "ankle_r", "hip_l", "knee_l", "ankle_l")
_BODIES = ("head", "pelvis", "torso", "toes_l", "toes_r", "talus_l", "talus_r")
_PSOAS = ("iliopsoas_l", "iliopsoas_r")
_SOLES = ("r_heel", "l_heel", "r_toe", "l_toe")
_NONE_AHEAD = (100.0, 0.0, 0.0)

# Spelled as the same values are in the nested observation of `OsimProsthetics-v0`.
_NAMES = (
    *(f"joint_{kind}.ground_pelvis[{i}]" for kind in ("pos", "vel") for i in range(3)),
    *(f"joint_{kind}.{joint}[0]" for kind in ("pos", "vel") for joint in _JOINTS),
    *(f"misc.mass_center_{kind}[{i}]" for kind in ("pos", "vel") for i in range(2)),
    *(f"body_pos.{body}[{i}]" for body in _BODIES for i in range(2)),
    *(f"strength.{muscle}" for muscle in _PSOAS),
    *(f"obstacle.{part}" for part in ("distance", "height", "radius")),
)


class Obstacle(NamedTuple):
    """A ball fixed in the ground, in metres."""

    x: float
    y: float
    radius: float


def draw_obstacles(rng: np.random.Generator, count: int) -> list[Obstacle]:
    """Three lie between 1 and 5 m. The rest follow at gaps of 2 to 4 m, and are sunk less."""
    obstacles, far = [], 5.0
    for index in range(count):
        if index < 3:
            x, lowest = rng.uniform(1, 5), -0.25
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
    ) -> None:
        self.difficulty = argument("difficulty", difficulty, int, 0, 2)
        count = argument("max_obstacles", max_obstacles, int, 0, MOST_OBSTACLES)
        count = count if self.difficulty else 0
        super().__init__(MODEL, model_dir, integrator, integrator_accuracy, render_mode)
        self.observation_names = list(_NAMES)
        self.observation_space = Box(-np.inf, np.inf, (len(_NAMES),), np.float64)
        self.obstacles: list[Obstacle] = []

        opensim, model = self.simulation.opensim, self.simulation.model
        joints = model.getJointSet()
        self._pelvis = [joints.get("ground_pelvis").get_coordinates(i) for i in range(3)]
        self._angles = [joints.get(joint).get_coordinates(0) for joint in _JOINTS]
        self._bodies = [model.getBodySet().get(body) for body in _BODIES]
        limits = map(opensim.CoordinateLimitForce.safeDownCast, members(model.getForceSet()))
        self._ligaments = [limit for limit in limits if limit is not None]
        self._psoas = [self.simulation.muscles[name] for name in _PSOAS]
        self._full_forces = [muscle.getMaxIsometricForce() for muscle in self._psoas]
        self._balls = [self._add_ball(f"obstacle_{i}") for i in range(count)]

    def _add_ball(self, name: str) -> tuple[Any, Any]:
        opensim, model = self.simulation.opensim, self.simulation.model
        ball = opensim.ContactSphere(0.1, opensim.Vec3(0), model.getGround(), name)
        model.addContactGeometry(ball)
        contact = opensim.HuntCrossleyForce()
        contact.setName(f"{name}_contact")
        for geometry in (name, *_SOLES):
            contact.addGeometry(geometry)
        contact.setDissipation(1e-5)
        contact.setStaticFriction(0)
        contact.setDynamicFriction(0)
        contact.setViscousFriction(0)
        model.addForce(contact)
        return ball, contact

    def _begin(self) -> np.ndarray:
        rng = self.np_random
        self.obstacles = draw_obstacles(rng, len(self._balls))
        for (ball, contact), (x, y, radius) in zip(self._balls, self.obstacles, strict=True):
            ball.set_location(self.simulation.opensim.Vec3(x, y, 0))
            ball.setRadius(radius)
            contact.setStiffness(1e6 / radius)
        varied = self.difficulty == 2
        self._strengths = [max(rng.normal(1, 0.1), 0.5) if varied else 1.0 for _ in _PSOAS]
        for muscle, full, share in zip(
            self._psoas, self._full_forces, self._strengths, strict=True
        ):
            muscle.setMaxIsometricForce(full * share)
        self.simulation.start(equilibrate=False)
        return self._observe()

    def _observe(self) -> np.ndarray:
        model, state = self.simulation.model, self.simulation.state
        model.realizeVelocity(state)
        values = []
        for coordinates in (self._pelvis, self._angles):
            values += [coordinate.getValue(state) for coordinate in coordinates]
            values += [coordinate.getSpeedValue(state) for coordinate in coordinates]
        self._x, self._height = values[1:3]
        for vector in (
            model.calcMassCenterPosition(state),
            model.calcMassCenterVelocity(state),
            *(body.getPositionInGround(state) for body in self._bodies),
        ):
            values += vector.get(0), vector.get(1)
        ahead = ((x - self._x, y, r) for x, y, r in self.obstacles if x + r >= self._x)
        return np.array([*values, *self._strengths, *next(ahead, _NONE_AHEAD)])

    def _judge(self) -> Step:
        before = self._x
        observation = self._observe()
        advance = self._x - before
        state = self.simulation.state
        strain = math.hypot(*(ligament.calcLimitForce(state) for ligament in self._ligaments))
        info = {"advance": advance, "ligament_force": strain}
        fell = self._height < LOWEST_PELVIS
        return observation, advance - LIGAMENT_WEIGHT * strain, fell, False, info

    def _draw(self) -> np.ndarray:
        return scene.walker(self.simulation, self.obstacles)
