"""Surveys the bodies and joints. Bodies that are welded or locked together become one link."""

from typing import Any, NamedTuple

import numpy as np

from competitor.tasks.osim.install import import_opensim
from competitor.tasks.osim.state import coordinates_of, members
from competitor.tasks.osim.twin import curves
from competitor.tasks.osim.twin.blueprint import Blueprint, Unsupported
from competitor.tasks.osim.twin.native import Record

_X, _Y, _Z = np.eye(3).tolist()
# Each axis's coordinate, whether it turns, and its direction. Simbody slides first, and then turns.
JOINTS: dict[str, list[tuple[int, bool, list[float]]]] = {
    "WeldJoint": [],
    "PinJoint": [(0, True, _Z)],
    "SliderJoint": [(0, False, _X)],
    "PlanarJoint": [(1, False, _X), (2, False, _Y), (0, True, _Z)],
    "CustomJoint": [],  # which lists its own
}


class Placement(NamedTuple):
    link: int
    body: int
    pose: np.ndarray  # [4, 4], in the link

    def locate(self, place: Any) -> list[float]:
        return (self.pose @ [*place.to_numpy(), 1])[:3].tolist()


class Frames:
    """Tells where any of the model's frames lies, once its body has been given a link."""

    def __init__(self, state: Any, bodies: list[str]) -> None:
        self._state, self._bodies = state, bodies
        self.link_of = {bodies[0]: 0}
        self._from_ground = [np.eye(4)]

    def add_link(self, frame: Any) -> int:
        self._from_ground.append(np.linalg.inv(matrix(frame.getTransformInGround(self._state))))
        return len(self._from_ground) - 1

    def place(self, frame: Any) -> Placement:
        body = _body(frame)
        link = self.link_of[body]
        pose = self._from_ground[link] @ matrix(frame.getTransformInGround(self._state))
        return Placement(link, self._bodies.index(body), pose)


def matrix(transform: Any) -> np.ndarray:
    pose, turn = np.eye(4), transform.R()
    pose[:3, :3] = [[turn.get(row, column) for column in range(3)] for row in range(3)]
    pose[:3, 3] = transform.p().to_numpy()
    return pose


def columns(pose: np.ndarray) -> list[float]:
    """A `Pose`, or of its first three columns a `Mat`."""
    return pose[:3].T.ravel().tolist()


def survey(model: Any, state: Any, blueprint: Blueprint) -> Frames:
    bodies = [model.getGround(), *members(model.getBodySet())]
    blueprint.bodies = [body.getName() for body in bodies]
    joints = _from_the_ground_up(members(model.getJointSet()), blueprint.bodies)
    coordinates = [coordinate for joint in joints for coordinate in coordinates_of(joint)]
    for coordinate in coordinates:
        if coordinate.getDefaultIsPrescribed():
            raise Unsupported(f"the prescribed coordinate {coordinate.getName()}")
    blueprint.coordinates = [c.getName() for c in sorted(coordinates, key=_locked)]
    blueprint.free = sum(not _locked(coordinate) for coordinate in coordinates)

    frames, links = Frames(state, blueprint.bodies), blueprint.tables["links"]
    links.append({"movers": 0, "joint": columns(np.eye(4))})
    for joint in joints:
        own = [blueprint.coordinates.index(c.getName()) for c in coordinates_of(joint)]
        blueprint.joints[joint.getName()] = own
        link, _, pose = frames.place(joint.getParentFrame())
        if free := [index for index in own if index < blueprint.free]:
            links.append(
                {
                    "parent": link,
                    "movers": links[link]["movers"] + sum(1 << index for index in free),
                    "coordinates": [free[0], len(free)],
                    "axes": blueprint.extend("axes", _axes(joint, own, blueprint)),
                    "joint": columns(pose),
                }
            )
            link = frames.add_link(joint.getChildFrame())
        frames.link_of[_body(joint.getChildFrame())] = link

    placed = [(body, frames.place(body)) for body in bodies]
    blueprint.extend("bodies", [{"link": at.link, "pose": columns(at.pose)} for _, at in placed])
    for index, record in enumerate(links):
        record |= _lump([(body, at) for body, at in placed[1:] if at.link == index])
    for marker in members(model.getMarkerSet()):
        at = frames.place(marker.getParentFrame())
        blueprint.markers.append(marker.getName())
        blueprint.extend("markers", [{"link": at.link, "place": at.locate(marker.get_location())}])
    return frames


def _body(frame: Any) -> str:
    return frame.findBaseFrame().getName()


def _locked(coordinate: Any) -> bool:
    return coordinate.getDefaultLocked()


def _from_the_ground_up(joints: list[Any], bodies: list[str]) -> list[Any]:
    reached, ordered = bodies[:1], []
    for body in reached:  # which grows meanwhile
        for joint in joints:
            if _body(joint.getParentFrame()) == body:
                if (child := _body(joint.getChildFrame())) in reached:
                    raise Unsupported(f"the joint {joint.getName()}, which closes a loop")
                reached.append(child)
                ordered.append(joint)
    if loose := [body for body in bodies if body not in reached]:
        raise Unsupported(f"the body {loose[0]}, which is no descendant of the ground")
    return ordered


def _axes(joint: Any, own: list[int], blueprint: Blueprint) -> list[Record]:
    kind, owner = joint.getConcreteClassName(), f"the joint {joint.getName()}"
    axes = [(own[index], turns, way, curves.IDENTITY) for index, turns, way in JOINTS[kind]]
    if kind == "CustomJoint":
        transform = import_opensim().CustomJoint.safeDownCast(joint).getSpatialTransform()
        for index in (3, 4, 5, 0, 1, 2):
            axis = transform.getTransformAxis(index)
            names = axis.getCoordinateNamesInArray()
            if names.getSize() > 1:
                raise Unsupported(f"a function of several coordinates in {owner}")
            coordinate = blueprint.coordinates.index(names.get(0)) if names.getSize() else own[0]
            way, pieces = axis.get_axis().to_numpy(), curves.pieces(axis.getFunction(), owner)
            if len(pieces) > 1 or pieces[0]["value"] or pieces[0]["slope"]:
                axes.append((coordinate, index < 3, (way / np.linalg.norm(way)).tolist(), pieces))
    return [
        {
            "coordinate": coordinate,
            "turns": int(turns),
            "direction": way,
            "curve": blueprint.extend("pieces", pieces),
        }
        for coordinate, turns, way, pieces in axes
    ]


def _lump(parts: list[tuple[Any, Placement]]) -> Record:
    """The mass, centre and inertia of bodies together, by the parallel-axis theorem."""
    masses = np.array([body.getMass() for body, _ in parts])
    if not masses.any():
        return {}
    centres = np.array([at.locate(body.getMassCenter()) for body, at in parts])
    centre, inertia = masses @ centres / masses.sum(), np.zeros((3, 3))
    for (body, at), mass, offset in zip(parts, masses, centres - centre, strict=True):
        own, turn = body.getInertia(), at.pose[:3, :3]
        (xx, yy, zz), (xy, xz, yz) = own.getMoments().to_numpy(), own.getProducts().to_numpy()
        inertia += turn @ [[xx, xy, xz], [xy, yy, yz], [xz, yz, zz]] @ turn.T
        inertia += mass * (offset @ offset * np.eye(3) - np.outer(offset, offset))
    return {"mass": float(masses.sum()), "centre": centre.tolist(), "inertia": columns(inertia)}
