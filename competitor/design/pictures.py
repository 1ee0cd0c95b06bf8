"""Tells whether an observation is a picture, and how its bytes are laid out."""

from typing import Any, NamedTuple

import numpy as np

from competitor.errors import SettingsError
from competitor.policy.pixels import BRIGHTEST, MOST_CHANNELS, Pixels
from envfarm.client.lease import LeasedEnv


class Picture(NamedTuple):
    """As in `Pixels`."""

    source: tuple[int, ...]
    planes: int
    colour: bool


def picture_of(observation: Any) -> Picture | None:
    """Channels may come first or last, and frames may be stacked."""
    if not isinstance(observation, np.ndarray) or observation.dtype != np.uint8:
        return None
    match observation.shape:
        case (_, _):
            stack = observation[None, ..., None]
        case (first, _, last) if last not in (1, 3, 4) and first < last:
            stack = observation[..., None]
        case (_, _, _):
            stack = observation[None]
        case (_, _, _, _):
            stack = observation
        case _:
            return None
    planes, *source = stack.shape
    if (count := planes * source[2]) > MOST_CHANNELS:
        return None
    opaque = (stack == BRIGHTEST).all((1, 2)).ravel()
    with_alpha = count == 4 and opaque[3] and not opaque.all()
    return Picture(tuple(source), planes, bool(count in (1, 3) or with_alpha))


def pixels_for(env: LeasedEnv, side: int, grey: bool, differences: bool) -> Pixels:
    if not (picture := picture_of(env.example_observation)):
        raise SettingsError(
            "--pixels needs an observation of bytes, with a height, a width and up to "
            f"{MOST_CHANNELS} channels, and that of {env.env_id} is not. To learn from what the "
            "env draws, add --env-arg observe_screen=true."
        )
    return Pixels(picture.source, side, grey, differences, picture.planes, picture.colour)
