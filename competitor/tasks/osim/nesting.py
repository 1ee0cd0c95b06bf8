"""The nested observation of the 2018 competition, from either engine."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from competitor.tasks.osim.engine import Engine

# The competition's OpenSim renamed a force that shared a body's name, and its graders used that.
_RENAMED: dict[Any, Any] = {("forces", "pros_foot_r"): ("forces", "pros_foot_r_0")}


class NestedReader:
    """Every leaf is a new float64 array, with no axis if a scalar."""

    def __init__(self, engine: Engine) -> None:
        leaves = [leaf for leaf in engine.leaves if leaf.path[0] != "markers"]
        self._probe = engine.probe([name for leaf in leaves for name in leaf.names()])
        self._tree: dict[Any, Any] = {}  # the observation's keys, and an index for each leaf
        first = 0
        for leaf in leaves:
            *keys, last = _RENAMED.get(leaf.path, leaf.path)
            branch = self._tree
            for key in keys:
                branch = branch.setdefault(key, {})
            branch[last] = slice(first, first + leaf.size) if leaf.shape else (first, ...)
            first += leaf.size

    def __call__(self) -> dict[str, Any]:
        return _fill(self._tree, self._probe())


def _fill(tree: dict[Any, Any], values: np.ndarray) -> dict[str, Any]:
    return {
        key: _fill(part, values) if type(part) is dict else values[part]
        for key, part in tree.items()
    }


def space_of(observation: Any) -> spaces.Space[Any]:
    if isinstance(observation, Mapping):
        return spaces.Dict({key: space_of(part) for key, part in observation.items()})
    return spaces.Box(-np.inf, np.inf, observation.shape, np.float64)
