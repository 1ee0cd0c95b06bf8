"""The library built from the folder `c`, and its structures, which mirror those in twin.h."""

import ctypes
import functools
import importlib.util
from collections.abc import Mapping, Sequence
from ctypes import POINTER, Structure, c_double, c_int64, c_void_p
from typing import Any

from envfarm.errors import EnvfarmError

LIBRARY = "competitor.tasks.osim.twin._native"
MAX_COORDINATES, MAX_LINKS, MAX_MUSCLES, MAX_PATH = 32, 33, 128, 32
MAX_SHAPES, MAX_PAIRS = 128, 512
FIXED, CONDITIONAL, MOVING = range(3)

Record = dict[str, Any]  # one structure's fields, as numbers and lists of them

VECTOR = 4  # numbers in a `Vec`, of which three count
_Span, _Vec = c_int64 * 2, c_double * VECTOR
_Mat, _Pose = _Vec * 3, _Vec * 4


def _structure(*groups: tuple[Any, str]) -> Any:
    fields = [(name, kind) for kind, names in groups for name in names.split()]
    return type("Structure", (Structure,), {"_fields_": fields})


TABLES = {
    "pieces": _structure((c_double, "start value slope square cube")),
    "axes": _structure((c_int64, "coordinate turns"), (_Vec, "direction"), (_Span, "curve")),
    "links": _structure(
        (c_int64, "parent movers"),
        (_Span, "coordinates axes"),
        (_Pose, "joint"),
        (c_double, "mass"),
        (_Vec, "centre"),
        (_Mat, "inertia"),
    ),
    "bodies": _structure((c_int64, "link"), (_Pose, "pose")),
    "markers": _structure((c_int64, "link"), (_Vec, "place")),
    "points": _structure(
        (c_int64, "kind link body coordinate"),
        (_Vec, "place"),
        (c_double, "low high"),
        (_Mat, "axes"),
        (_Span * 3, "curves"),
    ),
    "terms": _structure((c_int64, "coordinate"), (_Span, "gain arm")),
    "muscles": _structure(
        (_Span, "points terms"),
        (c_double, "rest_length"),
        (c_double, "force optimal_length slack_length width shortest top_speed"),
        (c_double, "tendon_strain passive_strain active_shape passive_shape passive_scale"),
        (c_double, "speed_shape eccentric_force linear_from rise_time fall_time least_activation"),
    ),
    "limits": _structure(
        (c_int64, "coordinate"),
        (c_double, "low high low_stiffness high_stiffness damping transition"),
    ),
    "springs": _structure((c_int64, "coordinate"), (c_double, "rest stiffness damping")),
    "shapes": _structure((c_int64, "link body"), (_Vec, "place normal"), (c_double, "radius")),
    "materials": _structure(
        (_Span, "members"),
        (c_double, "stiffness dissipation static_friction dynamic_friction viscous_friction"),
        (c_double, "slip_speed"),
    ),
    "members": _structure((c_int64, "shape")),
    "pairs": _structure((c_int64, "material shape sphere")),
}
Model = _structure(
    (c_int64, "free"),
    (_Vec, "gravity"),
    *(
        field
        for name, kind in TABLES.items()
        for field in ((POINTER(kind), name), (c_int64, f"{name}_count"))
    ),
)
State = _structure(
    (c_double * MAX_COORDINATES, "position speed"),
    (c_double * MAX_MUSCLES, "activation fibre excitation strength"),
    (c_double * MAX_COORDINATES, "acceleration lag"),
    (c_double * MAX_MUSCLES, "fibre_rate"),
    (c_int64 * 1, "regime jumps"),
)
Readings = _structure(
    (c_void_p, "position speed acceleration mass_centre bodies markers"),
    (c_void_p, "muscles limits springs contacts"),
)


@functools.cache
def library() -> ctypes.CDLL:
    spec = importlib.util.find_spec(LIBRARY)
    if spec is None:
        raise _unusable("was not built, as there was no C compiler when competitor was installed")
    try:
        loaded = ctypes.CDLL(spec.origin)
    except OSError as error:
        raise _unusable(f"cannot be loaded ({error})") from None
    loaded.twin_size.restype = loaded.twin_path.restype = c_int64
    if loaded.twin_size() != sum(map(ctypes.sizeof, (Model, State, Readings, *TABLES.values()))):
        raise _unusable("was built from another version's sources")
    loaded.twin_advance.argtypes = [c_void_p, c_void_p, c_double, c_int64]
    loaded.twin_measure.argtypes = [c_void_p] * 3
    loaded.twin_path.argtypes = [c_void_p, c_void_p, c_int64, c_void_p, c_void_p]
    return loaded


def _unusable(cause: str) -> EnvfarmError:
    return EnvfarmError(
        f"The twin's library {cause}. Install a C compiler and then competitor again, or use "
        "`--env-arg engine=opensim`."
    )


def build(free: int, gravity: Sequence[float], tables: Mapping[str, Sequence[Record]]) -> Any:
    """A `Model` that owns its tables. A field that a record leaves out is zero."""
    model = Model(free, tuple(gravity))
    for name, kind in TABLES.items():
        fields = dict(kind._fields_)
        rows = [
            kind(**{field: _fitted(value, fields[field]) for field, value in record.items()})
            for record in tables[name]
        ]
        setattr(model, name, (kind * len(rows))(*rows))
        setattr(model, f"{name}_count", len(rows))
    return model


def _fitted(value: Any, kind: Any) -> Any:
    """A record holds a matrix or a pose as one list, with a column after another."""
    if kind in (_Mat, _Pose):
        value = [value[first : first + 3] for first in range(0, len(value), 3)]
    return _tuples(value)


def _tuples(value: Any) -> Any:
    return tuple(map(_tuples, value)) if isinstance(value, list | tuple) else value
