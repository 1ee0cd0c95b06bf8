"""Training episodes on many simulators in one worker, which step in time with each other."""

import itertools
import time
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from competitor.policy.ace import Ensemble
from competitor.rollout.bout import NOT_FINITE, Bout
from competitor.rollout.chorus import Chorus
from competitor.rollout.messages import PHASES, Chunk, Setup, Start
from competitor.rollout.runner import Runner
from envfarm.envs.actions import ActionScale
from envfarm.envs.flock import Flock

_SPARE_ROUNDS = 64  # in one call, for a herd that is not full


class Herd:
    """Python costs as much as a quick simulator, so what can be is done for all envs at once."""

    def __init__(self, flock: Flock, setup: Setup) -> None:
        self._flock, self._pipeline = flock, (pipeline := setup.pipeline)
        self._runners = [Runner(simulator, setup) for simulator in flock.simulators]
        self._chorus = Chorus(count := len(self._runners), pipeline.scale.size)
        self._plain = pipeline.window == 1 and not (pipeline.features or pipeline.pixels)
        self._direct = pipeline.skip == 1 and not setup.shaping
        self._seen: np.ndarray = np.zeros((count, pipeline.window, pipeline.size), pipeline.dtype)
        self.raised: Exception | None = None
        self.playing: dict[int, int | None] = {}  # by place: its start, if that was in this call

    def play(
        self, policy: Ensemble | None, starts: Sequence[Start], steps: int, deadline: float
    ) -> list[Chunk]:
        """At least one round, and then until `steps` in all, or until no start is left.

        If a simulator raises, the steps before are still returned, and `raised` has the error.
        """
        turns: Iterator[int] = iter(range(len(starts)))
        if self._flock.is_worn():
            turns = iter(() if self.playing else [0])
        elif not self._flock.seeded:  # whose parts cannot wait
            turns = itertools.cycle(turns)
        count, pipeline = len(self._runners), self._pipeline
        rounds = 2 * steps // count + _SPARE_ROUNDS
        self._actions = np.empty((rounds, count, pipeline.scale.size), np.float32)
        self._rewards = np.empty((rounds, count), np.float32)
        self._frames: np.ndarray = np.empty((rounds, count, pipeline.size), pipeline.dtype)
        self._from, self._to = np.zeros((2, count), int)  # the rounds that each has yet to send
        chunks: list[Chunk] = []
        seconds, clock = dict.fromkeys(PHASES, 0.0), time.perf_counter
        try:
            for turn in range(rounds):
                began = clock()
                if len(self.playing) < count:
                    self._fill(starts, turns, chunks, turn)
                if not (places := sorted(self.playing)):
                    break
                filled = clock()
                scaled = self._decide(policy, places, turn)
                decided = clock()
                self._step(places, scaled, turn, chunks)
                seconds["resetting"] += filled - began
                seconds["acting"] += decided - filled
                seconds["simulating"] += (now := clock()) - decided
                if (steps := steps - len(places)) <= 0 or now > deadline:
                    break
        except Exception as error:
            if not (chunks or self.playing):
                raise
            self.raised = error
        chunks += [self._chunk(place) for place in list(self.playing)]
        chunks[-1].seconds.update(seconds)
        return chunks

    def _rows(self, places: list[int]) -> Any:
        return slice(None) if len(places) == len(self._runners) else places

    def _decide(self, policy: Ensemble | None, places: list[int], turn: int) -> list[Any]:
        rows, scale = self._rows(places), self._pipeline.scale
        self._actions[turn, rows] = actions = self._chorus(policy, places, self._seen[rows])
        scaled = scale.each(actions) if isinstance(scale, ActionScale) else [*map(scale, actions)]
        self._flock.announce(places, scaled)
        return scaled

    def _step(self, places: list[int], scaled: list[Any], turn: int, chunks: list[Chunk]) -> None:
        bouts, skip = [self._runners[place].bout for place in places], self._pipeline.skip
        rewards: list[float] = []
        try:
            if self._direct:
                self._step_directly(places, scaled, rewards)
            else:
                for bout, action in zip(bouts, scaled, strict=True):
                    rewards.append(bout.step(action, skip))
        finally:  # those before one that raises have stepped
            if rewards:
                del bouts[len(rewards) :]
                self._see(places[: len(bouts)], bouts, rewards, turn)
                chunks += [self._chunk(p) for p, b in zip(places, bouts, strict=False) if b.end]

    def _step_directly(self, places: list[int], scaled: list[Any], rewards: list[float]) -> None:
        """All the physics, and then all the counting: each would empty the other's caches."""
        simulators, results = [self._flock.simulators[place] for place in places], []
        try:
            for simulator, action in zip(simulators, scaled, strict=True):
                simulator.on_frame()
                results.append(simulator.env.step(action))
        finally:
            for place, simulator, result in zip(places, simulators, results, strict=False):
                runner = self._runners[place]
                rewards.append(runner.bout.count(runner.tally.count(simulator.count(result))))

    def _see(self, places: list[int], bouts: list[Bout], rewards: Any, turn: int) -> None:
        frames = self._pipeline.layout.flatten_each([bout.observation for bout in bouts])
        finite = np.isfinite(frames)
        if not finite.all() or NOT_FINITE in [bout.end for bout in bouts]:
            for row in np.flatnonzero(~finite.all(1)):
                bouts[row].take_back()
            good = [row for row, bout in enumerate(bouts) if bout.end != NOT_FINITE]
            places, frames = [places[row] for row in good], frames[good]
            rewards = [rewards[row] for row in good]
        rows = self._rows(places)
        if self._plain:
            self._seen[rows, 0] = frames
        else:
            for place, frame in zip(places, frames, strict=True):
                self._seen[place] = self._runners[place].window.push(frame)
        self._frames[turn, rows], self._rewards[turn, rows] = self._seen[rows, -1], rewards
        self._to[rows] = turn + 1

    def _fill(
        self, starts: Sequence[Start], turns: Iterator[int], chunks: list[Chunk], first: int
    ) -> None:
        idle = [place for place in range(len(self._runners)) if place not in self.playing]
        ready = list(filter(self._flock.is_ready, idle)) or ([] if self.playing else idle)
        for place, turn in zip(ready, turns, strict=False):
            (runner := self._runners[place]).begin(starts[turn].seed)
            runner.bout.layout = None  # `_see` reads the further frames
            self.playing[place], self._seen[place] = turn, runner.seen
            self._from[place] = self._to[place] = first
            self._chorus.begin(place, starts[turn])
            if runner.bout.end:
                chunks.append(self._chunk(place))

    def _chunk(self, place: int) -> Chunk:
        rounds = slice(self._from[place], self._to[place])
        steps = [a[rounds, place] for a in (self._actions, self._rewards, self._frames)]
        chunk = self._runners[place].chunk({}, steps, place=place, spare=self.playing.pop(place))
        if not chunk.end:
            self.playing[place] = None
        return chunk
