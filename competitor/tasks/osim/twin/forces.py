"""Surveys the muscles, contacts, limits and springs."""

import math
from typing import Any

from competitor.tasks.osim.install import import_opensim
from competitor.tasks.osim.state import members
from competitor.tasks.osim.twin import curves, native
from competitor.tasks.osim.twin.blueprint import Blueprint, Unsupported, contact_stiffness
from competitor.tasks.osim.twin.native import Record
from competitor.tasks.osim.twin.skeleton import Frames, columns, matrix

_RANGE_TOLERANCE = 1e-5  # of ConditionalPathPoint::isActive
_SHORTEST_FIBRE = 1e-6  # m; OpenSim's least for a fibre with no pennation is 0, which has no angle


def survey(model: Any, frames: Frames, blueprint: Blueprint) -> None:
    for geometry in map(_concrete, members(model.getContactGeometrySet())):
        blueprint.shapes.append(geometry.getName())
        blueprint.extend("shapes", [_shape(geometry, frames)])
    listed = {force.getAbsolutePathString() for force in members(model.getForceSet())}
    for component in list(model.getComponentsList()):
        path = component.getAbsolutePathString()
        if import_opensim().Force.safeDownCast(component) and path not in listed:
            raise Unsupported(f"the force at {path}, which is outside the ForceSet")
    for force in map(_concrete, members(model.getForceSet())):
        name, kind = force.getName(), force.getConcreteClassName()
        if not force.get_appliesForce():
            raise Unsupported(f"the force {name}, which is switched off")
        if kind == "Thelen2003Muscle":
            blueprint.muscles.append(name)
            blueprint.extend("muscles", [_muscle(force, frames, blueprint)])
        elif kind == "CoordinateLimitForce":
            blueprint.limits.append(name)
            blueprint.extend("limits", [_limit(force, model, blueprint)])
        elif kind == "SpringGeneralizedForce":
            blueprint.springs.append(name)
            blueprint.extend("springs", [_spring(force, blueprint)])
        else:
            _add_contact(force, blueprint)


def _concrete(component: Any) -> Any:
    return getattr(import_opensim(), component.getConcreteClassName()).safeDownCast(component)


def _muscle(muscle: Any, frames: Frames, blueprint: Blueprint) -> Record:
    if muscle.get_ignore_activation_dynamics() or muscle.get_ignore_tendon_compliance():
        raise Unsupported(f"the muscle {muscle.getName()}, which ignores a part of its dynamics")
    path = map(_concrete, members(muscle.getGeometryPath().getPathPointSet()))
    optimal = muscle.getOptimalFiberLength()
    return {
        "points": blueprint.extend("points", [_point(point, frames, blueprint) for point in path]),
        "force": muscle.getMaxIsometricForce(),
        "optimal_length": optimal,
        "slack_length": muscle.getTendonSlackLength(),
        "width": optimal * math.sin(muscle.getPennationAngleAtOptimalFiberLength()),
        "shortest": max(muscle.getMinimumFiberLength(), _SHORTEST_FIBRE),
        "top_speed": optimal * muscle.getMaxContractionVelocity(),
        "tendon_strain": muscle.get_FmaxTendonStrain(),
        "passive_strain": muscle.get_FmaxMuscleStrain(),
        "active_shape": muscle.get_KshapeActive(),
        "passive_shape": muscle.get_KshapePassive(),
        "passive_scale": 1 / math.expm1(muscle.get_KshapePassive()),
        "speed_shape": muscle.get_Af(),
        "eccentric_force": muscle.get_Flen(),
        "linear_from": muscle.get_fv_linear_extrap_threshold(),
        "rise_time": muscle.getActivationTimeConstant(),
        "fall_time": muscle.getDeactivationTimeConstant(),
        "least_activation": muscle.getMinimumActivation(),
    }


def _point(point: Any, frames: Frames, blueprint: Blueprint) -> Record:
    at, kind = frames.place(point.getParentFrame()), point.getConcreteClassName()
    record: Record = {"kind": native.FIXED, "link": at.link, "body": at.body}
    if kind == "MovingPathPoint":
        coordinate, owner = point.getXCoordinate(), f"the path point {point.getName()}"
        functions = point.get_x_location(), point.get_y_location(), point.get_z_location()
        return record | {
            "kind": native.MOVING,
            "coordinate": blueprint.coordinates.index(coordinate.getName()),
            "place": at.pose[:3, 3].tolist(),
            "low": coordinate.getRangeMin(),
            "high": coordinate.getRangeMax(),
            "axes": columns(at.pose[:, :3]),
            "curves": [blueprint.extend("pieces", curves.pieces(f, owner)) for f in functions],
        }
    if kind == "ConditionalPathPoint":
        record |= {
            "kind": native.CONDITIONAL,
            "coordinate": blueprint.coordinates.index(point.getCoordinate().getName()),
            "low": point.get_range(0) - _RANGE_TOLERANCE,
            "high": point.get_range(1) + _RANGE_TOLERANCE,
        }
    return record | {"place": at.locate(point.get_location())}


def _limit(limit: Any, model: Any, blueprint: Blueprint) -> Record:
    coordinate = model.getCoordinateSet().get(limit.get_coordinate())
    unit = math.radians(1) if coordinate.getMotionType() == coordinate.Rotational else 1
    return {
        "coordinate": blueprint.coordinates.index(coordinate.getName()),
        "low": limit.getLowerLimit() * unit,
        "high": limit.getUpperLimit() * unit,
        "low_stiffness": limit.getLowerStiffness() / unit,
        "high_stiffness": limit.getUpperStiffness() / unit,
        "damping": limit.getDamping() / unit,
        "transition": limit.getTransition() * unit,
    }


def _spring(spring: Any, blueprint: Blueprint) -> Record:
    return {
        "coordinate": blueprint.coordinates.index(spring.get_coordinate()),
        "rest": spring.getRestLength(),
        "stiffness": spring.getStiffness(),
        "damping": spring.getViscosity(),
    }


def _shape(geometry: Any, frames: Frames) -> Record:
    at = frames.place(geometry.getFrame())
    pose = at.pose @ matrix(geometry.getTransform())
    return {
        "link": at.link,
        "body": at.body,
        "place": pose[:3, 3].tolist(),
        "normal": (-pose[:3, 0]).tolist(),  # a half-space fills its own x > 0
        "radius": geometry.getRadius() if hasattr(geometry, "getRadius") else 0.0,
    }


def _add_contact(force: Any, blueprint: Blueprint) -> None:
    sets = force.getPropertyByName("contact_parameters").getValueAsObject()
    sets = sets.getPropertyByName("objects")
    if sets.size() != 1:
        raise Unsupported(f"the force {force.getName()}, which has {sets.size()} materials")
    listed = sets.getValueAsObject(0).getPropertyByName("geometry")
    paths = [
        import_opensim().PropertyHelper.getValueString(listed, i) for i in range(listed.size())
    ]
    names = [path.rpartition("/")[2] for path in paths]
    if strays := [name for name in names if name not in blueprint.shapes]:
        raise Unsupported(f"the shape {strays[0]}, which is outside the ContactGeometrySet")
    material = {
        "stiffness": contact_stiffness(force.getStiffness()),
        "dissipation": force.getDissipation(),
        "static_friction": force.getStaticFriction(),
        "dynamic_friction": force.getDynamicFriction(),
        "viscous_friction": force.getViscousFriction(),
        "slip_speed": force.getTransitionVelocity(),
    }
    blueprint.add_contact(force.getName(), material, list(map(blueprint.shapes.index, names)))
