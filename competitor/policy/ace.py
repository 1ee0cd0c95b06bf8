"""The Actor-Critic Ensemble (arXiv 1712.08987). A single actor is an ensemble of one."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from competitor.policy.encoder import encode
from competitor.policy.network import Network, Networks
from competitor.policy.normaliser import Normaliser
from competitor.policy.spec import (
    Convolutions,
    Perceptron,
    Scoring,
    Unknown,
    Weights,
    spec_from_data,
    spec_to_data,
)

# mean: the critics' scores as they are. normalised: each critic's are first brought to the same
# spread, so that none outvotes the rest. blend: normalised, with blends as further candidates.
VOTES = ("mean", "normalised", "blend")
LEAST_SPREAD = 1e-12  # for a critic that scores every proposal alike
_PARTS: dict[str, Any] = {"encoder": Convolutions, "choice": Scoring}
_PARTS |= dict.fromkeys(("actor", "critic", "shared", "explorer"), Perceptron)


@dataclass(frozen=True, eq=False)
class Member:
    """An actor and its critic, with their own statistics: they act as they did when copied.

    A member with a `choice` proposes nothing: its actor scores each discrete action. If it also has
    a `shared` policy, its actor is a stack with one network for each task, and the last features of
    a frame say which task it is.
    """

    normaliser: Normaliser
    actor: Weights
    critic: Weights = field(default_factory=Weights)  # in the env's reward units; without, no vote
    step: int = 0
    encoder: Weights = field(default_factory=Weights)  # of pictures, for the actor and the critic
    choice: Weights = field(default_factory=Weights)
    shared: Weights = field(default_factory=Weights)
    explorer: Weights = field(default_factory=Weights)  # for its learner's `Actor`; never stored

    def __post_init__(self) -> None:
        for part, kind in _PARTS.items():
            if not isinstance(given := getattr(self, part), Weights):  # as version 1 stored them
                arrays = dict(given)
                spec = kind.describing(arrays) if arrays else None
                object.__setattr__(self, part, Weights(spec, arrays))

    @property
    def votes(self) -> bool:
        return bool(self.critic or self.choice)

    def specs(self) -> dict[str, Any]:
        return {part: spec_to_data(spec) for part in _PARTS if (spec := getattr(self, part).spec)}

    def arrays(self) -> dict[str, np.ndarray]:
        parts = {"normaliser": self.normaliser._asdict()} | {p: getattr(self, p) for p in _PARTS}
        return {f"{part}.{k}": v for part, arrays in parts.items() for k, v in arrays.items()}

    @classmethod
    def from_data(
        cls, specs: dict[str, Any] | None, arrays: dict[str, np.ndarray], step: int
    ) -> "Member":
        parts: dict[str, Any] = {part: under(part, arrays) for part in _PARTS}
        for part in (specs or {}).keys() - parts.keys():
            raise Unknown(f"this release knows no network {part!r}")
        for part, kind in _PARTS.items() if specs else ():
            spec = spec_from_data(kind, specs[part]) if specs and part in specs else None
            parts[part] = Weights(spec, parts[part])
        normaliser = Normaliser(arrays["normaliser.mean"], arrays["normaliser.scale"])
        return cls(normaliser, step=step, **parts)

    def see(self, window: np.ndarray) -> np.ndarray:
        """What its networks take."""
        frames = self.normaliser(window)
        return encode(self.encoder, frames) if self.encoder else frames.ravel()

    def scores(self, window: np.ndarray) -> np.ndarray:
        """Of each choice."""
        seen = self.see(window)[None, None]
        own = self._scorer(seen)[:, 0]
        if not self.shared:
            return own[0]
        task = window[-1, -len(own) :].argmax()
        return own[task] + self.choice["pull"] * self._shared(seen)[0, 0]

    def explore(self, window: np.ndarray) -> np.ndarray:
        """The outputs of its `explorer`."""
        return self._explorer(self.see(window)[None, None])[0, 0]

    def explore_each(self, windows: np.ndarray) -> np.ndarray:
        """Of [count, window, features], without an encoder."""
        return self._explorer(self.normaliser(windows).reshape(1, len(windows), -1))[0]

    def propose_each(self, windows: np.ndarray) -> np.ndarray:
        """Likewise its actor's outputs, before the tanh."""
        return self._scorer(self.normaliser(windows).reshape(1, len(windows), -1))[0]

    @cached_property
    def _explorer(self) -> Network:
        return Network(self.explorer)

    @cached_property
    def _scorer(self) -> Network:
        return Network(self.actor)

    @cached_property
    def _shared(self) -> Network:
        return Network(self.shared)


class Ensemble:
    """Every actor proposes, every critic scores every proposal, and the best mean score acts.

    Among members with a `choice`, every discrete action is a proposal, and every member scores it.
    """

    def __init__(self, members: Sequence[Member], vote: str = "mean") -> None:
        if vote not in VOTES:
            raise Unknown(f"this release has no vote {vote!r}")
        self.members = tuple(members)
        self.vote = vote
        self.chooses = any(member.choice for member in self.members)
        self._voters = np.flatnonzero([member.votes for member in self.members])

    @property
    def actors(self) -> int:
        return len(self.members)

    @property
    def critics(self) -> int:
        """How many vote. A lone proposal needs no vote."""
        return len(self._voters) if self.actors > 1 else 0

    def __call__(self, window: np.ndarray) -> np.ndarray:
        """[window, features] to an action in [-1, 1]."""
        proposals, scores = self.ballot(window)
        return proposals[0 if scores is None else self.tally(scores).argmax()]

    def ballot(self, window: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """The [proposals, actions], and their [critics, proposals] scores if there is a vote."""
        if self.chooses:
            scores = np.array([member.scores(window) for member in self.members])
            return 2 * np.eye(scores.shape[1], dtype=np.float32) - 1, scores
        if self.members[0].encoder:
            seen = np.array([member.see(window) for member in self.members])[:, None]
        else:
            seen = self._normaliser(window).reshape(self.actors, 1, -1)  # as each member sees it
        proposals = np.tanh(self._actors(seen))[:, 0]
        if self.actors == 1:
            return proposals, None
        if self.vote == "blend":  # the average of all, and each proposal moved halfway to it
            middle = proposals.mean(0, keepdims=True)
            proposals = np.concatenate([proposals, (proposals + middle) / 2, middle])
        inputs = seen.shape[-1]
        count, actions = proposals.shape
        pairs = np.empty((self.critics, count, inputs + actions), np.float32)
        pairs[..., :inputs] = seen[self._voters]
        pairs[..., inputs:] = proposals
        return proposals, self._critics(pairs)[..., 0]

    def tally(self, scores: np.ndarray) -> np.ndarray:
        """Each proposal's total, of which the highest wins."""
        if self.vote != "mean":
            scores = scores - scores[:, :1]
            scores /= scores.max(1, keepdims=True) - scores.min(1, keepdims=True) + LEAST_SPREAD
        return scores.sum(0)

    @cached_property
    def _normaliser(self) -> Normaliser:
        columns = zip(*(member.normaliser for member in self.members), strict=True)
        return Normaliser(*(np.stack(column)[:, None] for column in columns))

    @cached_property
    def _actors(self) -> Networks:
        return Networks([member.actor for member in self.members])

    @cached_property
    def _critics(self) -> Networks:
        return Networks([self.members[i].critic for i in self._voters])

    def to_data(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """Plain values, and arrays by name."""
        arrays = {
            f"{i}.{name}": array
            for i, member in enumerate(self.members)
            for name, array in member.arrays().items()
        }
        steps = [member.step for member in self.members]
        specs = [member.specs() for member in self.members]
        return {"steps": steps, "vote": self.vote, "networks": specs}, arrays

    @classmethod
    def from_data(cls, data: dict[str, Any], arrays: dict[str, np.ndarray]) -> "Ensemble":
        steps = data["steps"]
        members = [
            Member.from_data(specs, under(str(i), arrays), steps[i])
            for i, specs in enumerate(data.get("networks") or [None] * len(steps))
        ]
        for name in arrays:
            place, part, rest = [*name.split(".", 2), "", ""][:3]
            known = part in _PARTS or (part == "normaliser" and rest in Normaliser._fields)
            if not (known and place.isdecimal() and int(place) < len(members)):
                raise Unknown(f"this release knows no array {name!r}")
        return cls(members, data["vote"])


def under(prefix: str, arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Those named `prefix.rest`, by the rest."""
    split = ((name.partition("."), array) for name, array in arrays.items())
    return {rest: array for (first, _, rest), array in split if first == prefix}
