"""What the loop asks of a learner, and the bookkeeping that they all do alike."""

from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from competitor.learners.adam import Adam
from competitor.memory.batches import Batches, Extras
from competitor.policy.ace import Member
from competitor.policy.network import Weights


class View(NamedTuple):
    """What a learner's inputs are, where they are more than a vector."""

    window: int = 1
    picture: tuple[int, int, int] | None = None  # each frame's channels, height and width, as bytes
    tasks: int = 0  # the last features of each frame say which of this many is being played


class Learner(Protocol):
    """Built as `Learner(settings, inputs, actions, seed, device, view)`."""

    updates: int
    errors: np.ndarray  # [U, B], each transition's at the last `learn` that had importance weights

    @property
    def path(self) -> str:
        """How updates are computed, for the run to report."""

    @property
    def wants_between(self) -> bool:
        """Whether it needs the steps within an n-step return."""

    def learn(self, batches: Batches, rng: np.random.Generator, extras: Extras) -> dict[str, float]:
        """Make one update for each batch. Returns values for the curves, such as the mean `Q`."""

    def actor_weights(self) -> Weights:
        """A copy of the network that acts."""

    def parts(self) -> dict[str, Weights]:
        """Copies of the rest of a `Member`, by its fields' names."""

    def adopt(self, member: Member) -> None:
        """Start from an agent's networks."""

    def rescale_values(self, factor: float, shift: float) -> None:
        """Change the units of the values that it has adopted."""

    def state(self) -> dict[str, np.ndarray]:
        """A copy of all that `restore` needs to carry on exactly, on any device."""

    def restore(self, state: dict[str, np.ndarray]) -> None: ...


class Tensors(dict[str, Tensor]):
    """All that a learner's updates change, by name."""

    def add(self, role: str, optimiser: Adam, slow: nn.Module | None = None) -> None:
        self.update({f"{role}.{name}": tensor for name, tensor in optimiser.tensors()})
        if slow is not None:
            self.update({f"{role}.{name}.slow": p for name, p in slow.named_parameters()})

    def state(self, updates: int) -> dict[str, np.ndarray]:
        arrays = {name: tensor.detach().cpu().numpy().copy() for name, tensor in self.items()}
        return {"updates": np.array(updates), **arrays}

    @torch.no_grad()
    def restore(self, state: dict[str, np.ndarray]) -> int:
        """Returns the updates."""
        for name, tensor in self.items():
            tensor.copy_(torch.tensor(state[name]))
        return int(state["updates"])


@torch.no_grad()
def follow(slow: nn.Module, fast: nn.Module, tau: float) -> None:
    torch._foreach_lerp_(list(slow.parameters()), list(fast.parameters()), tau)
