"""The program that runs beside the simulator: it plays a policy and sends back what happened."""

import math
import time
from collections import deque
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from competitor.policy.ace import Ensemble
from competitor.rollout.actors import Act
from competitor.rollout.bout import NOT_FINITE, TERMINAL, WHOLE, Bout
from competitor.rollout.double import Double
from competitor.rollout.hindsight import Relabeller
from competitor.rollout.logbook import Logbook
from competitor.rollout.messages import RAISED, Chunk, Request, Start, pack_info, reply
from competitor.rollout.opponents import SELF, Bench
from competitor.rollout.shaping import Shaped
from competitor.rollout.tally import Tally
from competitor.rollout.watchers import Appraisal, Camera, Saturation, Value, Watcher
from envfarm.envs.actions import ActionScale
from envfarm.envs.seat import seat_of
from envfarm.envs.simulator import Simulator, solved
from envfarm.envs.views import task_count

_STEPS = ("actions", "rewards", "frames")
_LASTING = ("version", "stages", "frame_limit", "shaping", "hindsight", "policy", "cast")


class Rollout:
    """With hindsight, an episode's steps are held back until it ends: their goals come later."""

    def __init__(self, simulator: Simulator) -> None:
        self.in_episode = False
        self._simulator = simulator
        self._policy: Ensemble | None = None  # acts at random
        self._spares: deque[Start] = deque()
        self._kept: dict[str, Any] = {}
        self._raised: Exception | None = None
        self._seat = seat_of(simulator)
        self._bench = self._seat and Bench(self._seat)

    def state(self) -> dict[str, Any]:
        """For the worker that replaces this one."""
        return self._kept | ({"opponents": self._bench.data} if self._bench else {})

    def restore(self, data: dict[str, Any]) -> Request:
        request = Request.from_data(data)
        if setup := request.setup:
            env, layout = self._simulator, setup.pipeline.layout
            self._pipeline, self._frame_limit = setup.pipeline, setup.frame_limit
            self._tally, self._shaping = Tally(env), setup.shaping
            self._shaped = Shaped(self._tally, layout, **setup.shaping) if setup.shaping else None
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
        start = None if request.carry_on and self.in_episode else request.start
        chunks, left, deadline = [], request.steps, began + request.seconds
        while True:
            first = self._begin(start) if start else None
            resetting = time.perf_counter() - began if start else 0.0
            chunk = self._advance(first, left, request.record, deadline)
            left -= len(chunk.rewards)
            if self._relabel and request.record:
                chunk = self._whole(chunk, self._relabel)
            spent = time.perf_counter() - began
            acting = spent - resetting - chunk.seconds["simulating"]
            chunk.seconds.update(resetting=resetting, acting=acting)
            chunks.append(chunk)
            if self.in_episode or not (left and self._spares):
                break
            start, began = self._spares.popleft(), began + spent
        if self._raised and "version" not in self._kept:
            raise self._raised
        return reply(chunks, self._kept.get("version", 1))

    def _begin(self, start: Start) -> np.ndarray:
        self._rng = np.random.default_rng([start.seed, 1])  # not the env's own stream
        self._act = start.actor.begin(self._rng)
        self._held: list[Chunk] = []
        self._infos: list[dict[str, Any]] = []
        self._window = self._pipeline.sight()
        self._watchers: list[Watcher] = [Camera(self._simulator)] if start.film else []
        policy, pipeline = self._policy, self._pipeline
        if start.appraise is not None and policy and Value.suits(policy.members[0]):
            self._watchers.append(Appraisal(policy, start.appraise))
        if start.appraise is not None and isinstance(pipeline.scale, ActionScale):
            self._watchers.append(Saturation())
        self._double = self._seat_others(start)
        env = self._shaped or self._tally
        self._bout = Bout(env, start.seed, self._frame_limit, pipeline.layout)
        self._logbook = None
        if start.log and policy:
            self._logbook = Logbook(self._bout, pipeline, policy, self._tally, self._shaped)
            self._watchers.append(self._logbook)
        self._seen = self._window.push(self._bout.frame)
        return self._seen[-1]

    def _seat_others(self, start: Start) -> Double | None:
        if not (self._seat and self._bench):
            return None
        self._bench.call(start.cast, self._frame_limit)
        if not (start.cast.opponent and start.cast.opponent.key == SELF.key):
            return None
        decide = partial(self._decide, start.actor.begin(self._rng))
        return Double(self._seat, self._simulator.innermost, self._pipeline, self._shaping, decide)

    def _decide(self, act: Act, window: np.ndarray) -> np.ndarray:
        if self._policy:
            return act(self._policy, window)
        return self._rng.uniform(-1, 1, self._pipeline.scale.size).astype(np.float32)

    def _advance(
        self, first: np.ndarray | None, steps: int, record: bool, deadline: float
    ) -> Chunk:
        bout, pipeline = self._bout, self._pipeline
        actions, rewards, frames = [], [], []
        simulating = 0.0
        for _ in range(0 if bout.end else steps):
            action = self._decide(self._act, self._seen)
            before = time.perf_counter()
            try:
                reward = bout.step(pipeline.scale(action), pipeline.skip)
            except Exception as error:
                self._raised = error
                break
            now = time.perf_counter()
            simulating += now - before
            if bout.end == NOT_FINITE:  # this step is dropped, and those before it bootstrap
                break
            for watcher in self._watchers:
                watcher.see(self._seen, action, reward, bout.taken)
            self._seen = self._window.push(bout.frame)
            if record:
                actions.append(action)
                rewards.append(reward)
                frames.append(self._seen[-1])
                if self._relabel:
                    self._infos.append(dict(bout.info))
            if bout.end or now > deadline:
                break
        self.in_episode = not bout.end
        notes = self._notes(bout) if bout.end in WHOLE else {}
        notes |= self._double.notes() if self._double else {}
        return Chunk(
            first,
            np.array(actions, np.float32),
            np.array(rewards, np.float32),
            np.array(frames, pipeline.dtype),
            RAISED if self._raised else bout.end,
            bout.real_return,
            bout.length,
            {"simulating": simulating},
            notes | ({"log": self._logbook.page()} if self._logbook else {}),
        )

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

    def _notes(self, bout: Bout) -> dict[str, Any]:
        info = bout.info
        notes: dict[str, Any] = {"info": pack_info(info)}
        figures = self._tally.figures() | (self._shaped.figures() if self._shaped else {})
        notes["figures"] = {name: value for name, value in figures.items() if math.isfinite(value)}
        if (verdict := solved(info)) is not None:
            notes["solved"] = verdict
        if task_count(self._pipeline.layout) and type(info.get("task")) is int:
            notes["task"] = info["task"]
        for watcher in self._watchers:
            notes |= watcher.notes(self._seen, bout.end in TERMINAL)
        return notes
