"""A model seen from its right: bones as sticks, and muscles from blue at rest to red at work."""

from collections.abc import Iterable
from itertools import pairwise
from typing import Any

import numpy as np

from competitor.tasks.osim.canvas import Canvas, Colour, Point
from competitor.tasks.osim.engine import Engine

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


def walker(simulation: Engine, balls: Iterable[tuple[float, float, float]] = ()) -> np.ndarray:
    """The camera follows the pelvis. Marks on the ground are half a metre apart."""
    figure = simulation.figure()
    at = {name: place.tolist() for name, place in figure.bodies.items()}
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
        sole = [p.tolist() for name, p in figure.soles.items() if name.startswith(f"{side}_")]
        for start, end in pairwise([at[bones[2]], *sole, at[bones[2]]]):
            canvas.line(start, end, 0.012, colour)
        for name, muscle in figure.muscles.items():
            if name.endswith(f"_{side}"):
                _muscle(canvas, *muscle, 0.007, far)
    canvas.line(at["torso"], at["head"], 0.03, BONE)
    canvas.disc(at["head"], 0.1, BONE)
    return canvas.picture()


def arm(simulation: Engine, wrist: Any, target: Point) -> np.ndarray:
    """`wrist` is a marker's name, or OpenSim's marker."""
    figure, marker = simulation.figure(), wrist if isinstance(wrist, str) else wrist.getName()
    hand = simulation.probe([f"markers.{marker}.pos[{i}]" for i in range(2)])().tolist()
    shoulder, elbow = (figure.bodies[name].tolist() for name in ("r_humerus", "r_ulna_radius_hand"))
    canvas = Canvas(WIDTH, HEIGHT, (shoulder[0] + 0.1, shoulder[1] - 0.15), 1.15, SKY)
    canvas.disc(target, 0.03, TARGET)
    for start, end in pairwise((shoulder, elbow, hand)):
        canvas.line(start, end, 0.011, BONE)
    canvas.disc(hand, 0.018, BONE)
    for muscle in figure.muscles.values():
        _muscle(canvas, *muscle, 0.003, 0)
    return canvas.picture()


def _muscle(canvas: Canvas, activation: float, path: np.ndarray, radius: float, far: float) -> None:
    colour = _blend(_blend(RESTING, WORKING, activation), SKY, far)
    for start, end in pairwise(path.tolist()):
        canvas.line(start, end, radius, colour)


def _blend(first: Colour, second: Colour, share: float) -> Colour:
    red, green, blue = (a + share * (b - a) for a, b in zip(first, second, strict=True))
    return red, green, blue
