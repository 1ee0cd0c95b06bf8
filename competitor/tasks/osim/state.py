"""Reads a model's whole state as the nested dict that the 2018 competition handed out."""

from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np
from gymnasium import spaces

from competitor.tasks.osim.simulation import Simulation, members

# The competition's OpenSim renamed a force that shared a body's name, and its graders used that.
_FORCE_NAMES = {"pros_foot_r": "pros_foot_r_0"}


class StateReader:
    """Looks each component up once. Every leaf is a new float64 array, with no axis if a scalar."""

    def __init__(self, simulation: Simulation) -> None:
        self._simulation = simulation
        model = simulation.model
        self._joints = {
            joint.getName(): [
                _steadied(joint.get_coordinates(i)) for i in range(joint.numCoordinates())
            ]
            for joint in members(model.getJointSet())
        }
        self._bodies = {body.getName(): body for body in members(model.getBodySet())}
        self._forces = {
            _FORCE_NAMES.get(force.getName(), force.getName()): force
            for force in members(model.getForceSet())
        }

    def __call__(self) -> dict[str, Any]:
        model, state = self._simulation.model, self._simulation.state
        model.realizeAcceleration(state)

        def joints(getter: str) -> dict[str, np.ndarray]:
            return {
                name: np.array([getattr(coordinate, getter)(state) for coordinate in coordinates])
                for name, coordinates in self._joints.items()
            }

        def bodies(getter: str) -> dict[str, np.ndarray]:
            return {
                name: getattr(body, getter)(state).to_numpy() for name, body in self._bodies.items()
            }

        return {
            "joint_pos": joints("getValue"),
            "joint_vel": joints("getSpeedValue"),
            "joint_acc": joints("getAccelerationValue"),
            "body_pos": bodies("getPositionInGround"),
            "body_vel": bodies("getLinearVelocityInGround"),
            "body_acc": bodies("getLinearAccelerationInGround"),
            "body_pos_rot": {
                name: body.getRotationInGround(state).convertRotationToBodyFixedXYZ().to_numpy()
                for name, body in self._bodies.items()
            },
            "body_vel_rot": bodies("getAngularVelocityInGround"),
            "body_acc_rot": bodies("getAngularAccelerationInGround"),
            "forces": {
                name: np.array(_values(force.getRecordValues(state)))
                for name, force in self._forces.items()
            },
            "muscles": {
                name: {
                    "activation": np.array(muscle.getActivation(state)),
                    "fiber_length": np.array(muscle.getFiberLength(state)),
                    "fiber_velocity": np.array(muscle.getFiberVelocity(state)),
                    "fiber_force": np.array(muscle.getFiberForce(state)),
                }
                for name, muscle in self._simulation.muscles.items()
            },
            "misc": {
                "mass_center_pos": model.calcMassCenterPosition(state).to_numpy(),
                "mass_center_vel": model.calcMassCenterVelocity(state).to_numpy(),
                "mass_center_acc": model.calcMassCenterAcceleration(state).to_numpy(),
            },
        }


def space_of(observation: Any) -> spaces.Space[Any]:
    if isinstance(observation, Mapping):
        return spaces.Dict({key: space_of(part) for key, part in observation.items()})
    return spaces.Box(-np.inf, np.inf, observation.shape, np.float64)


def _steadied(coordinate: Any) -> Any:
    """A locked coordinate wavers by the solver's error, which a normaliser would magnify."""
    if not coordinate.getDefaultLocked():
        return coordinate
    value = coordinate.getDefaultValue()
    return SimpleNamespace(
        getValue=lambda _: value, getSpeedValue=lambda _: 0.0, getAccelerationValue=lambda _: 0.0
    )


def _values(array: Any) -> list[float]:
    return [array.get(index) for index in range(array.size())]
