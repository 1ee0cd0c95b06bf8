"""DDPG (arXiv 1509.02971), with TD3's twin critics, target noise and delayed actor
(arXiv 1802.09477) and TQC's pooled, truncated quantile targets (arXiv 2005.04269)."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from competitor.learners.adam import Adam
from competitor.learners.ddpg import DDPGSettings, fused
from competitor.learners.ddpg.entropy import Temperature, sample
from competitor.learners.encoder import Encoder
from competitor.learners.graphs import Graphed
from competitor.learners.learner import Lesson, TorchLearner, View, follow
from competitor.learners.stack import Stack
from competitor.memory.batches import Batches, Extras
from competitor.policy.ace import Member
from competitor.policy.network import with_outputs
from competitor.policy.spec import Perceptron, Weights
from competitor.rollout.actors import ActionNoise, Actor, Stochastic
from competitor.rollout.settings import NoiseSettings


class DDPG(TorchLearner):
    """Discrete actions are relaxed: the env takes the highest of the actor's outputs.

    An encoder learns from the critics' loss alone (arXiv 1910.01741).
    """

    def __init__(
        self,
        settings: DDPGSettings,
        inputs: int,
        actions: int,
        seed: int,
        device: str = "cpu",
        view: View | None = None,
    ) -> None:
        super().__init__(device)
        self.settings = s = settings
        generator = torch.Generator().manual_seed(seed)
        self.encoder = Encoder(inputs, view or View(), generator).to(device)
        seen, hidden = self.encoder.size, [s.hidden] * s.layers
        outputs = 2 * actions if s.deviation else actions
        self.actor = Stack(Perceptron((seen, *hidden, outputs), s.layer_norm), generator).to(device)
        hidden = [s.critic_hidden or s.hidden] * s.layers
        critics = Perceptron((seen + actions, *hidden, s.quantiles), s.layer_norm, s.critics)
        self.critics = Stack(critics, generator).to(device)
        self.slow_encoder = copy.deepcopy(self.encoder)
        self.slow_critics = copy.deepcopy(self.critics)
        self.slow_actor = copy.deepcopy(self.actor) if s.target_actor else self.actor
        self._valuers, self._slow_valuers = (
            nn.ModuleList(modules) if self.encoder.spec else modules[0]
            for modules in ([self.critics, self.encoder], [self.slow_critics, self.slow_encoder])
        )
        slow_actor = self.slow_actor if s.target_actor else None
        self._actor_optimiser = self.keep("actor", Adam(self.actor, s.actor_lr), slow_actor)
        self._critic_optimiser = self.keep(
            "critics", Adam(self._valuers, s.critic_lr), self._slow_valuers
        )
        self.temperature = Temperature(s.deviation, device) if s.deviation else None
        self.tensors |= {"log_temperature": self.temperature.log} if self.temperature else {}
        self._levels = ((torch.arange(s.quantiles, device=device) + 0.5) / s.quantiles)[:, None]
        self._graphs: dict[tuple[bool, int], Graphed] = {}
        self._widths = inputs, actions
        self._kernel = None
        if self.device.type == "cuda":
            self.path += ", replayed as a graph"
        elif s.fused and (obstacle := fused.obstacle(self, DDPG)):
            self.path += f" ({obstacle})"
        elif s.fused:
            self._kernel, self.path = fused.Kernel(self), "fused kernel on cpu"

    def learn(
        self, batches: Batches, rng: np.random.Generator, extras: Extras | None = None
    ) -> Lesson:
        self._check(batches)
        noise = rng.standard_normal(batches.action.shape, np.float32)
        noise *= 1 if self.temperature else self.settings.target_noise
        weight = np.ones(noise.shape[:2], np.float32)
        if extras and extras.weight is not None:
            weight *= extras.weight
        if self._kernel:
            *report, missed = self._kernel.learn(self.updates, (*batches, noise, weight))
            self.updates += len(noise)
            return Lesson({"Q": report[0], "critic_loss": report[1]}, missed)
        tensors = [torch.as_tensor(a, device=self.device) for a in (*batches, noise, weight)]
        errors = torch.empty_like(tensors[-1])
        for turn, batch in enumerate(zip(*tensors, strict=True)):
            self.updates += 1
            runner = self._runner(self.updates % self.settings.actor_delay == 0, batch)
            q, loss, errors[turn] = runner(*batch)
        return Lesson({"Q": q.item(), "critic_loss": loss.item()}, errors.cpu().numpy())

    def _runner(
        self, actor_too: bool, batch: Sequence[Tensor]
    ) -> Callable[..., tuple[Tensor, ...]]:
        update = partial(self._update, actor_too)
        if self.device.type != "cuda":
            return update
        key = actor_too, len(batch[0])
        if key not in self._graphs:
            self._graphs[key] = Graphed(update, batch, self.tensors.values())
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
        weight: Tensor,
    ) -> tuple[Tensor, Tensor, Tensor]:
        s = self.settings

        with torch.no_grad():
            next_observation = self.slow_encoder(next_observation)
            raw = self.slow_actor(next_observation)[0]
            next_action = (
                sample(raw, noise)[0] if s.deviation else (raw.tanh() + noise).clamp(-1, 1)
            )
            future = self.slow_critics(torch.cat([next_observation, next_action], 1))
            future = future.transpose(0, 1).flatten(1)  # [batch, critics * quantiles]
            if s.dropped_quantiles:  # with two plain critics, dropping one is TD3's minimum
                future = future.sort().values[:, : -s.dropped_quantiles]
            target = reward[:, None] + discount[:, None] * future

        observation = self.encoder(observation)
        q = self.critics(torch.cat([observation, action], 1))  # [critics, batch, quantiles]
        critic_loss = (weight[:, None, None] * self._critic_losses(q, target)).mean()
        self._critic_optimiser.minimise(critic_loss)

        if actor_too:
            self._actor_optimiser.minimise(self._actor_loss(observation.detach(), noise))

        follow(self._slow_valuers, self._valuers, s.tau)
        if s.target_actor:
            follow(self.slow_actor, self.actor, s.tau)
        q = q.detach()
        return q.mean(), critic_loss.detach(), (q.mean((0, 2)) - target.mean(1)).abs()

    def _actor_loss(self, observation: Tensor, noise: Tensor) -> Tensor:
        raw = self.actor(observation)[0]
        bonus: Tensor | float = 0
        if self.temperature:
            action, *draw = sample(raw, noise)
            raw, bonus = raw.chunk(2, 1)[0], self.temperature.bonus(action, *draw)
        else:
            action = raw.tanh()
        value = self.critics(torch.cat([observation, action], 1)).mean() + bonus
        return self.settings.saturation_penalty * raw.square().mean() - value

    def _critic_losses(self, q: Tensor, target: Tensor) -> Tensor:
        # Each output against each target: [critics, batch, quantiles, targets].
        q, target = torch.broadcast_tensors(q[..., None], target[:, None])
        if self.settings.quantiles == 1:
            return functional.mse_loss(q, target, reduction="none")
        weight = torch.where(target < q, 1 - self._levels, self._levels)
        return weight * functional.huber_loss(q, target, reduction="none")

    def explorer(self, step: int, noise: NoiseSettings, rng: np.random.Generator) -> Actor:
        if self.temperature:
            return Stochastic(self.settings.deviation or 0, noise.noise_correlation)
        return ActionNoise(rng.uniform(0, noise.noise), noise.noise_correlation)

    def networks(self) -> dict[str, Weights]:
        """The critic is the first, with its quantiles averaged into one Q value."""
        critics = self.critics.weights()
        first = Weights(replace(critics.spec, count=1), {n: a[:1] for n, a in critics.items()})
        critic = with_outputs(first, lambda array: array.mean(-1, keepdims=True))
        parts = {"actor": self.actor.weights(), "critic": critic, "encoder": self.encoder.weights()}
        if self.temperature:
            means = with_outputs(parts["actor"], lambda array: array[..., : self._widths[1]].copy())
            parts |= {"actor": means, "explorer": parts["actor"]}
        return parts

    def adopt(self, member: Member) -> None:
        """Every quantile of every critic starts from the member's one Q value."""
        self.encoder.adopt(member.encoder)
        self.slow_encoder.adopt(member.encoder)
        actor = member.actor
        if self.temperature:
            actor = with_outputs(actor, lambda array: np.concatenate([array, 0 * array], -1))
        for stack in (self.actor, self.slow_actor):
            stack.adopt(actor)
        for stack in (self.critics, self.slow_critics):
            stack.adopt(member.critic)

    def pull(self, actor: Weights, share: float) -> None:
        """Move the actor that share of the way to another. Any deviations stay as they are."""
        for stack in {self.actor, self.slow_actor}:
            arrays = stack.weights()
            for name, array in actor.items():
                own = arrays[name][..., : array.shape[-1]]
                own += share * (array - own)
            stack.adopt(arrays)
