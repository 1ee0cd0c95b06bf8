"""What an env's wrappers do to it, as far as can be told from outside."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from envfarm.envs import spaces

# These change neither what an agent sees nor what its actions do.
_PASSIVE = (
    *("TimeLimit", "OrderEnforcing", "PassiveEnvChecker", "RecordEpisodeStatistics"),
    *("RecordVideo", "RenderCollection", "HumanRendering", "Monitor", "ClipAction"),
    "NormalizeReward",
)
_STATISTICS = {"obs_rms", "return_rms"}


def describe(layers: list[Any]) -> dict[str, Any]:
    """`layers` are those of a `Simulator`: its wrappers from the outside in, and then the env."""
    active = list(_active(layers))
    return {
        "wrappers": [type(layer).__name__ for layer in reversed(active)],
        "normalisers": [
            type(layer).__name__ for layer in layers[:-1] if _STATISTICS & vars(layer).keys()
        ],
        "action_bounds": _bounds(layers),
    }


def _active(layers: list[Any]) -> Iterator[Any]:
    for layer in layers[:-1]:
        kinds = {kind.__name__ for kind in type(layer).__mro__}
        ours = type(layer).__module__.partition(".")[0] == "envfarm"
        if not (ours or type(layer).__name__ in _PASSIVE or "RewardWrapper" in kinds):
            yield layer


def _bounds(layers: list[Any]) -> list[np.ndarray] | None:
    """The first that are finite, on the way that actions take in, while nothing rescales them."""
    for layer in layers:
        if not isinstance(space := spaces.modern(getattr(layer, "action_space", None)), Box):
            break
        if np.isfinite(bounds := spaces.usable(space)).all():
            return list(bounds)
        if hasattr(type(layer), "action") and type(layer).__name__ != "ClipAction":
            break
    return None
