"""A run's learners, one for each head: feeds them from its memory, and takes their snapshots."""

import itertools
import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from competitor.errors import Diverged, SettingsError
from competitor.learners.algorithm import Algorithm
from competitor.learners.learner import Learner, View
from competitor.learners.settings import HeadSettings, LearnerSettings
from competitor.memory.replay import Memory
from competitor.policy.ace import Ensemble, Member, under
from competitor.policy.network import rescaled
from competitor.policy.normaliser import Normaliser
from competitor.policy.spec import Weights
from envfarm.envs.views import task_count

MOST_AVERAGED = 0.05  # of the updates so far, since early on the actor changes fast
# Among many simulators, each plays only a few steps while the actor changes much, so none settles
# into a gait. They are then given the average, over this many times the updates.
STEADIER, MOST_STEADIED = 4, 0.1
# An actor that came without a critic is held still for this many updates. Then the pull back to it
# halves at each further interval, for this many halvings.
HELD_UPDATES, HALVING_UPDATES, HALVINGS = 5000, 1500, 14


class Heads:
    """Nothing that is not finite leaves here: such a learner raises `Diverged`."""

    def __init__(
        self,
        algorithm: Algorithm,
        own: LearnerSettings,
        s: HeadSettings,
        memory: Memory,
        seed: int,
        rng: np.random.Generator,
    ) -> None:
        self.memory, pipeline = memory, memory.pipeline
        self.updates = 0
        self.steady = False
        self.figures: dict[str, float] = {}  # of the last update, for the curves
        picture = pipeline.pixels.shape if pipeline.pixels else None
        self._view = View(pipeline.window, picture, task_count(pipeline.layout))
        self._learner = partial(
            algorithm.load(), own, pipeline.size * pipeline.window, pipeline.scale.size
        )
        self._settings, self._algorithm, self._averaging, self._rng = s, algorithm, s.averaging, rng
        self._target_rate = own.target_rate
        self.start_afresh(seed)
        self.path: str = getattr(self.learners[0], "path", type(self.learners[0]).__name__)

    def start_afresh(self, seed: Any) -> None:
        """With new weights, and no memory."""
        s = self._settings
        self.learners: list[Learner] = [
            self._learner(each, s.device, self._view)
            for each in np.random.SeedSequence(seed).generate_state(s.heads).tolist()
        ]
        for learner in self.learners:
            if hasattr(learner, "threads"):
                learner.threads = s.threads
        self.memory.ring.forget()
        self.inherited = False  # and not yet updated: the critics are in the env's reward units
        self._lagging: float | None = None  # see `_offset`
        self._anchor = Weights()  # that actor
        self._changed()
        self._check(self._networks(0), s.heads)
        self._averages = [self._networks(head)["actor"] for head in range(s.heads)]

    def _check(self, parts: dict[str, Weights], heads: int) -> None:
        """What only the networks show of a learner from another package."""
        valuer = self._algorithm.values
        if valuer and not parts.get(valuer):
            raise SettingsError(
                f"This learner has no network {valuer!r}. Return one from its `networks`, or give "
                "its `Algorithm` values=None."
            )
        if self._view.picture and not parts.get("encoder"):
            raise SettingsError("This learner has no encoder for pictures. Add --pixels none.")
        if heads > 1 and not (parts.get("critic") or parts.get("choice")):
            raise SettingsError("This learner has no critic to judge several heads. Use --heads 1.")

    def learn(self, updates: int, step: int) -> None:
        """Update each head that many times, each on batches of its own."""
        scales, valuer = self.memory.scales, self._algorithm.values
        if self.inherited and valuer and not self.holds:  # the warm-up has shown the units
            units = 1 / scales.reward_unit, -scales.value_offset / scales.reward_unit
            for head, learner in enumerate(self.learners):
                parts = self._networks(head)
                learner.adopt(self._member(parts | {valuer: rescaled(parts[valuer], *units)}, 0))
        self.inherited = False
        for count in [updates] if self.memory.replays else [1] * updates:
            self._learn(count, step)

    def _learn(self, updates: int, step: int) -> None:
        self._changed()
        self.updates += updates
        for head, learner in enumerate(self.learners):
            batches, extras = self.memory.draw(updates, step, self._algorithm.between)
            figures, errors = learner.learn(batches, self._rng, extras)
            if not all(map(math.isfinite, figures.values())):
                raise self._diverged()
            self.memory.judge(errors)
            if self.holds:
                self._pull_back(head)
            if self._averaging:
                longer, most = (STEADIER, MOST_STEADIED) if self.steady else (1, MOST_AVERAGED)
                share = updates / max(min(self._averaging * longer, self.updates * most), updates)
                old, new = self._averages[head], self._networks(head)["actor"]
                self._averages[head] = old | {n: (1 - share) * old[n] + share * new[n] for n in new}
        scales = self.memory.scales
        learnt = figures and batches.discount.size
        kept = 1 - self._target_rate * (1 - float(batches.discount.mean())) if learnt else 1
        self._lagging = scales.value_offset + (self._offset - scales.value_offset) * kept**updates
        if "Q" in figures:
            figures = figures | {"Q": self._offset + scales.reward_unit * figures["Q"]}
        self.figures = figures or self.figures

    @property
    def holds(self) -> bool:
        return bool(self._anchor) and self.updates < HELD_UPDATES + HALVING_UPDATES * HALVINGS

    def _pull_back(self, head: int) -> None:
        pull = 0.5 ** max((self.updates - HELD_UPDATES) / HALVING_UPDATES, 0)
        self.learners[head].pull(self._anchor, pull)  # type: ignore[attr-defined]

    def take_in(self, newcomer: Member) -> None:
        """Start from an actor that has no critic. Its statistics stay, as it depends on them."""
        if not hasattr(self.learners[0], "pull"):
            raise SettingsError("This learner cannot start from an ONNX file. Leave --algo out.")
        if newcomer.encoder:
            raise SettingsError(
                "This learner cannot take over that agent's critic, which its encoder comes with. "
                "Give it the settings that the agent was trained with."
            )
        self._anchor = newcomer.actor
        self.memory.scales.inherit(newcomer.normaliser, 10**15)
        for head in range(len(self.learners)):
            self._pull_back(head)
        self._changed()
        self._averages = [self._anchor for _ in self.learners]
        self.inherited = True

    @property
    def _offset(self) -> float:
        """What the critics' outputs are measured from.

        The memory's offset moves with the average reward, and reaches them only by bootstrapping.
        """
        return self.memory.scales.value_offset if self._lagging is None else self._lagging

    def policy(self, head: int) -> Ensemble:
        """A head's newest or `steady` actor, without the critic, which collection does not need."""
        if head not in self._policies:
            parts = self._networks(head) | {"critic": Weights()}
            if self.steady and not (parts.get("choice") or parts.get("explorer")):
                parts["actor"] = self._actor(head)
            self._policies[head] = Ensemble([self._member(parts, 0)])
        return self._policies[head]

    def snapshot(self, step: int, vote: str = "mean") -> Ensemble:
        """Each head's averaged actor and all else, with values in the env's own reward units."""
        members, valuer, scales = [], self._algorithm.values, self.memory.scales
        for head in range(len(self.learners)):
            parts = self._networks(head) | {"actor": self._actor(head), "explorer": Weights()}
            if valuer and not self.inherited:
                parts[valuer] = rescaled(parts[valuer], scales.reward_unit, self._offset)
            members.append(self._member(parts, step))
        return Ensemble(members, vote)

    def inherit(self, members: Sequence[Member]) -> None:
        """Start each head from one of these, in turn, with the statistics of the first."""
        first = members[0]
        if not getattr(self.learners[0], "can_adopt", lambda _: True)(first):
            return self.take_in(first)
        mean, scale = first.normaliser
        if first.shared:  # whose tasks may have been others
            old, new = first.actor.spec.count, self._view.tasks
            mean, scale = np.append(mean[:-old], [0] * new), np.append(scale[:-old], [1] * new)
        self.memory.scales.inherit(Normaliser(mean, scale), first.step)
        for learner, member in zip(self.learners, itertools.cycle(members)):
            learner.adopt(member)
        self._changed()
        self._averages = [self._networks(head)["actor"] for head in range(len(self.learners))]
        self.inherited = True

    def state(self) -> dict[str, np.ndarray]:
        state = self.memory.state() | {"inherited": np.array(self.inherited)}
        state |= {} if self._lagging is None else {"offset": np.array(self._lagging)}
        state |= {f"anchor.{name}": array for name, array in self._anchor.items()}
        for i, learner in enumerate(self.learners):
            state |= {f"head{i}.{name}": array for name, array in learner.state().items()}
            state |= {f"average{i}.{name}": array for name, array in self._actor(i).items()}
        return self._finite(state)

    def restore(self, state: dict[str, np.ndarray], updates: int) -> None:
        self.memory.restore(state)
        self.inherited, self.updates = bool(state.get("inherited", False)), updates
        self._lagging = float(state["offset"]) if "offset" in state else None
        if anchor := under("anchor", state):
            self._anchor = self._averages[0] | anchor
        for i, learner in enumerate(self.learners):
            learner.restore(under(f"head{i}", state))
            self._averages[i] = self._averages[i] | under(f"average{i}", state)
        self._changed()

    def _changed(self) -> None:
        self._copies: dict[int, dict[str, Weights]] = {}
        self._policies: dict[int, Ensemble] = {}

    def _networks(self, head: int) -> dict[str, Weights]:
        if head not in self._copies:
            self._copies[head] = self.learners[head].networks()
        return self._copies[head]

    def _actor(self, head: int) -> Weights:
        """The one to keep."""
        return self._averages[head] if self._averaging else self._networks(head)["actor"]

    def _member(self, parts: dict[str, Weights], step: int) -> Member:
        finite = {name: self._finite(weights) for name, weights in parts.items()}
        return Member(self.memory.scales.normaliser, step=step, **finite)

    def _finite(self, arrays: Any) -> Any:
        if not all(np.isfinite(array).all() for array in arrays.values()):
            raise self._diverged()
        return arrays

    def _diverged(self) -> Diverged:
        return Diverged(
            f"The learner diverged by update {self.updates}: its numbers are no longer finite. "
            "The last good checkpoint is kept. Resume with a lower --critic-lr or --actor-lr."
        )
