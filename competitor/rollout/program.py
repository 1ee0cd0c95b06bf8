"""The program that runs beside the simulator: it plays a policy and sends back what happened."""

import time
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from competitor.policy.ace import Ensemble
from competitor.rollout.actors import LookingAhead, at_random
from competitor.rollout.bout import TERMINAL, WHOLE
from competitor.rollout.double import Double
from competitor.rollout.herd import Herd
from competitor.rollout.hindsight import Relabeller
from competitor.rollout.logbook import Logbook
from competitor.rollout.messages import RAISED, Chunk, Request, Start, reply
from competitor.rollout.opponents import SELF, Bench
from competitor.rollout.runner import Runner
from competitor.rollout.watchers import Appraisal, Camera, Saturation, Value, Watcher
from envfarm.envs.actions import ActionScale
from envfarm.envs.seat import seat_of
from envfarm.envs.simulator import Simulator

_STEPS = ("actions", "rewards", "frames")
_LASTING = (
    *("version", "stages", "frame_limit", "shaping", "hindsight"),
    *("policy", "shelved", "cast"),
)


class Rollout:
    """With hindsight, an episode's steps are held back until it ends: their goals come later."""

    def __init__(self, simulator: Simulator) -> None:
        self._playing = False
        self._herd: Herd | None = None
        self._simulator = simulator
        self._policy: Ensemble | None = None  # acts at random
        self._spares: deque[Start] = deque()
        self._kept: dict[str, Any] = {}
        self._raised: Exception | None = None
        self._seat = seat_of(simulator)
        self._bench = self._seat and Bench(self._seat)

    @property
    def in_episode(self) -> bool:
        return self._playing or bool(self._raised or (self._herd and self._herd.playing))

    def state(self) -> dict[str, Any]:
        """For the worker that replaces this one."""
        return self._kept | ({"opponents": self._bench.data} if self._bench else {})

    def restore(self, data: dict[str, Any]) -> Request:
        request = Request.from_data(data)
        if setup := request.setup:
            env, layout = self._simulator, setup.pipeline.layout
            self._setup, self._pipeline, self._herd = setup, setup.pipeline, None
            self._runner = Runner(env, setup)
            self._relabel = Relabeller(env, layout, **setup.hindsight) if setup.hindsight else None
        if request.new_policy:
            self._policy = request.policy
        if request.spares is not None:
            self._spares = deque(request.spares)
        if self._bench:
            self._bench.update(data.get("opponents", {}), data.get("forget", []))
            if request.cast:
                self._bench.call(request.cast, data.get("frame_limit"))
        self._kept |= {name: data[name] for name in _LASTING if name in data}
        return request

    def __call__(self, data: dict[str, Any]) -> Any:
        if self._raised:
            raise self._raised
        began = time.perf_counter()
        request = self.restore(data)
        if request.cast:
            return []
        if request.herd:
            return reply(self._play_herd(request), self._kept["version"])
        start = None if request.carry_on and self._playing else request.start
        chunks, left, deadline = [], request.steps, began + request.seconds
        while True:
            if start:
                self._begin(start)
            resetting = time.perf_counter() - began if start else 0.0
            chunk = self._advance(left, request.record, deadline)
            left -= len(chunk.rewards)
            if self._relabel and request.record:
                chunk = self._whole(chunk, self._relabel)
            spent = time.perf_counter() - began
            acting = spent - resetting - chunk.seconds["simulating"]
            chunk.seconds.update(resetting=resetting, acting=acting)
            chunks.append(chunk)
            if self._playing or not (left and self._spares):
                break
            start, began = self._spares.popleft(), began + spent
        if self._raised and "version" not in self._kept:
            raise self._raised
        return reply(chunks, self._kept.get("version", 1))

    def _play_herd(self, request: Request) -> list[Chunk]:
        assert self._simulator.flock
        self._herd = self._herd or Herd(self._simulator.flock(request.herd), self._setup)
        starts, self._spares = request.spares or (), deque()
        deadline = time.perf_counter() + request.seconds
        chunks = self._herd.play(self._policy, starts, request.steps, deadline)
        self._raised = self._herd.raised  # which the next call reports
        return chunks

    def _begin(self, start: Start) -> None:
        self._rng = np.random.default_rng([start.seed, 1])  # not the env's own stream
        self._decide = self._decider(start)
        self._held: list[Chunk] = []
        self._infos: list[dict[str, Any]] = []
        self._watchers: list[Watcher] = [Camera(self._simulator)] if start.film else []
        policy, pipeline = self._policy, self._pipeline
        if start.appraise is not None and policy and Value.suits(policy.members[0]):
            self._watchers.append(Appraisal(policy, start.appraise))
        if start.appraise is not None and isinstance(pipeline.scale, ActionScale):
            self._watchers.append(Saturation())
        self._double = self._seat_others(start)
        runner = self._runner
        runner.begin(start.seed)
        self._logbook = None
        if start.log and policy:
            self._logbook = Logbook(runner.bout, pipeline, policy, runner.tally, runner.shaped)
            self._watchers.append(self._logbook)

    def _seat_others(self, start: Start) -> Double | None:
        if not (self._seat and self._bench):
            return None
        self._bench.call(start.cast, self._setup.frame_limit)
        if not (start.cast.opponent and start.cast.opponent.key == SELF.key):
            return None
        game = self._simulator.innermost
        return Double(self._seat, game, self._pipeline, self._setup.shaping, self._decider(start))

    def _decider(self, start: Start) -> Callable[[np.ndarray], np.ndarray]:
        if isinstance(start.actor, LookingAhead) and (policy := self._policy):
            from competitor.rollout.lookahead import Planner  # the twin

            planner = Planner(self._pipeline, policy, start.actor.tries)
            return lambda window: planner.decide(self._runner.bout.frame)
        act = start.actor.begin(self._rng)
        draw = at_random(self._pipeline.scale.size, start.hold, self._rng)
        return lambda window: act(self._policy, window) if self._policy else draw()

    def _advance(self, steps: int, record: bool, deadline: float) -> Chunk:
        runner, bout, scale = self._runner, self._runner.bout, self._pipeline.scale
        simulating = 0.0
        for _ in range(0 if bout.end else steps):
            action = self._decide(seen := runner.seen)
            before = time.perf_counter()
            try:
                reward = runner.step(action, scale(action), record)
            except Exception as error:
                self._raised = error
                break
            now = time.perf_counter()
            simulating += now - before
            if reward is None:
                break
            for watcher in self._watchers:
                watcher.see(seen, action, reward, bout.taken)
            if record and self._relabel:
                self._infos.append(dict(bout.info))
            if bout.end or now > deadline:
                break
        self._playing = not bout.end
        chunk = runner.chunk({"simulating": simulating})
        for watcher in self._watchers if bout.end in WHOLE else ():
            chunk.notes.update(watcher.notes(runner.seen, bout.end in TERMINAL))
        chunk.notes.update(self._double.notes() if self._double else {})
        chunk.notes.update({"log": self._logbook.page()} if self._logbook else {})
        return replace(chunk, end=RAISED) if self._raised else chunk

    def _whole(self, chunk: Chunk, relabel: Relabeller) -> Chunk:
        """No steps while the episode goes on, and then all of them."""
        self._held.append(chunk)
        steps = [part for part in self._held if len(part.rewards)]
        columns: dict[str, Any] = {name: getattr(chunk, name)[:0] for name in _STEPS}
        if not (chunk.end and steps):
            return replace(chunk, first=None, **columns)
        columns = {name: np.concatenate([getattr(s, name) for s in steps]) for name in _STEPS}
        relabels = relabel(columns["frames"], self._infos, chunk.end in TERMINAL, self._rng)
        return replace(chunk, first=self._held[0].first, relabels=relabels, **columns)
