"""DDPG (arXiv 1509.02971), with TD3's twin critics, target noise and delayed actor
(arXiv 1802.09477) and TQC's pooled, truncated quantile targets (arXiv 2005.04269)."""

import copy
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from competitor.agents import fused
from competitor.agents.adam import Adam
from competitor.agents.ddpg_settings import DDPGSettings
from competitor.agents.graphs import Graphed
from competitor.agents.stack import Stack
from competitor.memory.batches import Batches
from competitor.policy.network import Weights


class DDPG:
    """Learns from batches of normalised observations, and gives its networks back as arrays."""

    def __init__(
        self, settings: DDPGSettings, inputs: int, actions: int, seed: int, device: str = "cpu"
    ) -> None:
        self.settings = s = settings
        self.device = torch.device(device)
        self.updates = 0
        generator = torch.Generator().manual_seed(seed)
        hidden = [s.hidden] * s.layers
        self.actor = Stack(1, [inputs, *hidden, actions], s.layer_norm, generator).to(device)
        self.critics = Stack(
            s.critics, [inputs + actions, *hidden, s.quantiles], s.layer_norm, generator
        ).to(device)
        self.slow_critics = copy.deepcopy(self.critics)
        self.slow_actor = copy.deepcopy(self.actor) if s.target_actor else self.actor
        self._actor_optimiser = Adam(self.actor, s.actor_lr)
        self._critic_optimiser = Adam(self.critics, s.critic_lr)
        self._tensors = self._name_tensors()
        self._levels = ((torch.arange(s.quantiles, device=device) + 0.5) / s.quantiles)[:, None]
        self._graphs: dict[tuple[bool, int], Graphed] = {}
        self._widths = inputs, actions
        wants_kernel = s.fused and self.device.type == "cpu"
        self._obstacle = fused.obstacle(s) if wants_kernel else None
        use_kernel = wants_kernel and not self._obstacle
        self._kernel = fused.Kernel(s, self._tensors) if use_kernel else None

    @property
    def path(self) -> str:
        """How updates are computed, for the run to report."""
        if self._kernel:
            return "fused kernel on cpu"
        if self.device.type == "cuda":
            return "torch on cuda, replayed as a graph"
        return f"torch on {self.device}" + (f" ({self._obstacle})" if self._obstacle else "")

    def learn(self, batches: Batches, rng: np.random.Generator) -> dict[str, float]:
        """Make one update for each batch. Returns the last one's mean Q and critic loss."""
        self._check(batches)
        noise = rng.standard_normal(batches.action.shape, np.float32) * self.settings.target_noise
        if self._kernel:
            report = self._kernel.learn(self.updates, (*batches, noise))
            self.updates += len(noise)
            return {"Q": report[0], "critic_loss": report[1]}
        tensors = [torch.as_tensor(array, device=self.device) for array in (*batches, noise)]
        for batch in zip(*tensors, strict=True):
            self.updates += 1
            q, loss = self._runner(self.updates % self.settings.actor_delay == 0, batch)(*batch)
        return {"Q": q.item(), "critic_loss": loss.item()}

    def _runner(
        self, actor_too: bool, batch: Sequence[Tensor]
    ) -> Callable[..., tuple[Tensor, ...]]:
        update = partial(self._update, actor_too)
        if self.device.type != "cuda":
            return update
        key = actor_too, len(batch[0])
        if key not in self._graphs:
            self._graphs[key] = Graphed(update, batch, self._tensors.values())
        return self._graphs[key]

    def _check(self, batches: Batches) -> None:
        """The kernel reads raw memory, and torch would broadcast, so neither would complain."""
        size = batches.reward.shape
        observation, action = ((*size, width) for width in self._widths)
        shapes = [array.shape for array in batches]
        if len(size) != 2 or 0 in size or shapes != [observation, action, size, observation, size]:
            raise ValueError(
                f"Batches of shapes {shapes} do not suit a learner with {observation[-1]} inputs "
                f"and {action[-1]} actions."
            )

    def _update(
        self,
        actor_too: bool,
        observation: Tensor,
        action: Tensor,
        reward: Tensor,
        next_observation: Tensor,
        discount: Tensor,
        noise: Tensor,
    ) -> tuple[Tensor, Tensor]:
        s = self.settings

        with torch.no_grad():
            next_action = (self.slow_actor(next_observation)[0].tanh() + noise).clamp(-1, 1)
            future = self.slow_critics(torch.cat([next_observation, next_action], 1))
            future = future.transpose(0, 1).flatten(1)  # [batch, critics * quantiles]
            if s.dropped_quantiles:  # with two plain critics, dropping one is TD3's minimum
                future = future.sort().values[:, : -s.dropped_quantiles]
            target = reward[:, None] + discount[:, None] * future

        q = self.critics(torch.cat([observation, action], 1))  # [critics, batch, quantiles]
        critic_loss = self._critic_loss(q, target)
        self._critic_optimiser.minimise(critic_loss)

        if actor_too:
            raw = self.actor(observation)[0]
            value = self.critics(torch.cat([observation, raw.tanh()], 1)).mean()
            self._actor_optimiser.minimise(s.saturation_penalty * raw.square().mean() - value)

        _follow(self.slow_critics, self.critics, s.tau)
        if s.target_actor:
            _follow(self.slow_actor, self.actor, s.tau)
        return q.detach().mean(), critic_loss.detach()

    def _critic_loss(self, q: Tensor, target: Tensor) -> Tensor:
        # Each output against each target: [critics, batch, quantiles, targets].
        q, target = torch.broadcast_tensors(q[..., None], target[:, None])
        if self.settings.quantiles == 1:
            return functional.mse_loss(q, target)
        weight = torch.where(target < q, 1 - self._levels, self._levels)
        return (weight * functional.huber_loss(q, target, reduction="none")).mean()

    def actor_weights(self) -> Weights:
        """The actor, before its tanh."""
        return self.actor.weights()

    def critic_weights(self) -> Weights:
        """The first critic, with its quantiles averaged into one Q value."""
        weights = {name: array[:1] for name, array in self.critics.weights().items()}
        for name in (f"weight{self.settings.layers}", f"bias{self.settings.layers}"):
            weights[name] = weights[name].mean(-1, keepdims=True)
        return weights

    @torch.no_grad()
    def adopt(self, actor: Weights, critic: Weights) -> None:
        """Take an agent's networks. Every quantile of every critic starts from its one Q value."""
        pairs = ((self.actor, actor), (self.slow_actor, actor))
        for stack, weights in (*pairs, (self.critics, critic), (self.slow_critics, critic)):
            for name, array in weights.items():
                getattr(stack, name).copy_(torch.tensor(array))

    @torch.no_grad()
    def rescale_critics(self, factor: float, shift: float) -> None:
        last = self.settings.layers
        for stack in (self.critics, self.slow_critics):
            getattr(stack, f"weight{last}").mul_(factor)
            getattr(stack, f"bias{last}").mul_(factor).add_(shift)

    def state(self) -> dict[str, np.ndarray]:
        """A copy of all that `restore` needs to carry on exactly, on any device."""
        state = {"updates": np.array(self.updates)}
        for name, tensor in self._tensors.items():
            state[name] = tensor.detach().cpu().numpy().copy()
        return state

    def restore(self, state: dict[str, np.ndarray]) -> None:
        self.updates = int(state["updates"])
        with torch.no_grad():
            for name, tensor in self._tensors.items():
                tensor.copy_(torch.tensor(state[name]))

    def _name_tensors(self) -> dict[str, Tensor]:
        tensors: dict[str, Tensor] = {}
        for role, stack, slow, optimiser in (
            ("actor", self.actor, self.slow_actor, self._actor_optimiser),
            ("critics", self.critics, self.slow_critics, self._critic_optimiser),
        ):
            tensors |= {f"{role}.{name}": tensor for name, tensor in optimiser.tensors()}
            if slow is not stack:
                tensors |= {f"{role}.{name}.slow": p for name, p in slow.named_parameters()}
        return tensors


@torch.no_grad()
def _follow(slow: Stack, fast: Stack, tau: float) -> None:
    torch._foreach_lerp_(list(slow.parameters()), list(fast.parameters()), tau)
