"""What a task asks of whatever integrates its model: OpenSim itself, or the twin."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from envfarm.envs.layout import Leaf
from envfarm.errors import EnvfarmError

FRAME_SECONDS = 0.01
BALL_DISSIPATION = 1e-5  # s/m

# The keys of the 2018 competition's nested observation, which names every value here.
JOINT_KINDS = ("joint_pos", "joint_vel", "joint_acc")
BODY_KINDS = ("body_pos", "body_vel", "body_acc", "body_pos_rot", "body_vel_rot", "body_acc_rot")
MUSCLE_VALUES = ("activation", "fiber_length", "fiber_velocity", "fiber_force")

Probe = Callable[[], np.ndarray]  # returns a new array each time


class Ball(NamedTuple):
    """A ball fixed in the ground, with no friction. In metres."""

    x: float
    y: float
    radius: float

    @property
    def stiffness(self) -> float:
        return 1e6 / self.radius


class Figure(NamedTuple):
    """What there is to draw, as points in the ground's frame."""

    bodies: dict[str, np.ndarray]
    soles: dict[str, np.ndarray]  # the underside of each contact sphere
    muscles: dict[str, tuple[float, np.ndarray]]  # each one's activation and path


class Engine(Protocol):
    muscle_names: list[str]
    limit_names: list[str]  # of the forces that stand for ligaments
    leaves: list[Leaf]  # all that can be probed
    frames: int  # since the start

    @property
    def running(self) -> bool:
        """Whether an episode has started, and its integration has not failed."""

    def place_balls(self, balls: Sequence[Ball]) -> None:
        """As many as the engine was built with. Call `start` next."""

    def set_strengths(self, shares: np.ndarray) -> None:
        """Each muscle's share of its force in the model file. Call `start` next."""

    def start(self, equilibrate: bool) -> None:
        """Take the model's default pose. `equilibrate` balances each fibre against its tendon."""

    def advance(self, excitations: np.ndarray) -> None:
        """Integrate for one frame. After a `SimulatorFault`, only `start` is of use."""

    def push(self, joint: str, changes: np.ndarray) -> None:
        """Add to the speed of each of the joint's coordinates, unless locked. `advance` next."""

    def probe(self, names: Sequence[str]) -> Probe:
        """A reader of the present values of these, such as `body_pos.head[1]`."""

    def figure(self) -> Figure: ...


def places_of(names: Sequence[str], leaves: Sequence[Leaf]) -> np.ndarray:
    """Where the named values are, when the leaves are laid end to end."""
    known = {name: i for i, name in enumerate(name for leaf in leaves for name in leaf.names())}
    if missing := [name for name in names if name not in known]:
        raise EnvfarmError(
            f"The task reads {missing[0]}, which this model lacks. An edited model must keep the "
            "names of the original's parts."
        )
    return np.array([known[name] for name in names], int)
