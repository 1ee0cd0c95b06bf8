"""The actions of many episodes at once. Gaussian noise on one actor takes one batched pass."""

from collections.abc import Callable

import numpy as np

from competitor.policy.ace import Ensemble
from competitor.rollout.actors import Act, ActionNoise, Actor, Stochastic, at_random, spread_out
from competitor.rollout.messages import Start

_BATCHED = (Actor, ActionNoise, Stochastic)


class Chorus:
    """Any other actor or policy decides for one episode at a time."""

    def __init__(self, count: int, actions: int) -> None:
        self._rng: np.random.Generator | None = None
        self._acts: dict[int, Act] = {}
        self._draws: dict[int, Callable[[], np.ndarray]] = {}
        self._apart: set[int] = set()  # the places whose actors are not batched
        self._level, self._keep = np.zeros((2, count, 1), np.float32)
        self._stochastic = np.zeros((count, 1), bool)
        self._noise = np.zeros((count, actions), np.float32)

    def begin(self, place: int, start: Start) -> None:
        rng = self._rng = self._rng or np.random.default_rng([start.seed, 1])
        actor, self._draws[place] = start.actor, at_random(self._noise.shape[1], start.hold, rng)
        self._acts[place] = actor.begin(rng)
        (self._apart.discard if type(actor) in _BATCHED else self._apart.add)(place)
        self._level[place] = actor.level if type(actor) is ActionNoise else 0
        self._keep[place] = getattr(actor, "correlation", 0) if type(actor) in _BATCHED else 0
        self._stochastic[place] = type(actor) is Stochastic
        self._noise[place] = rng.standard_normal(self._noise.shape[1])

    def __call__(self, policy: Ensemble | None, places: list[int], seen: np.ndarray) -> np.ndarray:
        """[places, window, features] to [places, actions]. With no policy, they are random."""
        if policy is None:
            return np.array([self._draws[place]() for place in places])
        member, shape = policy.members[0], (len(places), self._noise.shape[1])
        if policy.actors > 1 or member.choice or member.encoder:
            actions, apart = np.empty(shape, np.float32), set(places)
        else:
            actions, apart = self._together(policy, places, seen), self._apart
        for row, place in enumerate(places) if apart else ():
            if place in apart:
                actions[row] = self._acts[place](policy, seen[row])
        return actions

    def _together(self, policy: Ensemble, places: list[int], seen: np.ndarray) -> np.ndarray:
        assert self._rng
        rows = slice(None) if len(places) == len(self._noise) else places
        draw = self._rng.standard_normal(self._noise.shape, np.float32)
        self._noise = self._keep * self._noise + np.sqrt(1 - self._keep**2) * draw
        noise, member = self._noise[rows], policy.members[0]
        if member.explorer:
            mean, spread = np.split(member.explore_each(seen), 2, axis=1)
            raw = mean + self._stochastic[rows] * spread_out(spread) * noise
        else:
            raw = member.propose_each(seen)
        return np.minimum(np.maximum(np.tanh(raw) + self._level[rows] * noise, -1), 1)
