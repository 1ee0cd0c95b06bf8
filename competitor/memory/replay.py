"""A run's memory: what is written to it, and the batches that its learner is given."""

from collections.abc import Callable
from typing import Any

import numpy as np

from competitor.errors import SettingsError
from competitor.memory import room
from competitor.memory.batches import Batches, Draw, Extras
from competitor.memory.priorities import Priorities
from competitor.memory.ring import Ring, bytes_per_row
from competitor.memory.scales import Scales
from competitor.memory.settings import DrawSettings, MemorySettings, ReturnSettings
from competitor.memory.symmetry import Symmetry
from competitor.policy.normaliser import Normaliser
from competitor.policy.pipeline import Pipeline
from competitor.rollout.hindsight import Goals


class Memory:
    """A learner with `DrawSettings` draws from all of it; any other gets each episode once."""

    def __init__(
        self,
        settings: MemorySettings,
        returns: ReturnSettings,
        pipeline: Pipeline,
        scales: Scales,
        rng: np.random.Generator,
        steps: int,
        symmetry: Symmetry | None = None,
        copy: Callable[[Ring], Any] | None = None,
    ) -> None:
        """`steps` are the run's. `copy` makes what gathers batches in the ring's place."""
        self.scales, self.pipeline = scales, pipeline
        self._draws = s = returns if isinstance(returns, DrawSettings) else None
        self._goals = goals = Goals(pipeline.layout) if s and s.relabelling else None
        relabels = (s.hindsight_goals, goals.size + 2) if s and goals else None
        columns = pipeline.size, pipeline.scale.size, pipeline.dtype, relabels
        room.check(settings.memory_size, 2 * steps, bytes_per_row(*columns))
        self.ring = Ring(settings.memory_size, *columns)
        self._source = copy(self.ring) if copy and s and not goals else self.ring
        self._priorities = Priorities(self.ring, s.priority) if s and s.priority else None
        self._drawn = np.empty(0, np.int64)
        self._tails: list[int] = []  # of the episodes that have ended since the last draw
        self._recency, self._discount, self._steps = settings.recency, returns.discount, steps
        self._rng, self._symmetry = rng, symmetry

    @property
    def replays(self) -> bool:
        """If not, it gives one batch at a time."""
        return self._draws is not None

    def begin(self, frame: np.ndarray) -> int:
        """An episode's first frame. Returns its tail, for `extend`."""
        return self.ring.begin(frame)

    def extend(
        self,
        tail: int,
        actions: np.ndarray,
        rewards: np.ndarray,
        frames: np.ndarray,
        terminated: bool,
        relabels: np.ndarray | None = None,
    ) -> int:
        tail = self.ring.extend(tail, actions, rewards, frames, terminated, relabels)
        if self._symmetry:  # each side counts as half of the frames
            swapped = self._rng.random((len(frames), 1)) < 0.5
            frames = np.where(swapped, self._symmetry.frames(frames), frames)
        self.scales.add(frames, rewards, terminated)
        return tail

    def end(self, tail: int) -> None:
        """An episode that the learner's own policy played has ended."""
        if not self._draws:
            self._tails.append(tail)

    def draw(self, updates: int, step: int, with_between: bool = False) -> tuple[Batches, Extras]:
        ring, window, rng, s = self.ring, self.pipeline.window, self._rng, self._draws
        if not s:
            tails, self._tails = self._tails, []
            return self._gather(ring.episodes(tails, window, self._discount)), Extras()
        shape, weight, between = (updates, s.batch_size), None, None
        if self._priorities:
            done = min(step / self._steps, 1)
            correction = s.priority_correction + (1 - s.priority_correction) * done
            rows, weight = self._priorities.draw(shape, window, correction, rng)
        else:
            rows = ring.pick(shape, window, rng, self._recency)
        self._drawn = rows
        draw = ring.follow(rows, window, s.n_step, s.discount)
        if with_between and s.n_step > 1:
            between = self._gather(ring.between(rows, window, s.n_step, s.discount))
        batches = self._relabelled(draw, self._goals, s) if self._goals else self._gather(draw)
        return batches, Extras(weight, between)

    def judge(self, errors: np.ndarray | None) -> None:
        """Of the batches last drawn."""
        if self._priorities:
            if errors is None:
                raise SettingsError("This learner reports no errors. Leave --priority out.")
            self._priorities.judge(self._drawn, errors)

    def _gather(self, draw: Draw) -> Batches:
        draw = draw._replace(reward=self.scales.rewards(draw.reward, draw.discount))
        normaliser = None if self.pipeline.pixels else self.scales.normaliser
        return self._source.gather(draw, normaliser, self._symmetry)

    def _relabelled(self, draw: Draw, goals: Goals, s: DrawSettings) -> Batches:
        slots = self._rng.integers(-1, s.hindsight_goals, draw.action.shape)  # -1 is the real goal
        chosen = slots >= 0
        relabels = self.ring.relabels(draw.action[chosen], slots[chosen])
        draw.reward[chosen] = relabels[:, -2]
        draw.discount[chosen] = s.discount * (1 - relabels[:, -1])
        batches = self._gather(draw)
        desired = Normaliser(*(part[goals.desired] for part in self.scales.normaliser))
        for windows in (batches.observation, batches.next_observation):
            frames = windows.reshape(*chosen.shape, -1, self.pipeline.size)
            frames[chosen, :, goals.desired] = desired(relabels[:, None, :-2])
        return batches

    def state(self) -> dict[str, np.ndarray]:
        """All but the ring's rows, which a checkpoint stores apart."""
        return self.scales.state() | (self._priorities.state() if self._priorities else {})

    def restore(self, state: dict[str, np.ndarray]) -> None:
        self.scales.restore(state)
        if self._priorities:
            self._priorities.restore(state)
