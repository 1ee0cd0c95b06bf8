"""Tables of the muscles whose paths wrap over surfaces, sampled from OpenSim.

Where a fixed point lies between one joint and the next, a path's length is a sum with one term for
each joint. So a muscle needs a curve for each coordinate, and no grid over all of them.
"""

import math
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from competitor.tasks.osim.install import import_opensim
from competitor.tasks.osim.state import members
from competitor.tasks.osim.twin.blueprint import Blueprint, Unsupported
from competitor.tasks.osim.twin.native import Record

_TOLERANCE = np.array([2e-6, 2e-5])  # m, in a length and in a moment arm
_INTERVALS, _NARROWEST = 90, 1e-4  # in a turn at first; rad, which is how sharp a jump stays
_TRIED_POSES, _WORST_MISS = 20, 1e-4  # m

Knot = tuple[float, np.ndarray]  # an angle, with the length and the moment arm there


def survey(model: Any, state: Any, blueprint: Blueprint) -> None:
    for muscle, record in zip(
        members(model.getMuscles()), blueprint.tables["muscles"], strict=True
    ):
        if muscle.getGeometryPath().getWrapSet().getSize():
            path = _Path(model, state, muscle, blueprint.coordinates[: blueprint.free])
            terms = [_term(path, index, blueprint) for index in path.crossed()]
            record["terms"] = blueprint.extend("terms", terms)
            record["rest_length"] = path.rest_length


class _Path:
    """A muscle's path, at any pose of the free coordinates."""

    def __init__(self, model: Any, state: Any, muscle: Any, free: list[str]) -> None:
        self._model, self._state, self._muscle = model, import_opensim().State(state), muscle
        self._coordinates = [model.getCoordinateSet().get(name) for name in free]
        for coordinate in self._coordinates:
            coordinate.setClamped(self._state, False)
        self._solver = import_opensim().MomentArmSolver(model)
        self.rest = np.array([coordinate.getValue(state) for coordinate in self._coordinates])
        self.rest_length = self.length(self.rest)

    def length(self, pose: np.ndarray) -> float:
        for coordinate, value in zip(self._coordinates, pose.tolist(), strict=True):
            coordinate.setValue(self._state, value, False)
        self._model.realizePosition(self._state)
        return self._muscle.getLength(self._state)

    def gain(self, index: int, angle: float) -> float:
        """In length, as one coordinate leaves its rest."""
        pose = self.rest.copy()
        pose[index] = angle
        return self.length(pose) - self.rest_length

    def sample(self, index: int, angle: float) -> np.ndarray:
        """The gain and the moment arm, which OpenSim may give as NaN where a wrap just begins."""
        gain, path = self.gain(index, angle), self._muscle.getGeometryPath()
        arm = self._solver.solve(self._state, self._coordinates[index], path)
        if math.isnan(arm):  # which would stay in the solver
            self._solver = import_opensim().MomentArmSolver(self._model)
        return np.array([gain, arm])

    def crossed(self) -> list[int]:
        """The coordinates that change the length, once each is seen to add a term that repeats."""
        poses = np.random.default_rng(0).uniform(-math.pi, math.pi, (_TRIED_POSES, len(self.rest)))
        gains = np.array([[self.gain(*pair) for pair in enumerate(pose)] for pose in poses])
        crossed = np.flatnonzero(np.abs(gains).max(0) > _TOLERANCE[0])
        lengths = [self.length(pose + math.tau) for pose in poses]
        if not np.allclose(self.rest_length + gains.sum(1), lengths, 0, _WORST_MISS):  # or is NaN
            raise Unsupported(
                f"the wrapped path of {self._muscle.getName()}, whose length is no sum of one term "
                "for each joint's angle"
            )
        return crossed.tolist()


def _term(path: _Path, index: int, blueprint: Blueprint) -> Record:
    def knot(angle: float) -> Knot:
        return angle, path.sample(index, angle)

    coarse = [knot(angle) for angle in np.linspace(-math.pi, math.pi, _INTERVALS + 1).tolist()]
    knots = [coarse[0], *(one for ends in pairwise(coarse) for one in _refined(knot, *ends))]
    knots = [(angle, values) for angle, values in knots if np.isfinite(values).all()]
    term: Record = {"coordinate": index}
    for column, name in enumerate(("gain", "arm")):
        pieces = [
            {"start": x, "value": float(y[column]), "slope": float((to - y)[column] / (end - x))}
            for (x, y), (end, to) in pairwise(knots)
        ]
        term[name] = blueprint.extend("pieces", pieces)
    return term


def _refined(knot: Callable[[float], Knot], first: Knot, last: Knot) -> Iterator[Knot]:
    """The knots after `first`, close enough for straight lines between them."""
    middle = knot((first[0] + last[0]) / 2)
    miss = np.abs(middle[1] - (first[1] + last[1]) / 2)
    if last[0] - first[0] < _NARROWEST or not (miss > 4 * _TOLERANCE).any():  # halving quarters it
        yield from (middle, last)
    else:
        yield from _refined(knot, first, middle)
        yield from _refined(knot, middle, last)
