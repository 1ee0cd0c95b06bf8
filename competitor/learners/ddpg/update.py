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
from competitor.learners.conditioned import BatchNormed, Gated
from competitor.learners.ddpg import DDPGSettings, fused
from competitor.learners.ddpg.entropy import Temperature, sample
from competitor.learners.encoder import Encoder
from competitor.learners.graphs import Graphed
from competitor.learners.learner import Lesson, TorchLearner, View, follow
from competitor.memory.batches import Batches, Extras
from competitor.policy.ace import Member
from competitor.policy.network import with_outputs
from competitor.policy.spec import LAYER_NORM_EPSILON, Perceptron, Weights
from competitor.rollout.actors import ActionNoise, Actor, Stochastic
from competitor.rollout.settings import NoiseSettings

# Values are too hopeful where a fall is always near, and caution only slows a body that has none.
FALLING_STEPS = 200  # at a fall in this many steps, all of `dropped_for_falls` are dropped
FALLING_RATE = 0.002  # at which their share in the batches is averaged, for each update


def _forecast_losses(guesses: Tensor, change: Tensor) -> Tensor:
    """Each feature's change counts in units of its usual one."""
    scaled = change * (change.square().mean(0) + LAYER_NORM_EPSILON).rsqrt()
    return functional.huber_loss(guesses, scaled.expand_as(guesses), reduction="none")


class DDPG(TorchLearner):
    """Discrete actions are relaxed: the env takes the highest of the actor's outputs.

    An encoder learns from the critics' loss alone (arXiv 1910.01741).
    """

    threads: int | None = 1  # of the kernel; None finds how many pay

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
        actor, gates = Perceptron((seen, *hidden, outputs), s.layer_norm), s.gate_pace > 0
        self.actor = Gated(actor, generator, gates).to(device)
        hidden = [s.critic_hidden or s.hidden] * s.layers
        outputs = s.quantiles + (seen if s.foresight else 0)
        critics = Perceptron((seen + actions, *hidden, outputs), s.layer_norm, s.critics)
        self.critics = (BatchNormed if s.batch_norm else Gated)(critics, generator, gates).to(
            device
        )
        self.slow_encoder = copy.deepcopy(self.encoder)
        self.slow_critics = copy.deepcopy(self.critics)
        self.slow_actor = copy.deepcopy(self.actor) if s.target_actor else self.actor
        self._valuers, self._slow_valuers = (
            nn.ModuleList(modules) if self.encoder.spec else modules[0]
            for modules in ([self.critics, self.encoder], [self.slow_critics, self.slow_encoder])
        )
        slow_actor = self.slow_actor if s.target_actor else None
        paces = {"gate": s.gate_pace}
        self._actor_optimiser = self.keep("actor", Adam(self.actor, s.actor_lr, paces), slow_actor)
        self._critic_optimiser = self.keep(
            "critics", Adam(self._valuers, s.critic_lr, paces), self._slow_valuers
        )
        self.tensors |= {f"critics.{name}": held for name, held in self.critics.named_buffers()}
        self._falling = torch.zeros(())  # the share of steps that are falls
        self.tensors |= {"falling": self._falling} if s.dropped_for_falls else {}
        self.bounds = torch.zeros(2, device=device)  # the lowest target and the highest
        self.tensors |= {"bounds": self.bounds} if s.bounded else {}
        self.temperature = Temperature(s.deviation, device) if s.deviation else None
        self.tensors |= {"log_temperature": self.temperature.log} if self.temperature else {}
        self._levels = ((torch.arange(s.quantiles, device=device) + 0.5) / s.quantiles)[:, None]
        self._graphs: dict[tuple[bool, int, int], Graphed] = {}
        self._widths = inputs, actions
        self._kernel = None
        if self.device.type == "cuda":
            self.path += ", replayed as a graph"
        elif s.fused and (obstacle := fused.obstacle(self, DDPG)):
            self.path += f" ({obstacle})"
        elif s.fused:
            self._kernel, self.path = fused.Kernel(self), "fused kernel on cpu"
            self.path += ", in bfloat16" if self._kernel.paired else ""

    def learn(
        self, batches: Batches, rng: np.random.Generator, extras: Extras | None = None
    ) -> Lesson:
        self._check(batches)
        noise = rng.standard_normal(batches.action.shape, np.float32)
        noise *= 1 if self.temperature else self.settings.target_noise
        weight = np.ones(noise.shape[:2], np.float32)
        if extras and extras.weight is not None:
            weight *= extras.weight
        s, dropped = self.settings, self._dropped(batches)
        if s.bounded:
            self._widen_bounds(batches)
        halvings = sum(self.updates >= s.halve_at * 3**k for k in range(3)) if s.halve_at else 0
        rates = s.actor_lr / 2**halvings, s.critic_lr / 2**halvings
        if rates != (self._actor_optimiser.rate, self._critic_optimiser.rate):
            self._actor_optimiser.rate, self._critic_optimiser.rate = rates
            self._graphs = {}
        if self._kernel:
            arrays = *batches, noise, weight
            *report, missed = self._kernel.learn(self.updates, arrays, dropped, rates, self.threads)
            self.updates += len(noise)
            return Lesson({"Q": report[0], "critic_loss": report[1]}, missed)
        tensors = [torch.as_tensor(a, device=self.device) for a in (*batches, noise, weight)]
        errors = torch.empty_like(tensors[-1])
        for turn, batch in enumerate(zip(*tensors, strict=True)):
            self.updates += 1
            runner = self._runner(self.updates % self.settings.actor_delay == 0, dropped, batch)
            q, loss, errors[turn] = runner(*batch)
        return Lesson({"Q": q.item(), "critic_loss": loss.item()}, errors.cpu().numpy())

    def restore(self, state: dict[str, np.ndarray]) -> None:
        super().restore({"bounds": self.bounds.cpu().numpy()} | state)  # a run may take them up

    def _widen_bounds(self, batches: Batches) -> None:
        """No return is lower than that of the worst transition repeated for ever, or higher than
        that of the best. In a long run batch-normed critics can leave that range, and their errors
        then feed on themselves."""
        returns = batches.reward / (1 - batches.discount).clip(min=1e-9)
        low, high = self.bounds.tolist()
        widened = [min(low, float(returns.min())), max(high, float(returns.max()))]
        self.bounds.copy_(torch.tensor(widened))

    def _dropped(self, batches: Batches) -> int:
        s, (count, size) = self.settings, batches.discount.shape
        if not s.dropped_for_falls:
            return s.dropped_quantiles
        # Rewards are centred, so a last one is below 0 where going on would have been better.
        share = float(((batches.discount == 0) & (batches.reward < 0)).sum()) / (
            count * size * s.n_step
        )
        rate = max(1 - (1 - FALLING_RATE) ** count, count / (self.updates + count))
        falling = self._falling.item() + rate * (share - self._falling.item())
        self._falling.fill_(falling)
        more = round(s.dropped_for_falls * min(falling * FALLING_STEPS, 1))
        return max(
            min(s.dropped_quantiles + more, s.critics * s.quantiles // 2), s.dropped_quantiles
        )

    def _runner(
        self, actor_too: bool, dropped: int, batch: Sequence[Tensor]
    ) -> Callable[..., tuple[Tensor, ...]]:
        update = partial(self._update, actor_too, dropped)
        if self.device.type != "cuda":
            return update
        key = actor_too, dropped, len(batch[0])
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
        dropped: int,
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
            then = torch.cat([next_observation, next_action], 1)
            if isinstance(slow := self.slow_critics, BatchNormed):
                future = slow.beside(torch.cat([self.slow_encoder(observation), action], 1), then)
            else:
                future = slow(then)
            future = future[..., : s.quantiles]
            if s.wary:
                means = future.mean(2, keepdim=True)
                future = future + (means.amin(0) - means.mean(0))
            future = future.transpose(0, 1).flatten(1)  # [batch, critics * quantiles]
            if dropped:  # with two plain critics, dropping one is TD3's minimum
                future = future.sort().values[:, :-dropped]
            target = reward[:, None] + discount[:, None] * future
            if s.bounded:
                target = target.clamp(*self.bounds)
            change = next_observation - self.slow_encoder(observation) if s.foresight else None

        observation = self.encoder(observation)
        normed = self.critics if isinstance(self.critics, BatchNormed) else None
        now = torch.cat([observation, action], 1)
        outputs = normed.learning(now) if normed else self.critics(now)
        q, guesses = outputs.tensor_split([s.quantiles], 2)  # [critics, batch, quantiles or seen]
        loss = critic_loss = (weight[:, None, None] * self._critic_losses(q, target)).mean()
        if change is not None:
            loss = loss + s.foresight * (weight[:, None] * _forecast_losses(guesses, change)).mean()
        self._critic_optimiser.minimise(loss)
        follow(self._slow_valuers, self._valuers, s.tau)

        if actor_too:
            if normed:
                normed.project()
            self._actor_optimiser.minimise(self._actor_loss(observation.detach(), noise))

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
        values = self.critics(torch.cat([observation, action], 1))[..., : self.settings.quantiles]
        value = (values.mean(2).min(0).values if self.settings.wary else values).mean() + bonus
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
        quantiles = self.settings.quantiles
        critic = with_outputs(first, lambda array: array[..., :quantiles].mean(-1, keepdims=True))
        parts = {"actor": self.actor.weights(), "critic": critic, "encoder": self.encoder.weights()}
        if self.temperature:
            means = with_outputs(parts["actor"], lambda array: array[..., : self._widths[1]].copy())
            parts |= {"actor": means, "explorer": parts["actor"]}
        return parts

    def can_adopt(self, member: Member) -> bool:
        """Whether its critic too. If not, `pull` takes its actor alone."""
        alike = not member.critic or member.critic.spec.layer_norm == self.settings.layer_norm
        return alike and not self.settings.batch_norm

    def adopt(self, member: Member) -> None:
        """Every quantile of every critic starts from the member's one Q value."""
        self.encoder.adopt(member.encoder)
        self.slow_encoder.adopt(member.encoder)
        actor = member.actor
        if self.temperature:
            actor = with_outputs(actor, lambda array: np.concatenate([array, 0 * array], -1))
        for stack in (self.actor, self.slow_actor):
            stack.adopt(actor)
        critic = member.critic
        if critic and self.settings.foresight:  # whose guesses start at 0
            valued = np.arange(self.critics.spec.sizes[-1]) < self.settings.quantiles
            critic = with_outputs(critic, lambda array: array * valued)
        for stack in (self.critics, self.slow_critics):
            stack.adopt(critic)

    def pull(self, actor: Weights, share: float) -> None:
        """Move the actor that share of the way to another. Any deviations stay as they are.

        The temperature goes back too: a held actor cannot answer it, so it would grow without end.
        """
        if self.temperature:
            self.temperature.cool(share)
        for stack in {self.actor, self.slow_actor}:
            arrays = stack.weights()
            for name, array in actor.items():
                own = arrays[name][..., : array.shape[-1]]
                own += share * (array - own)
            stack.adopt(arrays)
