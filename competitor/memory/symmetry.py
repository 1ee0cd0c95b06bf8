"""Left-right mirroring of transitions: partners from names, and the mirror applied to batches."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from competitor.errors import SettingsError
from competitor.memory.batches import Batches
from competitor.policy.normaliser import Normaliser

_SIDES = (("l", "r"), ("left", "right"), ("L", "R"), ("Left", "Right"))


class Symmetry(NamedTuple):
    """The mirror of `x` is `signs * x[partners]`."""

    features: Any
    feature_signs: Any
    actions: Any
    action_signs: Any

    def frames(self, frames: np.ndarray) -> np.ndarray:
        return frames[..., self.features] * np.asarray(self.feature_signs, np.float32)

    def apply(self, batches: Batches, normaliser: Normaliser) -> None:
        """Mirror the second half of each batch, whose observations are normalised, in place."""
        mean, scale = normaliser
        width = batches.observation.shape[-1]
        starts = np.arange(0, width, len(mean))[:, None]  # of the window's frames
        gain = np.tile(self.frames(1 / scale) * scale, len(starts))
        shift = np.tile((self.frames(mean) - mean) * scale, len(starts))
        seen = (starts + self.features).ravel(), gain, shift
        done = np.array(self.actions), np.array(self.action_signs, np.float32), np.float32(0)
        half = batches.action.shape[1] // 2
        for array, parts in (
            (batches.observation, seen),
            (batches.next_observation, seen),
            (batches.action, done),
        ):
            places, factor, offset = parts
            if not isinstance(array, np.ndarray):  # a tensor on a GPU
                places, factor, offset = places.tolist(), *map(array.new_tensor, (factor, offset))
            array[:, half:] = array[:, half:][..., places] * factor + offset


def partners(names: Sequence[str], pairs: Sequence[str] = ()) -> list[int | None]:
    """Each name's place on the other side: its own if it has no side, or None if it lacks one.

    Sides are the words `l` and `r`, or `left` and `right`, and any in `pairs`, each `THIS=THAT`.
    """
    sides = [*(_pair(text) for text in pairs), *_SIDES]
    other = {word: that for both in reversed(sides) for word, that in (both, both[::-1])}
    words = "|".join(map(re.escape, sorted(other, key=len, reverse=True)))
    side = re.compile(rf"(?<![A-Za-z0-9])({words})(?![A-Za-z0-9])")
    places = {name: i for i, name in enumerate(names)}
    found = [places.get(side.sub(lambda word: other[word[0]], name)) for name in names]
    for i, name in enumerate(names):  # PyBullet's Walker2D has `foot` and `foot_left`
        plain = places.get(re.sub(r"_left(?![a-z0-9])", "", name), i)
        if found[i] is None and found[plain] == plain:
            found[i], found[plain] = plain, i
    return found


def _pair(text: str) -> tuple[str, str]:
    this, _, that = (part.strip() for part in text.partition("="))
    if not (this and that):
        raise SettingsError(
            f"--mirror-pairs takes THIS=THAT, such as port=starboard, not {text!r}."
        )
    return this, that
