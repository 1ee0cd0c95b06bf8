"""The memory, and the way that a run's settings draw batches from it."""

import numpy as np

from competitor.config.settings import Config
from competitor.learners.device_copy import Mirror
from competitor.learners.settings import ReplaySettings
from competitor.memory import room
from competitor.memory.batches import Batches, Draw, Extras
from competitor.memory.priorities import Priorities
from competitor.memory.ring import Ring, bytes_per_row
from competitor.memory.scales import Scales
from competitor.memory.symmetry import Symmetry
from competitor.policy.pipeline import Pipeline
from competitor.rollout.hindsight import Goals


class Feed:
    """A learner with replay settings draws from the whole memory; any other, each episode once."""

    def __init__(
        self,
        config: Config,
        pipeline: Pipeline,
        scales: Scales,
        rng: np.random.Generator,
        symmetry: Symmetry | None,
    ) -> None:
        s, hindsight = config.run, config.hindsight
        self._replay = config.learner if isinstance(config.learner, ReplaySettings) else None
        self._goals = Goals(pipeline.layout) if hindsight else None
        relabels = (hindsight["count"], self._goals.size + 2) if hindsight and self._goals else None
        columns = pipeline.size, pipeline.scale.size, pipeline.dtype, relabels
        room.check(s.memory_size, 2 * s.steps, bytes_per_row(*columns))
        self.memory = Ring(s.memory_size, *columns)
        on_gpu = s.device != "cpu" and self._replay and not hindsight
        self._source = Mirror(self.memory, s.device) if on_gpu else self.memory
        power = self._replay.priority if self._replay else 0
        self._priorities = Priorities(self.memory, power) if power else None
        self._drawn = np.empty(0, np.int64)
        self._tails: list[int] = []  # of the episodes that have ended since the last draw
        self._config, self._pipeline = config, pipeline
        self._scales, self._rng, self._symmetry = scales, rng, symmetry

    def ended(self, tail: int) -> None:
        """An episode that the learner's own policy played has ended, at that row."""
        if not self._replay:
            self._tails.append(tail)

    @property
    def replays(self) -> bool:
        """If not, it gives one batch at a time."""
        return self._replay is not None

    def take(self, updates: int, with_between: bool) -> tuple[Batches, Extras]:
        memory, window, rng, s = self.memory, self._pipeline.window, self._rng, self._replay
        if not s:
            tails, self._tails = self._tails, []
            draw = memory.episodes(tails, window, self._config.learner.discount)
            return self._gather(draw), Extras()
        shape, weight, between = (updates, s.batch_size), None, None
        if self._priorities:
            done = min(memory.written / self._config.run.steps, 1)
            correction = s.priority_correction + (1 - s.priority_correction) * done
            rows, weight = self._priorities.draw(shape, window, correction, rng)
        else:
            rows = memory.pick(shape, window, rng, self._config.run.recency)
        self._drawn = rows
        draw = memory.follow(rows, window, s.n_step, s.discount)
        if with_between and s.n_step > 1:
            between = self._gather(memory.between(rows, window, s.n_step, s.discount))
        batches = self._relabelled(draw, self._goals, s) if self._goals else self._gather(draw)
        for each in filter(None, (batches, between)):
            if self._symmetry:
                self._symmetry.apply(each, self._scales.normaliser)
        return batches, Extras(weight, between)

    def judge(self, errors: np.ndarray) -> None:
        """Of the batches last taken."""
        if self._priorities:
            self._priorities.judge(self._drawn, errors)

    def _gather(self, draw: Draw) -> Batches:
        draw = draw._replace(reward=self._scales.rewards(draw.reward, draw.discount))
        return self._source.gather(draw, None if self._pipeline.pixels else self._scales.normaliser)

    def _relabelled(self, draw: Draw, goals: Goals, s: ReplaySettings) -> Batches:
        slots = self._rng.integers(-1, s.hindsight_goals, draw.action.shape)  # -1 is the real goal
        chosen = slots >= 0
        relabels = self.memory.relabels(draw.action[chosen], slots[chosen])
        draw.reward[chosen] = relabels[:, -2]
        draw.discount[chosen] = s.discount * (1 - relabels[:, -1])
        batches = self._gather(draw)
        goals.replace(batches, chosen, relabels[:, :-2], self._scales.normaliser)
        return batches

    def state(self) -> dict[str, np.ndarray]:
        return self._priorities.state() if self._priorities else {}

    def restore(self, state: dict[str, np.ndarray]) -> None:
        if self._priorities:
            self._priorities.restore(state)
