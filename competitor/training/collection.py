"""Collection: gives simulators their next stretch of an episode, and stores what comes back."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from competitor.config.settings import RunSettings
from competitor.evaluation.contenders import seeds_for
from competitor.evaluation.league import League
from competitor.evaluation.trial import TRAINING_SEEDS
from competitor.figures import RETURN, score
from competitor.learners.heads import Heads
from competitor.policy.ace import Ensemble
from competitor.rollout.actors import Actor, ParameterNoise
from competitor.rollout.bout import TERMINAL, WHOLE
from competitor.rollout.messages import Chunk, Job, Start
from competitor.rollout.opponents import Cast
from competitor.training.refresh import Refresh
from competitor.workers.lane import Done, Lane

CHUNK_STEPS = 50  # of one env in one job
SCOUT_STEPS = 2000  # from one scout to the next
# Scouts do not explore. So until episodes come this near the target, as a part of it, they play no
# more than this share of the steps.
NEAR, FAR_SHARE = 0.15, 1 / 8
# A scout is on course from this part of its episode on, if its rate is within this of the target's.
EARLY, SLACK = 0.3, 0.05
# Episodes this short are played several to a call. That changes the order of random draws, so a
# reproducible run does it only where it would otherwise crawl.
SHORT_STEPS = {False: 6, True: 2}

FAULT, FARM_LOST = "fault", "farm lost"  # further ways for an episode to end


@dataclass
class Ending:
    """An episode as far as it is stored. `end` is empty while it goes on."""

    start: Start
    at_random: bool  # it began in the warm-up; if it outlasts that, its actor takes over
    head: int = 0
    scout: Ensemble | None = None  # the snapshot that plays it, if one does
    tail: int | None = None  # the memory row that it has reached
    other_tail: int | None = None  # and that of the other seat, where it plays itself
    steps: int = 0
    shaped_return: float = 0.0
    real_return: float = 0.0
    length: int = 0
    end: str = ""
    task: int | None = None  # among several
    info: dict[str, Any] = field(default_factory=dict)
    figures: dict[str, float] = field(default_factory=dict)


class Collection:
    """A run with a target sends scouts: training episodes that a snapshot plays without noise.

    They tell when a validation is worth its steps, and are learnt from like any others.
    """

    def __init__(
        self,
        settings: RunSettings,
        heads: Heads,
        rng: np.random.Generator,
        refresh: Refresh,
        league: League | None = None,
        herds: bool = False,
    ) -> None:
        """With `herds`, a worker may play many envs at once."""
        self.eager = False  # scouts are many, have no respite, and are `promising` before they end
        self._promising: list[Ensemble] = []
        self._widest = 1  # of the herds, which a scout holds up
        self._refresh, self._herds = refresh, herds
        self._herded: dict[Lane, dict[int, Ending]] = {}  # by their places
        self.steps = 0
        self.episodes = 0
        self.warm_at = settings.warmup  # the step at which random actions end
        self._settings, self._heads, self._rng, self._league = settings, heads, rng, league
        self._playing: dict[Lane, Ending] = {}
        self._scouted_at = settings.warmup
        self._respite = 0.0  # the fewest steps from then to the next scout
        self._usual_steps = float(CHUNK_STEPS)  # in recent episodes

    def in_episode(self, lane: Lane) -> bool:
        return lane in self._playing and self.steps < self._settings.steps

    def width(self, lane: Lane) -> int:
        """How many envs it plays at once."""
        return (lane.batch or self._settings.envs_per_worker) if self._herds else 1

    @property
    def could_batch(self) -> bool:
        return self._herds and self._widest == 1

    def forget(self, lane: Lane) -> None:
        self._herded.pop(lane, None)

    def next_job(self, lane: Lane, most_steps: int) -> Job:
        """For a lane that has no job."""
        if lane in self._playing:
            return self._job(self._playing[lane], None, most_steps)
        scout = None
        if self._scout_is_due():
            self._scouted_at = self.steps
            scout = self._heads.snapshot(self.steps, self._settings.vote)
        elif self.width(lane) > 1:
            return self._herd_job(lane, most_steps)
        head = int(self._rng.integers(self._settings.heads))
        start = self._start(head, bool(scout))
        episode = self._playing[lane] = Ending(start, self._warming_up, head, scout)
        return self._job(episode, start, most_steps)

    def further_job(self, lane: Lane, most_steps: int) -> Job | None:
        """To follow a lane's present job, wherever that ends; so only where any episode will do."""
        if not self._any_will_do(self._playing.get(lane)):
            return None
        promised = self._settings.steps - most_steps
        if self.steps < self.warm_at < promised + CHUNK_STEPS * self.width(lane):
            return None  # whether it falls within the warm-up is not yet known
        if self.width(lane) > 1:
            return self._herd_job(lane, most_steps)
        start = self._start()
        return self._job(Ending(start, self._warming_up), start, most_steps, carry_on=True)

    @property
    def _warming_up(self) -> bool:
        return self.steps < self.warm_at and not self._heads.inherited

    def _any_will_do(self, episode: Ending | None) -> bool:
        return not (self._settings.heads > 1 or self._scout_is_due() or (episode and episode.scout))

    def _herd_job(self, lane: Lane, most: int) -> Job:
        width = self.width(lane)
        self._widest = max(self._widest, width)
        policy, steps = self._terms(0, min(CHUNK_STEPS * width, most))
        idle = width - len(self._herded.get(lane, ()))
        spares = min(idle + 2 + int(1.5 * steps / self._usual_steps), steps + width)
        return Job(
            policy, None, steps, spares=tuple(self._start() for _ in range(spares)), herd=width
        )

    def _terms(self, head: int, steps: int) -> tuple[Ensemble | None, int]:
        if self._warming_up:
            return None, min(steps, self.warm_at - self.steps)
        return self._refresh.policy(head, self.steps), steps

    def _job(self, episode: Ending, start: Start | None, most: int, carry_on: bool = False) -> Job:
        s, (policy, steps) = self._settings, self._terms(episode.head, min(CHUNK_STEPS, most))
        policy = policy and (episode.scout or policy)
        short = self._usual_steps <= SHORT_STEPS[s.reproducible] and self._any_will_do(episode)
        spares = int(steps / self._usual_steps) - 1 if short else 0
        return Job(policy, start, steps, carry_on, tuple(self._start() for _ in range(spares)))

    def _scout_is_due(self) -> bool:
        wanted, every = self._settings.target_reward is not None, SCOUT_STEPS // (1 + self.eager)
        respite = 0 if self.eager else self._respite
        return wanted and self.steps >= self._scouted_at + max(every * self._widest, respite)

    def _space_scouts(self, episode: Ending) -> None:
        s = self._settings
        scored = score(episode.figures, s.score_by)
        if scored is not None and s.is_met_by(scored + NEAR * abs(s.target_reward or 0)):
            self._respite = 0
        elif episode.scout:
            self._respite = episode.steps / FAR_SHARE

    def promising(self) -> list[Ensemble]:
        """The snapshots whose scouts have lately been found on course for the target."""
        found, self._promising = self._promising, []
        return found

    def _watch(self, episode: Ending, frame_limit: float) -> None:
        s, part = self._settings, episode.length / frame_limit
        if episode.scout and self.eager and s.score_by == RETURN and EARLY <= part < 1:
            heading_for = episode.real_return / part
            if s.is_met_by(heading_for + SLACK * abs(heading_for)):
                self._promising.append(episode.scout)

    def _start(self, head: int = 0, scout: bool = False) -> Start:
        s, rng, actor = self._settings, self._rng, Actor()
        mixed = s.parameter_noise_share + s.noiseless_share
        draw = rng.random() if mixed and not scout else 1
        if not (scout or s.parameter_noise_share <= draw < mixed):
            actor = self._heads.learners[head].explorer(self.steps, s, rng)
            if draw < s.parameter_noise_share and not self._warming_up:
                actor = ParameterNoise(actor.level)
        seed = int(rng.integers(*TRAINING_SEEDS))
        # Spread evenly over the logarithm, from 1 to the most.
        hold = s.warmup_hold ** rng.random() if s.warmup_hold > 1 and self._warming_up else None
        if not self._league:
            return Start(seed, actor, hold=hold)
        opponent, places = self._league.draw(rng)
        return Start(seeds_for(places, seed, 1)[0], actor, cast=Cast(opponent), hold=hold)

    def record(self, done: Done) -> Ending | None:
        """`done` is of one episode, which this returns if it is over."""
        place = done.chunks[0].place if done.chunks else None
        playing: dict[Any, Ending] = self._playing
        if place is not None:
            playing = self._herded.setdefault(done.lane, {})
        key = done.lane if place is None else place
        episode = playing.pop(key, None)
        if done.loss:  # which is told of one of a herd's episodes
            episode = episode or next(iter(self._herded.get(done.lane, {}).values()), None)
            self.forget(done.lane)
        elif place is not None and done.job.start:
            episode = None
        if episode is None and done.job.start and (done.chunks or done.fault):
            episode = Ending(done.job.start, done.job.policy is None)
        if episode is None:
            return None
        chunks = [chunk for chunk in done.chunks if len(chunk.rewards)]
        if chunks and not self._store(episode, chunks, done.chunks[-1].end in TERMINAL):
            return None
        if done.loss:
            episode.end = FAULT if done.simulator_failed else FARM_LOST
        elif (last := done.chunks[-1]).end:
            episode.end, episode.task, episode.info = last.end, last.notes.get("task"), last.info
            episode.figures = last.figures if last.end in WHOLE else {}
            self.episodes += episode.end in WHOLE
            if self._league and last.end in WHOLE:
                self._league.record(episode.start.cast.opponent, last.outcome)
            self._usual_steps += (max(episode.steps, 1) - self._usual_steps) / 5
            self._space_scouts(episode)
        else:
            playing[key] = episode
            self._watch(episode, done.lane.frame_limit)
            return None
        if episode.tail is not None and not (episode.at_random or episode.scout):
            self._heads.memory.end(episode.tail)
        return episode if done.fault or not done.loss else None

    def _store(self, episode: Ending, chunks: list[Chunk], terminated: bool) -> bool:
        """Returns whether all were wanted. Others may have done a late lane's steps meanwhile."""
        room, memory = self._settings.steps - self.steps, self._heads.memory
        actions, rewards, frames = (
            (parts[0] if len(parts) == 1 else np.concatenate(parts))[:room]
            for parts in zip(*((c.actions, c.rewards, c.frames) for c in chunks), strict=True)
        )
        whole = len(rewards) == sum(len(chunk.rewards) for chunk in chunks)
        if room and chunks[0].first is not None:
            episode.tail = memory.begin(chunks[0].first)
        if not room or episode.tail is None:
            return False
        relabels = None if chunks[0].relabels is None else chunks[0].relabels[:room]
        episode.tail = memory.extend(
            episode.tail, actions, rewards, frames, terminated and whole, relabels
        )
        for double in filter(None, (chunk.notes.get("double") for chunk in chunks)):
            if memory.replays and double["first"] is not None:
                episode.other_tail = memory.begin(double["first"])
            if episode.other_tail is not None:
                episode.other_tail = memory.extend(episode.other_tail, *double["steps"])
        self.steps += len(rewards)
        episode.steps += len(rewards)
        episode.shaped_return += float(rewards.sum(dtype=float))
        episode.real_return, episode.length = chunks[-1].real_return, chunks[-1].length
        return whole
