"""Collection: gives simulators their next stretch of an episode, and stores what comes back."""

from collections.abc import Callable

import numpy as np

from competitor.memory.ring import Ring
from competitor.policy.ace import Ensemble
from competitor.training.crew import Done, Job, Lane
from competitor.training.rollout import FELL, TIMED_OUT, Start
from competitor.training.scales import Scales
from competitor.training.settings import RunSettings

CHUNK_STEPS = 50  # a simulator gets the learner's newest actor at least this often
SEEDS = (2_000_000, 2**31)  # above those of validation, and those that users evaluate on


class Collection:
    def __init__(
        self,
        settings: RunSettings,
        memory: Ring,
        scales: Scales,
        actor: Callable[[], Ensemble],
        rng: np.random.Generator,
    ) -> None:
        self.steps = 0
        self.episodes = 0
        self._settings = settings
        self._memory = memory
        self._scales = scales
        self._actor = actor
        self._rng = rng
        self._tails: dict[Lane, int] = {}  # the memory row that each episode has reached

    def in_episode(self, lane: Lane) -> bool:
        return lane in self._tails and self.steps < self._settings.steps

    def next_job(self, lane: Lane, most_steps: int) -> Job:
        s = self._settings
        start = None
        if lane not in self._tails:
            seed = int(self._rng.integers(*SEEDS))
            start = Start(seed, self._rng.uniform(0, s.noise), s.noise_correlation)
        if self.steps < s.warmup:
            return Job(None, start, min(CHUNK_STEPS, most_steps, s.warmup - self.steps))
        return Job(self._actor(), start, min(CHUNK_STEPS, most_steps))

    def record(self, done: Done) -> float | None:
        """Returns the episode's real return, if it has come to a proper end."""
        tail = self._tails.pop(done.lane, None)
        chunks = [chunk for chunk in done.chunks if len(chunk.rewards)]
        if not chunks:
            return None
        if chunks[0].first is not None:
            tail = self._memory.begin(chunks[0].first)
        actions, rewards, frames = (
            np.concatenate([getattr(chunk, name) for chunk in chunks])
            for name in ("actions", "rewards", "frames")
        )
        last = done.chunks[-1]
        assert tail is not None  # a job either starts an episode or follows one that did
        tail = self._memory.extend(tail, actions, rewards, frames, fell=last.end == FELL)
        self._scales.add(frames, rewards)
        self.steps += len(rewards)
        if not last.end and not done.fault:
            self._tails[done.lane] = tail
        if last.end not in (FELL, TIMED_OUT):
            return None
        self.episodes += 1
        return last.real_return
