"""One array that the library writes its readings into, and where each named value lies in it."""

from typing import Any

import numpy as np

from competitor.tasks.osim.engine import BODY_KINDS, JOINT_KINDS, MUSCLE_VALUES
from competitor.tasks.osim.twin import native
from competitor.tasks.osim.twin.blueprint import Blueprint
from envfarm.envs.layout import Path


class Readings:
    """`values[places[path]]` is the leaf at that path of the nested observation."""

    def __init__(self, blueprint: Blueprint) -> None:
        bodies = len(blueprint.bodies)
        vectors = {
            "mass_centre": (3,),
            "bodies": (bodies, len(BODY_KINDS)),
            "markers": (len(blueprint.markers),),
            "contacts": (len(blueprint.contacts), bodies, 2),
        }
        shapes = {
            **dict.fromkeys(("position", "speed", "acceleration"), (native.MAX_COORDINATES,)),
            **{name: (*shape, native.VECTOR) for name, shape in vectors.items()},
            "muscles": (len(blueprint.muscles), len(MUSCLE_VALUES) + 1),
            "limits": (len(blueprint.limits), 2),
            "springs": (len(blueprint.springs), 1),
        }
        sizes = [int(np.prod(shape)) for shape in shapes.values()]
        self.values = np.zeros(sum(sizes))
        self.pointers = native.Readings()
        at, first = {}, 0
        for (name, shape), size in zip(shapes.items(), sizes, strict=True):
            at[name] = np.arange(first, first + size).reshape(shape)
            setattr(self.pointers, name, self.values.ctypes.data + first * self.values.itemsize)
            first += size
        self.places = _places(blueprint, at | {name: at[name][..., :3] for name in vectors})


def _places(blueprint: Blueprint, at: dict[str, np.ndarray]) -> dict[Path, Any]:
    places: dict[Path, Any] = {}
    for kind, field in zip(JOINT_KINDS, ("position", "speed", "acceleration"), strict=True):
        places |= {(kind, joint): at[field][own] for joint, own in blueprint.joints.items()}
    for column, kind in enumerate(BODY_KINDS):
        rows = zip(blueprint.bodies[1:], at["bodies"][1:], strict=True)
        places |= {(kind, body): row[column] for body, row in rows}
    muscles = dict(zip(blueprint.muscles, at["muscles"], strict=True))
    places |= {("forces", name): row[-1:] for name, row in muscles.items()}
    for table in ("springs", "limits"):
        rows = zip(getattr(blueprint, table), at[table], strict=True)
        places |= {("forces", name): row for name, row in rows}
    for (name, shapes), loads in zip(blueprint.contacts.items(), at["contacts"], strict=True):
        touched = [blueprint.tables["shapes"][shape]["body"] for shape in shapes]
        places["forces", name] = loads[touched].ravel()
    for name, row in muscles.items():
        places |= {("muscles", name, value): row[i] for i, value in enumerate(MUSCLE_VALUES)}
    for kind, row in zip(("pos", "vel", "acc"), at["mass_centre"], strict=True):
        places["misc", f"mass_center_{kind}"] = row
    for name, row in zip(blueprint.markers, at["markers"], strict=True):
        places["markers", name, "pos"] = row
    return places
