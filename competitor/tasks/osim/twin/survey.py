"""Draws up a blueprint by asking OpenSim, which knows every version of its file format."""

from pathlib import Path

from competitor.tasks.osim.install import import_opensim
from competitor.tasks.osim.simulation import load_model
from competitor.tasks.osim.state import members
from competitor.tasks.osim.twin import forces, skeleton, wraps
from competitor.tasks.osim.twin.blueprint import Blueprint, Unsupported

_MODELLED = {
    *("Ground", "Body", "PhysicalOffsetFrame", "Coordinate", *skeleton.JOINTS),
    *("Thelen2003Muscle", "MuscleFixedWidthPennationModel"),
    *("MuscleFirstOrderActivationDynamicModel", "GeometryPath"),
    *("PathPoint", "ConditionalPathPoint", "MovingPathPoint", "PathWrap", "PathWrapPoint"),
    *("HuntCrossleyForce", "ContactSphere", "ContactHalfSpace"),
    *("CoordinateLimitForce", "SpringGeneralizedForce"),
}
# These have no effect on the motion. Nor has a wrapping surface, until a PathWrap uses it.
_INERT = ("Geometry", "Station", "Probe", "WrapObject")


def survey(path: Path) -> Blueprint:
    opensim = import_opensim()
    model, state = load_model(path)
    for component in list(model.getComponentsList()):  # its iterator cannot be left early
        kind = component.getConcreteClassName()
        inert = any(getattr(opensim, base).safeDownCast(component) for base in _INERT)
        if not (kind in _MODELLED or inert or kind.endswith("Set")):
            raise Unsupported(f"the {kind} at {component.getAbsolutePathString()}")

    model.realizePosition(state)
    blueprint = Blueprint(gravity=model.getGravity().to_numpy().tolist())
    frames = skeleton.survey(model, state, blueprint)
    forces.survey(model, frames, blueprint)
    blueprint.check_size()
    wraps.survey(model, state, blueprint)

    coordinates = [model.getCoordinateSet().get(name) for name in blueprint.coordinates]
    muscles = members(model.getMuscles())
    blueprint.start = {
        "position": [coordinate.getDefaultValue() for coordinate in coordinates],
        "speed": [moving.getSpeedValue(state) for moving in coordinates[: blueprint.free]],
        "activation": [muscle.getStateVariableValue(state, "activation") for muscle in muscles],
        "fibre": [muscle.getFiberLength(state) for muscle in muscles],
    }
    try:
        model.equilibrateMuscles(state)
    except RuntimeError:  # which matters only to a task that starts in equilibrium
        return blueprint
    blueprint.balanced_fibres = [muscle.getFiberLength(state) for muscle in muscles]
    return blueprint
