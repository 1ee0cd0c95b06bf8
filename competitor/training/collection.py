"""Collection: gives simulators their next stretch of an episode, and stores what comes back."""

from dataclasses import dataclass, replace

import numpy as np

from competitor.config.settings import RunSettings
from competitor.learners.heads import Learning
from competitor.policy.ace import Ensemble
from competitor.rollout.actors import ACTIONS, NONE, PARAMETERS, RANDOM, SAMPLED
from competitor.rollout.program import FELL, TIMED_OUT, Chunk, Start
from competitor.workers.lane import Done, Job, Lane

CHUNK_STEPS = 50  # a simulator gets the learner's newest actor at least this often
SEEDS = (2_000_000, 2**31)  # above those of validation, and those that users evaluate on
SCOUT_STEPS = 2000  # from one scout to the next

FAULT, FARM_LOST = "fault", "farm lost"  # further ways for an episode to end


@dataclass
class Ending:
    """An episode as far as it is stored. `end` is empty while it goes on."""

    start: Start
    head: int = 0
    scout: Ensemble | None = None  # the snapshot that plays it, if one does
    tail: int | None = None  # the memory row that it has reached
    shaped_return: float = 0.0
    real_return: float = 0.0
    length: int = 0
    end: str = ""
    task: int | None = None  # among several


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
        self._playing: dict[Lane, Ending] = {}
        self._scouted_at = settings.warmup

    def in_episode(self, lane: Lane) -> bool:
        return lane in self._playing and self.steps < self._settings.steps

    def next_job(self, lane: Lane, most_steps: int) -> Job:
        """For a lane that has no job."""
        if lane in self._playing:
            return self._job(self._playing[lane], None, most_steps)
        scout = None
        if self._scout_is_due():
            self._scouted_at = self.steps
            scout = self._learning.snapshot(self.steps)
        head = int(self._rng.integers(self._settings.heads))
        episode = self._playing[lane] = Ending(self._start(bool(scout)), head, scout)
        return self._job(episode, episode.start, most_steps)

    def further_job(self, lane: Lane, most_steps: int) -> Job | None:
        """To follow a lane's present job, wherever that ends; so only where any episode will do."""
        episode = self._playing.get(lane)
        if self._settings.heads > 1 or self._scout_is_due() or (episode and episode.scout):
            return None
        promised = self._settings.steps - most_steps
        if self.steps < self._settings.warmup < promised + CHUNK_STEPS:
            return None  # whether it falls within the warm-up is not yet known
        start = self._start(scout=False)
        return self._job(Ending(start), start, most_steps, carry_on=True)

    def _job(self, episode: Ending, start: Start | None, most: int, carry_on: bool = False) -> Job:
        steps, warmup_left = min(CHUNK_STEPS, most), self._settings.warmup - self.steps
        if warmup_left > 0 and not self._learning.inherited:
            if start:
                episode.start = start = replace(start, exploration=RANDOM)
            return Job(None, start, min(steps, warmup_left), carry_on)
        return Job(episode.scout or self._learning.actor(episode.head), start, steps, carry_on)

    def _scout_is_due(self) -> bool:
        wanted = self._settings.target_reward is not None
        return wanted and self.steps >= self._scouted_at + SCOUT_STEPS

    def _start(self, scout: bool) -> Start:
        s, rng = self._settings, self._rng
        config = self._learning.config
        kind = NONE if scout else config.algorithm.exploration
        if not scout and (mixed := s.parameter_noise_share + s.noiseless_share):
            draw = rng.random()
            kind = PARAMETERS if draw < s.parameter_noise_share else NONE if draw < mixed else kind
        noise = 0 if kind == NONE else config.learner.epsilon(self.steps)
        if kind in (ACTIONS, PARAMETERS):
            noise = rng.uniform(0, s.noise)
        return Start(int(rng.integers(*SEEDS)), noise, s.noise_correlation, kind)

    def record(self, done: Done) -> Ending | None:
        """Returns the episode, if it is over."""
        episode = self._playing.pop(done.lane, None)
        if episode is None and done.job.start and (done.chunks or done.fault):
            episode = Ending(done.job.start)
        if episode is None:
            return None
        chunks = [chunk for chunk in done.chunks if len(chunk.rewards)]
        if chunks and not self._store(episode, chunks, done.chunks[-1].end == FELL):
            return None
        if done.loss:
            self._hand_over(episode)
            episode.end = FAULT if done.simulator_failed else FARM_LOST
            return episode if done.fault else None
        episode.end = done.chunks[-1].end
        if not episode.end:
            self._playing[done.lane] = episode
            return None
        self.episodes += episode.end in (FELL, TIMED_OUT)
        episode.task = done.chunks[-1].notes.get("task")
        self._hand_over(episode)
        return episode

    def _hand_over(self, episode: Ending) -> None:
        if episode.tail is not None and episode.start.exploration == SAMPLED:
            self._learning.feed.ended(episode.tail)

    def _store(self, episode: Ending, chunks: list[Chunk], fell: bool) -> bool:
        """Returns whether all were wanted. Others may have done a late lane's steps meanwhile."""
        room = self._settings.steps - self.steps
        actions, rewards, frames = (
            np.concatenate([getattr(chunk, name) for chunk in chunks])[:room]
            for name in ("actions", "rewards", "frames")
        )
        whole = len(rewards) == sum(len(chunk.rewards) for chunk in chunks)
        memory = self._learning.memory
        if room and chunks[0].first is not None:
            episode.tail = memory.begin(chunks[0].first)
        if not room or episode.tail is None:
            return False
        relabels = None if chunks[0].relabels is None else chunks[0].relabels[:room]
        episode.tail = memory.extend(
            episode.tail, actions, rewards, frames, fell and whole, relabels
        )
        self._learning.observe(frames, rewards)
        self.steps += len(rewards)
        episode.shaped_return += float(rewards.sum(dtype=float))
        episode.real_return, episode.length = chunks[-1].real_return, chunks[-1].length
        return whole
