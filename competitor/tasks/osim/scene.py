"""A model seen from its right: bones as sticks, and muscles from blue at rest to red at work."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from competitor.tasks.osim.canvas import Canvas, Colour, Point
from competitor.tasks.osim.simulation import Simulation, members

WIDTH, HEIGHT = 480, 360

SKY: Colour = (244, 246, 250)
GROUND: Colour = (196, 204, 190)
MARK: Colour = (120, 132, 116)
BONE: Colour = (70, 74, 86)
PROSTHESIS: Colour = (20, 160, 150)
OBSTACLE: Colour = (226, 150, 50)
TARGET: Colour = (60, 180, 90)
RESTING: Colour = (70, 110, 220)
WORKING: Colour = (230, 40, 40)


def walker(simulation: Simulation, balls: Iterable[tuple[float, float, float]] = ()) -> np.ndarray:
    """The camera follows the pelvis. Marks on the ground are half a metre apart."""
    model, state = simulation.model, simulation.state
    at = {body.getName(): _place(body, state) for body in members(model.getBodySet())}
    x = at["pelvis"][0]
    canvas = Canvas(WIDTH, HEIGHT, (x, 0.85), 2.1, SKY)
    for *centre, radius in balls:
        canvas.disc(centre, radius, OBSTACLE)
    canvas.fill_below(0, GROUND)
    for mark in np.arange(round(2 * x) - 3, round(2 * x) + 4) / 2:
        canvas.line((mark, -0.02), (mark, -0.08), 0.006, MARK)
    for side in ("l", "r"):  # the far leg first
        far = 0.55 if side == "l" else 0
        bones = [name for name in at if name.endswith(f"_{side}")]  # from the hip down
        for parent, child in pairwise(["torso", *bones[:3]]):
            colour = PROSTHESIS if parent.startswith("pros_") else BONE
            canvas.line(at[parent], at[child], 0.018, _blend(colour, SKY, far))
        colour = _blend(PROSTHESIS if bones[2].startswith("pros_") else BONE, SKY, far)
        for start, end in pairwise([at[bones[2]], *_sole(simulation, side), at[bones[2]]]):
            canvas.line(start, end, 0.012, colour)
        for name, muscle in simulation.muscles.items():
            if name.endswith(f"_{side}"):
                _muscle(canvas, muscle, state, 0.007, far)
    canvas.line(at["torso"], at["head"], 0.03, BONE)
    canvas.disc(at["head"], 0.1, BONE)
    return canvas.picture()


def arm(simulation: Simulation, wrist: Any, target: Point) -> np.ndarray:
    state, bodies = simulation.state, simulation.model.getBodySet()
    shoulder, elbow = (_place(bodies.get(n), state) for n in ("r_humerus", "r_ulna_radius_hand"))
    hand = wrist.getLocationInGround(state).to_numpy()
    canvas = Canvas(WIDTH, HEIGHT, (shoulder[0] + 0.1, shoulder[1] - 0.15), 1.15, SKY)
    canvas.disc(target, 0.03, TARGET)
    for start, end in pairwise((shoulder, elbow, hand)):
        canvas.line(start, end, 0.011, BONE)
    canvas.disc(hand, 0.018, BONE)
    for muscle in simulation.muscles.values():
        _muscle(canvas, muscle, state, 0.003, 0)
    return canvas.picture()


def _place(frame: Any, state: Any) -> Sequence[float]:
    return frame.getPositionInGround(state).to_numpy().tolist()


def _sole(simulation: Simulation, side: str) -> list[Sequence[float]]:
    """The undersides of a foot's contact spheres, from heel to toe."""
    opensim, points = simulation.opensim, []
    for geometry in members(simulation.model.getContactGeometrySet()):
        if geometry.getName().startswith(f"{side}_"):
            x, y, z = geometry.get_location().to_numpy()
            under = opensim.Vec3(x, y - opensim.ContactSphere.safeDownCast(geometry).getRadius(), z)
            point = geometry.getFrame().findStationLocationInGround(simulation.state, under)
            points.append(point.to_numpy().tolist())
    return points


def _muscle(canvas: Canvas, muscle: Any, state: Any, radius: float, far: float) -> None:
    colour = _blend(_blend(RESTING, WORKING, muscle.getActivation(state)), SKY, far)
    path = members(muscle.getGeometryPath().getCurrentPath(state))
    for start, end in pairwise(point.getLocationInGround(state).to_numpy() for point in path):
        canvas.line(start, end, radius, colour)


def _blend(first: Colour, second: Colour, share: float) -> Colour:
    red, green, blue = (a + share * (b - a) for a, b in zip(first, second, strict=True))
    return red, green, blue
