"""Collection: gives simulators their next stretch of an episode, and stores what comes back."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from competitor.policy.ace import Ensemble
from competitor.training.crew import Done, Job, Lane
from competitor.training.learning import Learning
from competitor.training.rollout import FELL, TIMED_OUT, Start
from competitor.training.settings import RunSettings

CHUNK_STEPS = 50  # a simulator gets the learner's newest actor at least this often
SEEDS = (2_000_000, 2**31)  # above those of validation, and those that users evaluate on
SCOUT_STEPS = 2000  # from one scout to the next


class Ending(NamedTuple):
    real_return: float
    scout: Ensemble | None  # the snapshot that played the episode, if one did


@dataclass
class _Episode:
    head: int
    scout: Ensemble | None
    tail: int = -1  # the memory row that it has reached


class Collection:
    """A run with a target sends scouts: training episodes that a snapshot plays without noise.

    They tell when a validation is worth its steps, and cost none, since they are learnt from.
    """

    def __init__(self, settings: RunSettings, learning: Learning, rng: np.random.Generator) -> None:
        self.steps = 0
        self.episodes = 0
        self._settings = settings
        self._learning = learning
        self._rng = rng
        self._playing: dict[Lane, _Episode] = {}
        self._scouted_at = settings.warmup

    def in_episode(self, lane: Lane) -> bool:
        return lane in self._playing and self.steps < self._settings.steps

    def next_job(self, lane: Lane, most_steps: int) -> Job:
        s = self._settings
        start = None if lane in self._playing else self._begin(lane)
        if self.steps < s.warmup:
            return Job(None, start, min(CHUNK_STEPS, most_steps, s.warmup - self.steps))
        episode = self._playing[lane]
        policy = episode.scout or self._learning.actor(episode.head)
        return Job(policy, start, min(CHUNK_STEPS, most_steps))

    def _begin(self, lane: Lane) -> Start:
        s, rng = self._settings, self._rng
        scout = None
        if s.target_reward is not None and self.steps >= self._scouted_at + SCOUT_STEPS:
            self._scouted_at = self.steps
            scout = self._learning.snapshot(self.steps)
        self._playing[lane] = _Episode(int(rng.integers(s.heads)), scout)
        noise = 0 if scout else rng.uniform(0, s.noise)
        return Start(int(rng.integers(*SEEDS)), noise, s.noise_correlation)

    def record(self, done: Done) -> Ending | None:
        """Returns how the episode ended, if it has come to a proper end."""
        episode = self._playing.pop(done.lane)
        chunks = [chunk for chunk in done.chunks if len(chunk.rewards)]
        if not chunks:
            return None
        memory = self._learning.memory
        if chunks[0].first is not None:
            episode.tail = memory.begin(chunks[0].first)
        actions, rewards, frames = (
            np.concatenate([getattr(chunk, name) for chunk in chunks])
            for name in ("actions", "rewards", "frames")
        )
        last = done.chunks[-1]
        episode.tail = memory.extend(episode.tail, actions, rewards, frames, fell=last.end == FELL)
        self._learning.scales.add(frames, rewards)
        self.steps += len(rewards)
        if not last.end and not done.fault:
            self._playing[done.lane] = episode
        if last.end not in (FELL, TIMED_OUT):
            return None
        self.episodes += 1
        return Ending(last.real_return, episode.scout)
