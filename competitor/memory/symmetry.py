"""Left-right mirroring of transitions: partners from names, and the mirror applied to batches."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from competitor.errors import SettingsError

_SIDES = (("l", "r"), ("left", "right"), ("L", "R"), ("Left", "Right"))


class Symmetry(NamedTuple):
    """The mirror of `x` is `signs * x[partners]`."""

    features: Any
    feature_signs: Any
    actions: Any
    action_signs: Any

    def frames(self, frames: np.ndarray) -> np.ndarray:
        return frames[..., self.features] * np.asarray(self.feature_signs, np.float32)

    def apply(self, actions: Any, *windows: Any) -> None:
        """Mirror the second half of each batch, in place. They are arrays, or tensors on a GPU."""
        half = actions.shape[1] // 2
        for array, places, signs in ((actions, *self[2:]), *((w, *self[:2]) for w in windows)):
            factor = np.float32(signs) if isinstance(array, np.ndarray) else array.new_tensor(signs)
            array[:, half:] = array[:, half:][..., places] * factor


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
