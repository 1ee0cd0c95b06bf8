"""OpenSim's functions of one coordinate, as the cubic pieces that they are made of."""

from itertools import pairwise
from typing import Any

from competitor.tasks.osim.install import import_opensim
from competitor.tasks.osim.twin.blueprint import Unsupported
from competitor.tasks.osim.twin.native import Record

IDENTITY = [{"slope": 1.0}]


def pieces(function: Any, owner: str) -> list[Record]:
    """Exact, since each kind that is taken is cubic between its knots and straight beyond."""
    opensim, kind = import_opensim(), function.getConcreteClassName()
    if kind == "MultiplierFunction":  # as scaling a model leaves
        scaled = opensim.MultiplierFunction.safeDownCast(function)
        return [
            {key: value * (1 if key == "start" else scaled.getScale()) for key, value in p.items()}
            for p in pieces(scaled.getFunction(), owner)
        ]

    def value(x: float) -> float:
        return function.calcValue(opensim.Vector(1, x))

    def line(start: float, end: float) -> Record:
        slope = (value(end) - value(start)) / (end - start)
        return {"start": start, "value": value(start), "slope": slope}

    def cubic(start: float, end: float) -> Record:
        """Hermite's, from the values and slopes at both ends."""
        order, width, chord = opensim.StdVectorInt([0]), end - start, line(start, end)
        first, last = (function.calcDerivative(order, opensim.Vector(1, x)) for x in (start, end))
        return chord | {
            "slope": first,
            "square": (3 * chord["slope"] - 2 * first - last) / width,
            "cube": (first + last - 2 * chord["slope"]) / width**2,
        }

    if kind in ("Constant", "LinearFunction"):
        return [line(0, 1)]
    if kind not in ("SimmSpline", "PiecewiseLinearFunction"):
        raise Unsupported(f"the {kind} in {owner}")
    spline = getattr(opensim, kind).safeDownCast(function)
    knots = [spline.getX(index) for index in range(spline.getSize())]
    between = cubic if kind == "SimmSpline" else line
    inner = [between(start, end) for start, end in pairwise(knots) if end > start]
    return [line(knots[0] - 1, knots[0]), *inner, line(knots[-1], knots[-1] + 1)]
