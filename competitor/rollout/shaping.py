"""Reward shaping, at each simulator frame on the farm. `info["real_reward"]` stays the env's."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from importlib.metadata import entry_points
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from competitor.errors import SettingsError
from competitor.rollout.patterns import matching
from envfarm.envs.arrays import numbers
from envfarm.envs.layout import Layout, distinct
from envfarm.envs.skip import Step
from envfarm.errors import EnvfarmError

GROUP = "competitor.shapers"
CONSTANT = "constant"  # as a term's label

_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?"
_TERM = re.compile(
    rf"(?P<sign>[-+]?) ?(?:(?P<weight>{_NUMBER})(?: ?\* ?|$))?"
    rf"(?:(?P<function>abs|square)\( ?(?P<inner>[^\s()]+?)(?: (?P<offset>[-+] ?{_NUMBER}))? ?\)"
    r"|(?P<name>[^\s()]+))?",
    re.IGNORECASE,
)
_FUNCTIONS: dict[str, Callable[[Any], Any]] = {"": np.positive, "abs": np.abs, "square": np.square}
_PLAIN = (float, int, bool)
_OWN = ("", "reward", "fell", "action")


class Term(NamedTuple):
    """`weight * sum(function(values + offset))`"""

    weight: float
    function: str
    name: str  # empty for a constant
    offset: float

    @property
    def label(self) -> str:
        """All but its weight."""
        offset = f" {'-' if self.offset < 0 else '+'} {abs(self.offset):.12g}" * bool(self.offset)
        return f"{self.function}({self.name}{offset})" if self.function else self.name or CONSTANT


def parse(text: str) -> Term:
    match = _TERM.fullmatch(" ".join(text.split())) if len(text) < 500 else None
    if not match or not (match["weight"] or match["inner"] or match["name"]):
        raise SettingsError(
            f"--shape {text[:80]!r} is not understood. Write one term, such as '0.1', "
            "'2 * info.speed' or '-0.5 * square(body_pos.pelvis[1] - 0.9)'."
        )
    weight = float(match["sign"] + (match["weight"] or "1"))
    offset = float((match["offset"] or "0").replace(" ", ""))
    if not math.isfinite(weight + offset):
        raise SettingsError(f"--shape {text!r} has a number that is too large. Use a smaller one.")
    name = match["inner"] or match["name"] or ""
    return Term(weight, (match["function"] or "").lower(), name, offset)


def prepare(
    terms: Sequence[str], shaper: str | None, names: Sequence[str]
) -> dict[str, Any] | None:
    """What `Shaped` takes, with each feature pattern turned into indices. None for no shaping."""
    ready = []
    for term in map(parse, terms):
        own = term.name in _OWN or term.name.startswith("info.")
        ready.append([*term, None if own else matching("--shape", term.name, names)])
    return {"terms": ready, "shaper": shaper} if ready or shaper else None


class Shaped(gymnasium.Wrapper[Any, Any, Any, Any]):
    """The reward is the shaper's, or else the env's own, plus the terms.

    Terms that are only `watched` are summed, but not added, and one that cannot be read is NaN.
    """

    def __init__(
        self, env: Any, layout: Layout, terms: list[Any], shaper: str | None, watched: bool = False
    ) -> None:
        super().__init__(env)
        self._layout, self._watched = layout, watched
        self._terms = [(Term(*term), indices) for *term, indices in terms]
        self._reads_features = any(indices for _, indices in self._terms)
        self._shaper = _find(shaper, env) if shaper else None
        self._names = figure_names([term for term, _ in self._terms], shaper)

    def reset(self, **options: Any) -> tuple[Any, dict[str, Any]]:
        self._sums = [0.0] * len(self._names)
        return self.env.reset(**options)

    def figures(self) -> dict[str, float]:
        """What each term, and the shaper, has added in this episode."""
        return dict(zip(self._names, self._sums, strict=True))

    def step(self, action: Any) -> Step:
        own = {"": 1.0, "action": np.array(action)}  # a copy, as the env may change it
        observation, reward, terminated, truncated, info = self.env.step(action)
        own |= {"reward": float(reward), "fell": float(terminated)}
        flat = self._layout.flatten(observation) if self._reads_features else np.empty(0)
        shaped = float(reward)
        if self._shaper:
            shaped = float(self._shaper(observation, own["action"], shaped, terminated, info))
            self._sums[-1] += shaped - float(reward)
        for place, ((weight, function, name, offset), indices) in enumerate(self._terms):
            try:
                values = (
                    flat[indices] if indices else own[name] if name in own else _read(info, name)
                )
            except EnvfarmError:
                if not self._watched:
                    raise
                values = math.nan
            if not function and isinstance(values, int | float):  # which NumPy would only slow down
                term = weight * (values + offset)
            else:
                term = weight * float(
                    _FUNCTIONS[function](np.asarray(values, float) + offset).sum()
                )
            self._sums[place] += term
            shaped += 0 if self._watched else term
        return observation, shaped, terminated, truncated, {"real_reward": reward, **info}


def figure_names(terms: Sequence[Term], shaper: str | None = None) -> list[str]:
    labels = [*(term.label for term in terms), *["shaper"] * bool(shaper)]
    return [f"shape.{label}" for label in distinct(labels)]


def _read(info: Any, name: str) -> Any:
    for key in name.split(".")[1:]:
        if not isinstance(info, (dict, Mapping)) or key not in info:
            there = ", ".join(map(str, info)) if isinstance(info, Mapping) else ""
            raise EnvfarmError(
                f"--shape reads {name}, but the env's info has no {key!r}, "
                f"only: {there or 'nothing'}."
            )
        info = info[key]
    if type(info) in _PLAIN:
        return info
    if (values := numbers(info)) is None:
        within = (
            f" Name one of its keys: {', '.join(map(str, info))}." if type(info) is dict else ""
        )
        raise EnvfarmError(f"--shape reads {name}, which is not a number.{within}")
    return values


def _find(name: str, env: Any) -> Callable[..., float]:
    """Only among those that the farm's operator installed."""
    if name in (own := getattr(env.innermost, "shapers", {})):
        return own[name]
    if name in (installed := entry_points(group=GROUP)).names:
        return installed[name].load()
    known = ", ".join([*own, *installed.names]) or "none"
    raise EnvfarmError(
        f"The farm has no shaper {name!r} (it has: {known}). Put it in the env's dict `shapers`, "
        f"or install it there under the entry-point group {GROUP}."
    )
