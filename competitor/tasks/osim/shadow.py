"""A twin that follows an episode of Learning to Run, from its observations alone."""

import numpy as np

from competitor.tasks.osim.engine import Ball
from competitor.tasks.osim.run import JOINTS, LOWEST_PELVIS, NAMES, PSOAS, Run
from competitor.tasks.osim.twin.simulation import Twin

SUBSTEPS = 6
MARGIN = 0.02  # m above a fall, for what the twin gets wrong
REMEMBERED = 3  # obstacles: the one ahead, and those that the trailing foot may still meet
_FAR_AWAY = Ball(-1000, -1000, 0.1)
_SAME_PLACE = 1e-3  # m, well above an observation's rounding

X, HEIGHT = (NAMES.index(f"joint_pos.ground_pelvis[{axis}]") for axis in (1, 2))
_STRENGTHS = [NAMES.index(f"strength.{muscle}") for muscle in PSOAS]
_OBSTACLE = NAMES.index("obstacle.distance")
_POSITIONS, _SPEEDS = (
    [i for i, name in enumerate(NAMES) if name.startswith(kind)]
    for kind in ("joint_pos", "joint_vel")
)


class Shadow:
    """Joints are observed, and muscles are not. So those are known from the actions played on it.

    It knows no obstacle until an observation has shown it.
    """

    def __init__(self) -> None:
        self._run = Run(max_obstacles=REMEMBERED, engine="twin", substeps=SUBSTEPS)
        assert isinstance(self._run.simulation, Twin)
        self.twin = self._run.simulation
        joints = self.twin.blueprint.joints
        self._coordinates = [own for name in ("ground_pelvis", *JOINTS) for own in joints[name]]
        self._seen: list[Ball] = []

    def begin(self, observation: np.ndarray) -> None:
        self._seen.clear()
        self._run.arrange([_FAR_AWAY] * REMEMBERED)
        self._run.set_off(observation[_STRENGTHS].tolist())

    def follow(self, observation: np.ndarray) -> bool:
        """Take up the observed pose. Returns whether a new obstacle has come into sight."""
        self.twin.state["position"][self._coordinates] = observation[_POSITIONS]
        self.twin.state["speed"][self._coordinates] = observation[_SPEEDS]
        # A grader's first observation may have the last episode's strengths and obstacle.
        self._run.strengths = observation[_STRENGTHS].tolist()
        self.twin.state["strength"][self._run.psoas] = self._run.strengths
        distance, height, radius = observation[_OBSTACLE:].tolist()
        x = float(observation[X])
        new = bool(radius) and all(abs(ball.x - x - distance) > _SAME_PLACE for ball in self._seen)
        if new:
            passed = [ball for ball in self._seen if ball.x + ball.radius < x]
            self._seen = [*passed, Ball(x + distance, height, radius)][-REMEMBERED:]
            self._run.arrange([*self._seen, *[_FAR_AWAY] * (REMEMBERED - len(self._seen))])
        return new

    def advance(self, excitations: np.ndarray, frames: int) -> np.ndarray | None:
        """The observation after them, or None if it has fallen."""
        for _ in range(frames):
            self.twin.advance(excitations)
        observation = self._run.observe()
        fell = observation[HEIGHT] < LOWEST_PELVIS + MARGIN
        return None if fell else observation.astype(np.float32)
