"""Whole episodes without noise, on given seeds: what validation and evaluation both are."""

import math
import statistics
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from competitor import figures
from competitor.policy.ace import Ensemble
from competitor.rollout.actors import Actor
from competitor.rollout.bout import FELL
from competitor.rollout.messages import Chunk, Job, Start
from competitor.rollout.opponents import Cast
from competitor.workers.lane import Done
from envfarm.envs.seat import ROLE
from envfarm.envs.simulator import VERDICTS

ATTEMPTS = 2  # at an episode whose simulator was lost
TRAINING_SEEDS = 2_000_000, 2**31  # above those of validation, and those that users evaluate on

# How far a score may lie below the best actor's, as a share of that score's size
COLLAPSED = 0.5  # for a member of an ensemble
POISONED = 0.05  # for the ensemble


def validation_seeds(episodes: int) -> range:
    """Every validation plays the same episodes, so that scores compare."""
    return range(1_000_000, 1_000_000 + episodes)


class Rating(NamedTuple):
    mean: float
    error: float  # the standard error of the mean

    def trails(self, best: "Rating", share: float) -> bool:
        """Whether it is worse than `best` by that share, and by more than chance."""
        return best.mean - self.mean > max(share * abs(best.mean), 2 * best.error)


class Trial:
    """An episode that a fault cut short has no return, and is not a fall."""

    def __init__(
        self,
        policy: Ensemble,
        seeds: Sequence[int],
        appraise: float | None = None,
        film: bool = False,
        score_by: str = figures.RETURN,
        keep: Callable[[int, list[Chunk]], None] | None = None,
        casts: Mapping[int, Cast] | None = None,
        actor: Actor | None = None,
    ) -> None:
        """`appraise` and `film` are as in `Start`. Only the first episode is filmed.

        `keep` is given each whole episode's seed, and its chunks with their logs.
        `casts` are by seed.
        """
        self.policy, self._score_by, self._keep = policy, score_by, keep
        self._appraise, self._film, self._casts = appraise, film, casts or {}
        self._actor = actor or Actor()
        self.faults: list[str] = []
        self._waiting = deque((seed, ATTEMPTS) for seed in seeds)
        self._playing: dict[Job, tuple[int, int]] = {}
        self._ends: dict[int, Chunk] = {}

    @property
    def over(self) -> bool:
        return not self._waiting and not self._playing

    @property
    def episodes(self) -> dict[int, Chunk]:
        """The last chunk of each whole episode, by seed."""
        return dict(sorted(self._ends.items()))

    @property
    def returns(self) -> list[float]:
        return [end.real_return for end in self.episodes.values()]

    @property
    def figures(self) -> dict[str, float]:
        return figures.means([end.figures for end in self.episodes.values()])

    @property
    def scores(self) -> list[float]:
        each = (figures.score(end.figures, self._score_by) for end in self.episodes.values())
        return [score for score in each if score is not None]

    @property
    def score(self) -> float | None:
        """The mean, unless most episodes faulted: the rest may be only the easy ones."""
        scores = self.scores
        return statistics.fmean(scores) if scores and len(scores) >= len(self.faults) else None

    @property
    def rating(self) -> Rating:
        if self.score is None:
            return Rating(-math.inf, 0)
        return Rating(self.score, statistics.pstdev(self.scores) / len(self.scores) ** 0.5)

    @property
    def waiting(self) -> bool:
        return bool(self._waiting)

    @property
    def falls(self) -> int:
        return self.count(FELL)

    @property
    def games(self) -> list[tuple[str, int]]:
        """In a game, each episode's role and outcome."""
        return [(str(end.info.get(ROLE)), end.outcome) for end in self.episodes.values()]

    def count(self, end: str) -> int:
        return sum(chunk.end == end for chunk in self._ends.values())

    def mean_of(self, note: str) -> float | None:
        values = [float(end.notes[note]) for end in self._ends.values() if note in end.notes]
        return statistics.fmean(values) if values else None

    def share_ever_solved(self) -> float | None:
        """Of the episodes whose `info` has a verdict, the share in which any frame's was good."""
        names, each = [f"info.{key}" for key in VERDICTS], self._ends.values()
        sums = ([end.figures[name] for name in names if name in end.figures] for end in each)
        flags = [found[0] > 0 for found in sums if found]
        return statistics.fmean(flags) if flags else None

    def by_task(self) -> dict[int, float]:
        """The mean return on each, where the env has several."""
        returns: dict[int, list[float]] = {}
        for end in self._ends.values():
            if "task" in end.notes:
                returns.setdefault(end.notes["task"], []).append(end.real_return)
        return {task: statistics.fmean(returns[task]) for task in sorted(returns)}

    def next_job(self) -> Job | None:
        if not self._waiting:
            return None
        seed, attempts = self._waiting.popleft()
        wanted = self._appraise, self._film, bool(self._keep), self._casts.get(seed, Cast())
        start = Start(seed, self._actor, *wanted)
        job = Job(self.policy, start, None)
        self._film = False  # also for a second attempt, in case drawing is what failed
        self._playing[job] = seed, attempts
        return job

    def awaits(self, job: Job) -> bool:
        return job in self._playing

    def record(self, done: Done) -> None:
        seed, attempts = self._playing.pop(done.job)
        if done.loss and not done.simulator_failed:  # which says nothing of this episode
            self._waiting.append((seed, attempts))
        elif done.loss and attempts > 1:
            self._waiting.append((seed, attempts - 1))
        elif fault := done.fault:
            self.faults.append(fault)
        else:
            self._ends[seed] = done.chunks[-1]
            if self._keep:
                self._keep(seed, done.chunks)
