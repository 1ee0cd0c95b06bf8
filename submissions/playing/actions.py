"""Turns the plain numbers that a contestant sends into an action that the simulator can take."""

from typing import Any

import numpy as np
from gymnasium import Space, spaces

from submissions.rules import Clip


def clipped(action: Any, space: Space[Any], clip: Clip | None) -> Any:
    """Continuous actions are held to `clip`, then to their space. Raises ValueError."""
    match space, action:
        case spaces.Dict(), dict() if action.keys() == space.keys():
            return {key: clipped(action[key], part, clip) for key, part in space.items()}
        case spaces.Tuple(), list() | tuple() if len(action) == len(space):
            return tuple(clipped(a, part, clip) for a, part in zip(action, space, strict=True))
    try:
        numbers = np.asarray(action).reshape(space.shape)
    except (TypeError, ValueError):
        numbers = np.asarray(None)
    if space.shape is None or numbers.dtype.kind not in "biuf":
        raise ValueError(f"The action must be numbers that fit {space}, not {action!r:.80}.")
    if not np.isfinite(numbers).all():
        raise ValueError("The action is NaN or infinite.")
    if isinstance(space, spaces.Box):
        numbers = np.clip(np.clip(numbers, *clip) if clip else numbers, space.low, space.high)
        return np.asarray(numbers, space.dtype)
    whole = np.clip(numbers, -(2**31), 2**31).astype(space.dtype)[()]
    if not (np.array_equal(whole, numbers) and space.contains(whole)):
        raise ValueError(f"The action {action!r:.80} is outside {space}.")
    return whole
