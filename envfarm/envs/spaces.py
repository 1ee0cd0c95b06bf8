"""Gymnasium spaces as plain data, and the layout that a space declares."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import spaces

from envfarm.envs.actions import ActionScale
from envfarm.envs.layout import Layout, LayoutError, Leaf, Path, name, sorted_keys

_LARGEST_BOUND = 1e9  # beyond which a bound only stands for infinity


def describe(space: Any) -> dict[str, Any]:
    """Goes by class names and attributes, so that old Gym spaces and home-made ones work too."""
    kinds = {kind.__name__ for kind in type(space).__mro__}
    if "Dict" in kinds:
        return {"kind": "Dict", "parts": {k: describe(v) for k, v in space.spaces.items()}}
    if "Tuple" in kinds:
        return {"kind": "Tuple", "parts": [describe(part) for part in space.spaces]}
    if "MultiBinary" in kinds:
        return {"kind": "MultiBinary", "n": space.n}
    if "Text" in kinds:
        lengths = {"min_length": space.min_length, "max_length": space.max_length}
        return {"kind": "Text", "charset": space.characters, **lengths}
    if "MultiDiscrete" in kinds:
        start = getattr(space, "start", None)
        return {"kind": "MultiDiscrete", "nvec": space.nvec, "start": start, "dtype": _type(space)}
    if "Discrete" in kinds:
        # Gymnasium 1.2 has no other type, and takes no such argument.
        other = {} if getattr(space, "dtype", None) in (None, np.int64) else {"dtype": _type(space)}
        start = int(getattr(space, "start", 0))
        return {"kind": "Discrete", "n": int(space.n), "start": start, **other}
    if hasattr(space, "low") and hasattr(space, "high"):
        shape = getattr(space, "shape", None) or np.shape(space.low)
        low, high = (
            np.broadcast_to(bound, shape).astype(_type(space)) for bound in (space.low, space.high)
        )
        return {"kind": "Box", "low": low, "high": high, "dtype": _type(space)}
    return {"kind": "Space"}


def build(data: dict[str, Any]) -> spaces.Space[Any]:
    """The inverse of `describe`. A space that it does not know comes back as a bare `Space`."""
    match data["kind"]:
        case "Dict":  # pairs keep their order, where a dict would be sorted
            return spaces.Dict([(key, build(part)) for key, part in data["parts"].items()])
        case "Tuple":
            return spaces.Tuple([build(part) for part in data["parts"]])
        case "MultiBinary" | "Text" | "MultiDiscrete" | "Discrete" | "Box" as kind:
            return getattr(spaces, kind)(**{k: v for k, v in data.items() if k != "kind"})
    return spaces.Space()


def modern(space: Any) -> spaces.Space[Any]:
    return space if isinstance(space, spaces.Space) else build(describe(space))


def declared_layout(space: spaces.Space[Any]) -> Layout | None:
    try:
        return Layout(list(_leaves(space, ())))
    except LayoutError:
        return None


def layout_of(space: spaces.Space[Any], observation: Any) -> Layout:
    """The space's layout if the observation has it, or else the observation's own."""
    if layout := declared_layout(space):
        try:
            layout.flatten(observation)
            return layout
        except LayoutError:
            pass
    return Layout.record(observation)


def usable(space: spaces.Box) -> tuple[np.ndarray, np.ndarray]:
    """Its low and high bounds, with infinity for any that is as good as none."""
    low, high = space.low.astype(float), space.high.astype(float)
    low = np.where(low > -_LARGEST_BOUND, low, -np.inf)
    return low, np.where(high < _LARGEST_BOUND, high, np.inf)


def unbounded(space: Any, path: Path = ("action",)) -> Iterator[str]:
    """The names of the boxes in it that lack a bound."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, part in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
            yield from unbounded(part, (*path, key))
    elif isinstance(space, spaces.Box) and not np.isfinite(usable(space)).all():
        yield name(path)


def action_form(space: Any, path: Path = ("action",)) -> dict[str, Any]:
    """As `ActionParts` takes it. Raises LayoutError for a part that is not numbers."""
    if isinstance(space, spaces.Dict) and space and all(type(key) is str for key in space):
        return {"dict": {key: action_form(part, (*path, key)) for key, part in space.items()}}
    if isinstance(space, spaces.Tuple) and space:
        return {"tuple": [action_form(part, (*path, i)) for i, part in enumerate(space)]}
    if isinstance(space, spaces.Box):
        return {"box": ActionScale(*usable(space), space.dtype).to_data()}
    low: Any
    if isinstance(space, spaces.MultiBinary):
        low, high = np.zeros(space.shape, int), np.ones(space.shape, int)
    elif isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        low = space.start
        high = low + ((space.n if isinstance(space, spaces.Discrete) else space.nvec) - 1)
    else:
        kind = type(space).__name__
        odd = " that is empty, or whose keys are not text" * (kind in ("Dict", "Tuple"))
        raise LayoutError(f"Its {name(path)} is a {kind}{odd}.")
    return {"choices": {"low": low.tolist(), "high": high.tolist(), "dtype": _type(space)}}


def action_trouble(space: Any) -> str:
    """Why no agent can give these actions, if none can."""
    try:
        action_form(space)
    except LayoutError as error:
        return str(error)
    return ""


def _type(space: Any) -> str:
    return np.dtype(getattr(space, "dtype", None) or np.float32).name


def _leaves(space: spaces.Space[Any], path: Path) -> Iterator[Leaf]:
    if isinstance(space, spaces.Dict):
        parts: dict[Any, spaces.Space[Any]] = space.spaces
        for key in sorted_keys(parts, path):
            yield from _leaves(parts[key], (*path, key))
    elif isinstance(space, spaces.Tuple):
        for index, part in enumerate(space.spaces):
            yield from _leaves(part, (*path, index))
    elif isinstance(space, spaces.Discrete):
        yield Leaf(path, (), ((int(space.start), int(space.n)),))
    elif isinstance(space, spaces.MultiDiscrete):
        choices = zip(space.start.ravel().tolist(), space.nvec.ravel().tolist(), strict=True)
        yield Leaf(path, space.shape, tuple(choices))
    elif isinstance(space, spaces.Box | spaces.MultiBinary):
        yield Leaf(path, space.shape)
    elif not isinstance(space, spaces.Text):
        raise LayoutError(f"{space} has no fixed layout.")
