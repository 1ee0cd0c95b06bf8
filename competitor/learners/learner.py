"""What the loop asks of a learner, and the bookkeeping that they all do alike."""

from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from competitor.learners.adam import Adam
from competitor.learners.stack import copies
from competitor.memory.batches import Batches, Extras
from competitor.policy.ace import Member
from competitor.policy.spec import Weights
from competitor.rollout.actors import Actor
from competitor.rollout.settings import NoiseSettings


class View(NamedTuple):
    """What a learner's inputs are, where they are more than a vector."""

    window: int = 1
    picture: tuple[int, int, int] | None = None  # each frame's channels, height and width, as bytes
    tasks: int = 0  # the last features of each frame say which of this many is being played


class Lesson(NamedTuple):
    figures: dict[str, float]  # of the last update, for the curves. `Q` is a mean value.
    errors: np.ndarray | None = None  # [U, B], each transition's, for priorities


class Learner(Protocol):
    """Built as `Learner(settings, inputs, actions, seed, device, view)`.

    If it has a `path`, the run reports that as the way in which updates are computed.
    With a `pull(actor, share)` it can start from an ONNX file: see `DDPG.pull`.
    """

    def learn(self, batches: Batches, rng: np.random.Generator, extras: Extras) -> Lesson:
        """Make one update for each batch."""

    def explorer(self, step: int, noise: NoiseSettings, rng: np.random.Generator) -> Actor:
        """Who plays a training episode that begins at `step`."""

    def networks(self) -> dict[str, Weights]:
        """Copies of them, by the names of `Member`'s fields."""

    def adopt(self, member: Member) -> None:
        """Start from an agent's networks."""

    def state(self) -> dict[str, np.ndarray]:
        """A copy of all that `restore` needs to carry on exactly, on any device."""

    def restore(self, state: dict[str, np.ndarray]) -> None: ...


class TorchLearner:
    """Gives a learner `state` and `restore`, for all that it has told `keep` of."""

    def __init__(self, device: str) -> None:
        self.device = torch.device(device)
        self.path = f"torch on {device}"
        self.updates = 0
        self.tensors: dict[str, Tensor] = {}

    def keep(self, role: str, optimiser: Adam, slow: nn.Module | None = None) -> Adam:
        self.tensors |= {f"{role}.{name}": tensor for name, tensor in optimiser.tensors()}
        if slow is not None:
            self.tensors |= {f"{role}.{name}.slow": p for name, p in slow.named_parameters()}
        return optimiser

    def each(self, batches: Batches) -> list[Batches]:
        """One at a time, as tensors on the device."""
        tensors = [torch.as_tensor(array, device=self.device) for array in batches]
        return [Batches(*batch) for batch in zip(*tensors, strict=True)]

    def state(self) -> dict[str, np.ndarray]:
        return {"updates": np.array(self.updates), **copies(self.tensors)}

    @torch.no_grad()
    def restore(self, state: dict[str, np.ndarray]) -> None:
        for name, tensor in self.tensors.items():
            tensor.copy_(torch.tensor(state[name]))
        self.updates = int(state["updates"])


@torch.no_grad()
def follow(slow: nn.Module, fast: nn.Module, tau: float) -> None:
    torch._foreach_lerp_(list(slow.parameters()), list(fast.parameters()), tau)
