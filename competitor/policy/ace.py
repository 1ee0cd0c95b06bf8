"""The Actor-Critic Ensemble (arXiv 1712.08987). A single actor is an ensemble of one."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from competitor.policy.network import Network, Weights
from competitor.policy.normaliser import Normaliser


@dataclass(frozen=True, eq=False)
class Member:
    """A snapshot. It keeps its own statistics, so it acts as it did when it was taken."""

    normaliser: Normaliser
    actor: Weights
    critic: Weights = field(default_factory=dict)  # in the env's own reward units
    step: int = 0

    def arrays(self) -> dict[str, np.ndarray]:
        parts = {
            "normaliser": self.normaliser._asdict(),
            "actor": self.actor,
            "critic": self.critic,
        }
        return {f"{part}.{k}": v for part, arrays in parts.items() for k, v in arrays.items()}

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray], step: int) -> "Member":
        return cls(
            Normaliser(**_under("normaliser", arrays)),
            _under("actor", arrays),
            _under("critic", arrays),
            step,
        )


class Ensemble:
    """Every actor proposes, every critic scores every proposal, and the best mean score acts."""

    def __init__(self, members: Sequence[Member]) -> None:
        self.members = tuple(members)

    @property
    def actors(self) -> int:
        return len(self.members)

    @property
    def critics(self) -> int:
        """How many vote. A lone proposal needs no vote."""
        return self.actors if self.actors > 1 else 0

    def __call__(self, window: np.ndarray) -> np.ndarray:
        """[window, features] to an action in [-1, 1]."""
        count = self.actors
        seen = self._normaliser(window).reshape(count, 1, -1)  # as each member sees it
        proposals = np.tanh(self._actors(seen))[:, 0]
        if count == 1:
            return proposals[0]
        inputs = seen.shape[-1]
        pairs = np.empty((count, count, inputs + proposals.shape[1]), np.float32)
        pairs[..., :inputs] = seen
        pairs[..., inputs:] = proposals
        scores = self._critics(pairs)[..., 0]  # [critics, proposals]
        return proposals[scores.sum(0).argmax()]

    @cached_property
    def _normaliser(self) -> Normaliser:
        columns = zip(*(member.normaliser for member in self.members), strict=True)
        return Normaliser(*(np.stack(column)[:, None] for column in columns))

    @cached_property
    def _actors(self) -> Network:
        return _stacked([member.actor for member in self.members])

    @cached_property
    def _critics(self) -> Network:
        return _stacked([member.critic for member in self.members])

    def to_data(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """Plain values, and arrays by name."""
        arrays = {
            f"{i}.{name}": array
            for i, member in enumerate(self.members)
            for name, array in member.arrays().items()
        }
        return {"steps": [member.step for member in self.members]}, arrays

    @classmethod
    def from_data(cls, data: dict[str, Any], arrays: dict[str, np.ndarray]) -> "Ensemble":
        steps = enumerate(data["steps"])
        return cls([Member.from_arrays(_under(str(i), arrays), step) for i, step in steps])


def _stacked(networks: list[Weights]) -> Network:
    return Network({name: np.concatenate([n[name] for n in networks]) for name in networks[0]})


def _under(prefix: str, arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    split = ((name.partition("."), array) for name, array in arrays.items())
    return {rest: array for (first, _, rest), array in split if first == prefix}
