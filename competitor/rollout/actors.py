"""Actors: the ways to play a policy for one episode. A learner supplies those that explore."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from importlib.metadata import entry_points
from typing import Any, ClassVar

import numpy as np

from competitor.policy.ace import Ensemble
from competitor.policy.network import Network
from competitor.policy.noise import Noise
from competitor.policy.spec import Weights
from envfarm.errors import EnvfarmError

GROUP = "competitor.actors"
_PROBES = 32
LOG_MIDDLE, LOG_REACH = -1, 3  # of the log deviations of a stochastic actor

Act = Callable[[Ensemble, np.ndarray], np.ndarray]  # the newest policy and a window, to an action


def at_random(size: int, hold: float | None, rng: np.random.Generator) -> Callable[[], np.ndarray]:
    """Actions that each last for `hold` decisions, on average."""
    action = None

    def draw() -> np.ndarray:
        nonlocal action
        if action is None or not hold or rng.random() * hold < 1:
            action = rng.uniform(-1, 1, size).astype(np.float32)
        return action

    return draw


@dataclass(frozen=True)
class Actor:
    """This one acts as the policy does. An actor travels as its `kind` and its fields."""

    kind: ClassVar[str] = "none"

    level: float = 0.0  # of its noise

    def begin(self, rng: np.random.Generator) -> Act:
        """Called beside the simulator, as each episode begins."""
        return lambda policy, window: policy(window)

    def to_data(self) -> dict[str, Any]:
        return {"kind": self.kind, **vars(self)}

    @staticmethod
    def from_data(data: dict[str, Any]) -> "Actor":
        return _find(data["kind"])(**{name: data[name] for name in data if name != "kind"})


@dataclass(frozen=True)
class ActionNoise(Actor):
    kind = "actions"

    correlation: float = 0.0

    def begin(self, rng: np.random.Generator) -> Act:
        noise = Noise(self.level, self.correlation, rng)
        return lambda policy, window: noise(policy(window))


@dataclass(frozen=True)
class Stochastic(ActionNoise):
    """Draws from the `explorer`, whose outputs are means and then deviations, before a tanh."""

    kind = "stochastic"

    def begin(self, rng: np.random.Generator) -> Act:
        noise = Noise(1, self.correlation, rng)

        def act(policy: Ensemble, window: np.ndarray) -> np.ndarray:
            raw = policy.members[0].explore(window)
            mean, spread = raw.reshape(2, -1)
            return np.tanh(mean + spread_out(spread) * noise.draw(mean.shape))

        return act


def spread_out(raw: np.ndarray) -> np.ndarray:
    """The deviations that an explorer's outputs stand for."""
    return np.exp(LOG_MIDDLE + LOG_REACH * np.tanh(raw))


@dataclass(frozen=True)
class Epsilon(Actor):
    """A draw from the softmax at the member's temperature, or at random with the chance `level`."""

    kind = "epsilon"

    def begin(self, rng: np.random.Generator) -> Act:
        def act(policy: Ensemble, window: np.ndarray) -> np.ndarray:
            member = policy.members[0]
            scores = member.scores(window)
            noise = rng.gumbel(size=len(scores))
            at_random = rng.random() < self.level
            drawn = noise if at_random else scores + member.choice["temperature"] * noise
            return np.where(np.arange(len(scores)) == drawn.argmax(), 1, -1).astype(np.float32)

        return act


@dataclass(frozen=True)
class Sampled(Epsilon):
    """The same, for a policy that explores by its temperature alone."""

    kind = "sampled"


@dataclass(frozen=True)
class LookingAhead(Actor):
    """The program gives it a `Planner`, since that needs raw observations."""

    kind = "look-ahead"

    tries: int = 0


@dataclass(frozen=True)
class ParameterNoise(Actor):
    """One nudge to the actor's weights, held for an episode (arXiv 1706.01905)."""

    kind = "parameters"

    def begin(self, rng: np.random.Generator) -> Act:
        nudge: dict[str, np.ndarray] = {}
        nudged: dict[Ensemble, Ensemble] = {}

        def act(policy: Ensemble, window: np.ndarray) -> np.ndarray:
            if policy not in nudged:
                member = policy.members[0]
                nudge.update(nudge or self._draw(member.actor, rng))
                nudged.clear()
                nudged[policy] = Ensemble([replace(member, actor=_nudged(member.actor, nudge))])
            return nudged[policy](window)

        return act

    def _draw(self, actor: Weights, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """Sized so that actions move by about `level`, on inputs drawn as normalised ones lie."""
        nudge = {
            name: rng.standard_normal(actor[name].shape, np.float32) * 0.01
            for layer in actor.spec.layers
            for name in layer.names[:2]
        }
        seen = rng.standard_normal((1, _PROBES, actor.spec.sizes[0]), np.float32)
        plain = np.tanh(Network(actor)(seen))
        for _ in range(3):  # the effect is nearly linear in the size
            moved = np.tanh(Network(_nudged(actor, nudge))(seen)) - plain
            factor = min(self.level / (float(np.sqrt(np.mean(moved**2))) + 1e-9), 10)
            nudge = {name: array * factor for name, array in nudge.items()}
        return nudge


def _nudged(actor: Weights, nudge: dict[str, np.ndarray]) -> Weights:
    return actor | {name: actor[name] + array for name, array in nudge.items()}


@cache
def _find(kind: str) -> type[Actor]:
    """Among ours, and those that the farm's operator installed."""
    for ours in (Actor, ActionNoise, Stochastic, Epsilon, Sampled, LookingAhead, ParameterNoise):
        if ours.kind == kind:
            return ours
    for installed in entry_points(group=GROUP, name=kind):
        return installed.load()
    raise EnvfarmError(
        f"The farm has no actor {kind!r}. Install it there, under the entry-point group {GROUP}."
    )
