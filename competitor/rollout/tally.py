"""An episode's figures: the numbers in the env's `info`, and the shaping terms, at every frame."""

import math
import re
from collections.abc import Iterator, Mapping
from typing import Any

import gymnasium
import numpy as np

from envfarm.commandline import printable
from envfarm.envs.simulator import Simulator
from envfarm.envs.skip import Step

MOST_KEYS = 200  # of one episode's infos
MOST_DEPTH = 4

_NUMBERS = (float, int, np.floating, np.integer, np.bool_)
_FLOATS = frozenset((float, np.float32, np.float64))
_MOST_WAITING = 10_000

Path = tuple[Any, ...]


class Tally(gymnasium.Wrapper[Any, Any, Any, Any]):
    def __init__(self, env: Simulator) -> None:
        super().__init__(env)
        self.innermost = env.innermost
        self._sums: dict[Path, float] = {}
        self._last: dict[Path, float] = {}
        self._names: dict[Path, str] = {}
        # Infos that are a flat table of floats, as most are, wait here to be summed together.
        self._keys: tuple[Any, ...] = ()
        self._waiting: list[float] = []

    def reset(self, **options: Any) -> tuple[Any, dict[str, Any]]:
        self._sums, self._last, self._keys, self._waiting = {}, {}, (), []
        if len(self._names) > MOST_KEYS:
            self._names = {}
        return self.env.reset(**options)

    def step(self, action: Any) -> Step:
        return self.count(self.env.step(action))

    def count(self, step: Step) -> Step:
        if info := step[4]:
            if tuple(info) == self._keys and _FLOATS.issuperset(map(type, info.values())):
                self._waiting += info.values()
                if len(self._waiting) < _MOST_WAITING:
                    return step
                self._settle()
            else:
                self._settle()
                self._add(info, ())
                flat = _FLOATS.issuperset(map(type, info.values())) and len(self._sums) < MOST_KEYS
                self._keys = tuple(info) if flat else ()
        return step

    def _settle(self) -> None:
        for place, key in enumerate(self._keys if self._waiting else ()):
            column = list(map(float, self._waiting[place :: len(self._keys)]))
            self._sums[key,], self._last[key,] = sum(column, self._sums[key,]), column[-1]
        self._waiting = []

    def _add(self, info: Mapping[Any, Any], above: Path) -> None:
        sums = self._sums
        for key, value in info.items():
            if type(value) is np.ndarray:
                if value.size != 1 or value.dtype.kind not in "biuf":
                    continue
                value = value.item()
            if isinstance(value, _NUMBERS):
                if (path := (*above, key)) in sums or len(sums) < MOST_KEYS:
                    huge = type(value) is int and value.bit_length() > 1000
                    self._last[path] = number = math.nan if huge else float(value)
                    sums[path] = sums.get(path, 0.0) + number
            elif isinstance(value, Mapping) and len(above) + 1 < MOST_DEPTH:
                self._add(value, (*above, key))

    def latest(self) -> dict[str, float]:
        """`info.KEY`, as it last was."""
        self._settle()
        return dict(self._named("info", self._last))

    def figures(self) -> dict[str, float]:
        """`info.KEY` is the sum over the episode's frames, and `last.KEY` the last value."""
        self._settle()
        return dict([*self._named("info", self._sums), *self._named("last", self._last)])

    def _named(self, kind: str, values: dict[Path, float]) -> Iterator[tuple[str, float]]:
        for path, value in values.items():
            if path not in self._names:  # which must head a column, whatever its separator
                words = re.sub("[,; ]+", " ", printable(".".join(map(str, path))))
                self._names[path] = words[:100].strip()
            yield f"{kind}.{self._names[path]}", value
