"""Reads OpenSim's state, under the names of the nested dict that the 2018 competition gave."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from competitor.tasks.osim.engine import BODY_KINDS, JOINT_KINDS, MUSCLE_VALUES
from competitor.tasks.osim.nesting import NestedReader
from competitor.tasks.osim.nesting import space_of as space_of
from envfarm.envs.layout import Leaf

Getter = Callable[[Any], Any]  # from a state to a leaf's numbers, as a sequence

_JOINT_GETTERS = ("getValue", "getSpeedValue", "getAccelerationValue")
_BODY_GETTERS = (
    *("getPositionInGround", "getLinearVelocityInGround", "getLinearAccelerationInGround"),
    *(None, "getAngularVelocityInGround", "getAngularAccelerationInGround"),
)
_MUSCLE_GETTERS = ("getActivation", "getFiberLength", "getFiberVelocity", "getFiberForce")


class StateReader(NestedReader):
    """The nested observation of a `Simulation`, with whatever has been added to its model."""

    def __init__(self, simulation: Any) -> None:
        simulation.find_leaves()
        super().__init__(simulation)


def getters(model: Any) -> Iterator[tuple[Leaf, Getter]]:
    """Looks each component up once."""
    for kind, method in zip(JOINT_KINDS, _JOINT_GETTERS, strict=True):
        for joint in members(model.getJointSet()):
            reads = [_steadied(coordinate, method) for coordinate in coordinates_of(joint)]
            yield Leaf((kind, joint.getName()), (len(reads),)), partial(_scalars, reads)
    for kind, getter in zip(BODY_KINDS, _BODY_GETTERS, strict=True):
        for body in members(model.getBodySet()):
            read = getattr(body, getter) if getter else partial(_angles, body)
            yield Leaf((kind, body.getName()), (3,)), partial(_vector, read)
    for force in members(model.getForceSet()):
        shape = (force.getRecordLabels().size(),)
        yield Leaf(("forces", force.getName()), shape), partial(_record, force)
    for muscle in members(model.getMuscles()):
        for value, method in zip(MUSCLE_VALUES, _MUSCLE_GETTERS, strict=True):
            leaf = Leaf(("muscles", muscle.getName(), value), ())
            yield leaf, partial(_scalars, [getattr(muscle, method)])
    for kind, word in (("pos", "Position"), ("vel", "Velocity"), ("acc", "Acceleration")):
        read = getattr(model, f"calcMassCenter{word}")
        yield Leaf(("misc", f"mass_center_{kind}"), (3,)), partial(_vector, read)
    for marker in members(model.getMarkerSet()):
        leaf = Leaf(("markers", marker.getName(), "pos"), (3,))
        yield leaf, partial(_vector, marker.getLocationInGround)


def members(collection: Any) -> list[Any]:
    """What one of OpenSim's sets holds, in order."""
    return [collection.get(index) for index in range(collection.getSize())]


def coordinates_of(joint: Any) -> list[Any]:
    return [joint.get_coordinates(index) for index in range(joint.numCoordinates())]


def _steadied(coordinate: Any, method: str) -> Getter:
    """A locked coordinate wavers by the solver's error, which a normaliser would magnify."""
    if not coordinate.getDefaultLocked():
        return getattr(coordinate, method)
    value = coordinate.getDefaultValue() if method == "getValue" else 0.0
    return lambda _: value


def _scalars(reads: list[Getter], state: Any) -> list[float]:
    return [read(state) for read in reads]


def _vector(read: Getter, state: Any) -> tuple[float, float, float]:
    vector = read(state)
    return vector.get(0), vector.get(1), vector.get(2)


def _angles(body: Any, state: Any) -> Any:
    return body.getRotationInGround(state).convertRotationToBodyFixedXYZ()


def _record(force: Any, state: Any) -> list[float]:
    values = force.getRecordValues(state)
    return [values.get(index) for index in range(values.size())]
