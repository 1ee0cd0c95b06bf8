"""Flattens a nested observation by a recorded layout. Self-contained: it needs NumPy alone."""

import json
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence, Sized
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import reduce
from operator import getitem
from typing import Any

import numpy as np

MAX_DEPTH = 32

Path = tuple[str | int, ...]


class LayoutError(ValueError):
    """An observation does not have the recorded layout."""


@dataclass(frozen=True)
class Leaf:
    """One array of numbers, or of choices, each of which becomes a one-hot run of features."""

    path: Path
    shape: tuple[int, ...]
    choices: tuple[tuple[int, int], ...] = ()  # the first value and the count, for each element
    items: int | None = None  # marks a list of other leaves, with no features but a fixed length

    @property
    def size(self) -> int:
        return sum(count for _, count in self.choices) or math.prod(self.shape)

    def names(self, quoting: bool = False) -> list[str]:
        names = [name((*self.path, *index), quoting) for index in np.ndindex(self.shape)]
        if not self.choices:
            return names
        return [
            f"{element}={first + i}"
            for element, (first, count) in zip(names, self.choices, strict=True)
            for i in range(count)
        ]

    def read(self, observation: Any) -> np.ndarray:
        value = observation
        for depth, key in enumerate(self.path, 1):
            try:
                value = value[key]
            except (KeyError, IndexError, TypeError):
                raise LayoutError(f"The observation has no {name(self.path[:depth])}.") from None
        if self.items is not None:
            if (found := len(value) if isinstance(value, Sized) else 0) != self.items:
                raise LayoutError(
                    f"{name(self.path)} has {found} items, but the layout has {self.items}."
                )
            return np.empty(0, np.float32)
        try:
            numbers = np.asarray(value, np.float32).ravel()
        except (TypeError, ValueError):
            raise LayoutError(f"{name(self.path)} is not an array of numbers.") from None
        if numbers.size != math.prod(self.shape):
            raise LayoutError(
                f"{name(self.path)} has {numbers.size} values, "
                f"but the layout has {math.prod(self.shape)}."
            )
        if not self.choices:
            return numbers
        runs = [
            np.arange(first, first + count) == chosen
            for chosen, (first, count) in zip(numbers, self.choices, strict=True)
        ]
        if not all(run.any() for run in runs):
            raise LayoutError(f"{name(self.path)} is {value}, outside its space.")
        return np.concatenate(runs)


class Layout:
    """Where each feature is found. Keys are taken in sorted order; keys not recorded are unread."""

    def __init__(self, leaves: Sequence[Leaf]) -> None:
        self.leaves = tuple(leaves)
        self.size = sum(leaf.size for leaf in self.leaves)
        if not self.size:
            raise LayoutError("The observation holds no numbers. Return an array, list or dict.")
        plain = not any(leaf.choices or leaf.items is not None for leaf in self.leaves)
        self._sizes = [leaf.size for leaf in self.leaves] if plain else None
        self._vector = (self.size,) if self.leaves == (Leaf((), (self.size,)),) else None

    @classmethod
    def record(cls, observation: Any) -> "Layout":
        """The layout of an example. Text, None and other objects in it are not features."""
        return cls(list(_leaves(observation, ())))

    @property
    def names(self) -> list[str]:
        """A name of its own for each feature, such as `body_pos.pelvis[1]`.

        Where a key such as "a.b" would take another's name, it is quoted: `observation["a.b"]`.
        """
        usual = [leaf.names() for leaf in self.leaves]
        uses = Counter(feature for names in usual for feature in names)
        chosen = (
            leaf.names(quoting=True) if any(uses[feature] > 1 for feature in names) else names
            for leaf, names in zip(self.leaves, usual, strict=True)
        )
        return distinct([feature for names in chosen for feature in names])

    def unread(self, observation: Any) -> list[str]:
        """The names of the parts that give no feature: text, None, and what is not recorded."""
        read = {leaf.path for leaf in self.leaves if leaf.items is None}
        above = {path[:depth] for path in read for depth in range(len(path))}

        def within(value: Any, path: Path) -> Iterator[str]:
            if path in above:
                for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
                    yield from within(item, (*path, key))
            elif path not in read:
                yield name(path)

        return list(within(observation, ()))

    def flatten(self, observation: Any) -> np.ndarray:
        """A new float32 vector, which shares no memory with the observation."""
        vector = type(observation) is np.ndarray and observation.shape == self._vector
        if vector and observation.dtype.kind == "f":
            return observation.astype(np.float32)
        if self._sizes:  # the usual case: arrays of the right sizes are joined far sooner
            try:
                parts = [reduce(getitem, leaf.path, observation) for leaf in self.leaves]
                if [part.size for part in parts] == self._sizes:
                    return np.concatenate(parts, axis=None, dtype=np.float32)
            except (AttributeError, LookupError, TypeError, ValueError):
                pass  # each leaf then converts its own, or says what is wrong
        return np.concatenate([leaf.read(observation) for leaf in self.leaves], dtype=np.float32)

    def flatten_each(self, observations: list[Any]) -> np.ndarray:
        """[count, size]."""
        if type(observations[0]) is np.ndarray and observations[0].dtype.kind == "f":
            with suppress(TypeError, ValueError):  # and then `flatten` says what is wrong
                if (frames := np.array(observations, np.float32)).shape[1:] == self._vector:
                    return frames
        return np.array([self.flatten(observation) for observation in observations])

    def to_data(self) -> list[dict[str, Any]]:
        return [asdict(leaf) for leaf in self.leaves]

    @classmethod
    def from_data(cls, data: list[dict[str, Any]]) -> "Layout":
        return cls(
            [
                Leaf(
                    tuple(leaf["path"]),
                    tuple(leaf["shape"]),
                    tuple(map(tuple, leaf["choices"])),
                    leaf["items"],
                )
                for leaf in data
            ]
        )


def name(path: Path, quoting: bool = False) -> str:
    text = "".join(_path_step(key, quoting) for key in path)
    return text[1:] if text.startswith(".") else "observation" + text


def _path_step(key: str | int, quoting: bool) -> str:
    if not isinstance(key, str):
        return f"[{key}]"
    misleading = not key or any(mark in key for mark in ".[=")
    return f"[{json.dumps(key, ensure_ascii=False)}]" if quoting and misleading else f".{key}"


def distinct(names: Sequence[str]) -> list[str]:
    """The second `x` becomes `x#2`, and so on."""
    taken, found = set(names), []
    uses: Counter[str] = Counter()
    for given in names:
        uses[given] += 1
        while uses[given] > 1 and f"{given}#{uses[given]}" in taken:
            uses[given] += 1
        found.append(given if uses[given] == 1 else f"{given}#{uses[given]}")
    return found


def sorted_keys(mapping: Mapping[Any, Any], path: Path) -> list[str | int]:
    for key in mapping:
        if not isinstance(key, str | int | np.integer):
            raise LayoutError(f"{name(path)} has the key {key!r}. Use text or whole numbers.")
    keys = [key if isinstance(key, str) else int(key) for key in mapping]
    return sorted(keys, key=lambda key: (isinstance(key, str), key))


def _leaves(value: Any, path: Path) -> Iterator[Leaf]:
    if len(path) > MAX_DEPTH:
        raise LayoutError(f"The observation is nested more than {MAX_DEPTH} deep.")
    if isinstance(value, Mapping):
        for key in sorted_keys(value, path):
            yield from _leaves(value[key], (*path, key))
        return
    try:
        array = np.asarray(value)
    except ValueError:  # ragged
        array = np.asarray(None)
    if array.dtype.kind in "biuf":
        yield Leaf(path, array.shape)
    elif isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim):
        inner = [leaf for i, item in enumerate(value) for leaf in _leaves(item, (*path, i))]
        if inner:
            yield from (Leaf(path, (0,), items=len(value)), *inner)
