"""Training episodes on many simulators in one worker, which step in time with each other."""

import itertools
import time
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from competitor.policy.ace import Ensemble
from competitor.rollout.chorus import Chorus
from competitor.rollout.messages import PHASES, Chunk, Setup, Start
from competitor.rollout.runner import Runner
from envfarm.envs.actions import ActionScale
from envfarm.envs.flock import Flock


class Herd:
    def __init__(self, flock: Flock, setup: Setup) -> None:
        self._flock, self._scale = flock, setup.pipeline.scale
        self._runners = [Runner(simulator, setup) for simulator in flock.simulators]
        self._chorus = Chorus(len(self._runners), self._scale.size)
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
        chunks: list[Chunk] = []
        seconds, clock = dict.fromkeys(PHASES, 0.0), time.perf_counter
        try:
            while True:
                began = clock()
                if len(self.playing) < len(self._runners):
                    self._fill(starts, turns, chunks)
                if not (places := sorted(self.playing)):
                    break
                filled = clock()
                actions, scaled = self._decide(policy, places)
                decided = clock()
                for place, action, own in zip(places, actions, scaled, strict=True):
                    (runner := self._runners[place]).step(action, own)
                    if runner.bout.end:
                        chunks.append(self._chunk(place))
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

    def _decide(self, policy: Ensemble | None, places: list[int]) -> tuple[np.ndarray, list[Any]]:
        seen, scale = np.array([self._runners[place].seen for place in places]), self._scale
        actions = self._chorus(policy, places, seen)
        scaled = scale.each(actions) if isinstance(scale, ActionScale) else [*map(scale, actions)]
        self._flock.announce(places, scaled)
        return actions, scaled

    def _fill(self, starts: Sequence[Start], turns: Iterator[int], chunks: list[Chunk]) -> None:
        idle = [place for place in range(len(self._runners)) if place not in self.playing]
        ready = list(filter(self._flock.is_ready, idle)) or ([] if self.playing else idle)
        for place, turn in zip(ready, turns, strict=False):
            (runner := self._runners[place]).begin(starts[turn].seed)
            self.playing[place] = turn
            self._chorus.begin(place, starts[turn])
            if runner.bout.end:
                chunks.append(self._chunk(place))

    def _chunk(self, place: int) -> Chunk:
        chunk = self._runners[place].chunk({}, place=place, spare=self.playing.pop(place))
        if not chunk.end:
            self.playing[place] = None
        return chunk
