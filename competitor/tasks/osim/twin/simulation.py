"""The twin of a model, driven by muscle excitations one frame at a time."""

import ctypes
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from competitor.tasks.osim.engine import (
    BALL_DISSIPATION,
    FRAME_SECONDS,
    Ball,
    Figure,
    Probe,
    places_of,
)
from competitor.tasks.osim.twin import native
from competitor.tasks.osim.twin.blueprint import Unsupported, contact_stiffness
from competitor.tasks.osim.twin.cache import blueprint_of
from competitor.tasks.osim.twin.readings import Readings
from envfarm.envs.layout import Leaf
from envfarm.errors import EnvfarmError, SimulatorFault

SUBSTEPS = 10
# Fibres may start far from equilibrium, and snap towards it within a microsecond. So the first
# frame is taken in parts, each a few times as long as the last.
_FIRST_FRAME = np.diff(FRAME_SECONDS * np.geomspace(1e-6, 1, 10), prepend=0).tolist()


class Twin:
    """An `Engine`. After writing to the arrays in `state`, call `measure`."""

    def __init__(
        self, path: Path, substeps: int = SUBSTEPS, balls: int = 0, soles: Sequence[str] = ()
    ) -> None:
        self._library, self._path, self.substeps = native.library(), path, substeps
        try:
            self.blueprint = blueprint = blueprint_of(path)
            self._add_balls(balls, soles)
            blueprint.check_size()
        except Unsupported as part:
            raise self._refusal(str(part)) from None
        self.muscle_names, self.limit_names = blueprint.muscles, blueprint.limits
        self.model = native.build(blueprint.free, blueprint.gravity, blueprint.tables)
        self._state, self._readings = native.State(), Readings(blueprint)
        self.state = {
            name: np.ctypeslib.as_array(getattr(self._state, name))
            for name, _ in native.State._fields_
        }
        self._whole = np.frombuffer(memoryview(self._state), np.uint8)
        self.leaves = [Leaf(path, place.shape) for path, place in self._readings.places.items()]
        self._excitations = self.state["excitation"][: len(self.muscle_names)]
        self._strengths = np.ones(len(self.muscle_names))
        self._addresses = ctypes.addressof(self.model), ctypes.addressof(self._state)
        self._out = ctypes.addressof(self._readings.pointers)
        self.start(equilibrate=False)
        self.running = False

    def _refusal(self, part: str) -> EnvfarmError:
        return EnvfarmError(
            f"The twin cannot model {part}, in {self._path}. Use `--env-arg engine=opensim`."
        )

    def _add_balls(self, count: int, soles: Sequence[str]) -> None:
        blueprint = self.blueprint
        if count and (missing := [name for name in soles if name not in blueprint.shapes]):
            raise Unsupported(f"obstacles without the contact sphere {missing[0]}")
        self._balls = []  # the rows of each one's shape and material
        for index in range(count):
            shape, _ = blueprint.extend("shapes", [{"link": 0, "body": 0, "radius": 1.0}])
            self._balls.append((shape, len(blueprint.contacts)))
            blueprint.add_contact(
                f"obstacle_{index}_contact",
                {"dissipation": BALL_DISSIPATION, "slip_speed": 1.0},  # it has no friction
                [shape, *map(blueprint.shapes.index, soles)],
            )

    def place_balls(self, balls: Sequence[Ball]) -> None:
        for (shape, material), ball in zip(self._balls, balls, strict=True):
            self.model.shapes[shape].place = ball.x, ball.y, 0
            self.model.shapes[shape].radius = ball.radius
            self.model.materials[material].stiffness = contact_stiffness(ball.stiffness)

    def set_strengths(self, shares: np.ndarray) -> None:
        self._strengths = shares.copy()

    def start(self, equilibrate: bool) -> None:
        start = self.blueprint.start | {"strength": self._strengths.tolist()}
        if equilibrate:
            start["fibre"] = self.blueprint.balanced_fibres
            if len(start["fibre"]) < len(self.muscle_names):
                raise self._refusal("muscles that OpenSim cannot bring into equilibrium")
        for name, array in self.state.items():
            array[:] = 0
            array[: len(start.get(name, ()))] = start.get(name, ())
        self.running, self.frames = True, 0
        self.measure()

    def advance(self, excitations: np.ndarray) -> None:
        self._excitations[:] = excitations
        for seconds in (FRAME_SECONDS,) if self.frames else _FIRST_FRAME:
            if not self._library.twin_advance(*self._addresses, seconds, self.substeps):
                self.running = False
                raise SimulatorFault(
                    f"The twin's state blew up in frame {self.frames + 1}. If this is frequent, "
                    f"give it more substeps than {self.substeps}."
                )
        self.frames += 1
        self.measure()

    def save(self) -> tuple[np.ndarray, int]:
        return self._whole.copy(), self.frames

    def restore(self, saved: tuple[np.ndarray, int]) -> None:
        """The readings stay as they are until the next `advance` or `measure`."""
        self._whole[:], self.frames = saved
        self.running = True

    @property
    def jumps(self) -> int:
        """How often a force jumped in the last frame, as a contact or a path's point switched."""
        return self._state.jumps[0]

    def measure(self) -> None:
        self._library.twin_measure(*self._addresses, self._out)

    def push(self, joint: str, changes: np.ndarray) -> None:
        for coordinate, change in zip(self.blueprint.joints[joint], changes, strict=True):
            if coordinate < self.blueprint.free:
                self.state["speed"][coordinate] += change

    def probe(self, names: Sequence[str]) -> Probe:
        places = np.concatenate([np.ravel(place) for place in self._readings.places.values()])
        values, chosen = self._readings.values, places[places_of(names, self.leaves)]
        return lambda: values[chosen]

    def path(self, muscle: str) -> tuple[np.ndarray, dict[str, float]]:
        """The muscle's points in the ground's frame, and its moment arm on each free coordinate."""
        points, arms = np.zeros((native.MAX_PATH, native.VECTOR)), np.zeros(self.blueprint.free)
        index = self.muscle_names.index(muscle)
        count = self._library.twin_path(
            *self._addresses, index, points.ctypes.data, arms.ctypes.data
        )
        return points[:count, :3], dict(
            zip(self.blueprint.coordinates, arms.tolist(), strict=False)
        )

    def figure(self) -> Figure:
        blueprint, values, places = self.blueprint, self._readings.values, self._readings.places
        bodies = {name: values[places["body_pos", name]] for name in blueprint.bodies[1:]}
        soles = {}
        for name, shape in zip(blueprint.shapes, blueprint.tables["shapes"], strict=False):
            if shape["radius"] and shape["body"]:
                body = blueprint.bodies[shape["body"]]
                *axes, origin = np.reshape(
                    blueprint.tables["bodies"][shape["body"]]["pose"], (4, 3)
                )
                under = np.array(axes) @ (shape["place"] - origin) - (0, shape["radius"], 0)
                soles[name] = bodies[body] + _turned(under, values[places["body_pos_rot", body]])
        muscles = {
            name: (float(values[places["muscles", name, "activation"]]), self.path(name)[0])
            for name in self.muscle_names
        }
        return Figure(bodies, soles, muscles)


def _turned(vector: np.ndarray, angles: np.ndarray) -> np.ndarray:
    """By body-fixed angles about x, y and z."""
    for axis, angle in reversed(list(zip(np.eye(3), angles, strict=True))):
        along = axis * (axis @ vector)
        vector = along + np.cos(angle) * (vector - along) + np.sin(angle) * np.cross(axis, vector)
    return vector
