"""The program that runs beside the simulator: it plays a policy and sends back what happened."""

import time
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from competitor.policy.ace import Ensemble
from competitor.policy.noise import Noise
from competitor.policy.pipeline import Pipeline
from competitor.rollout.actors import ACTIONS, NONE, PARAMETERS, ParameterNoise, choose
from competitor.rollout.hindsight import Relabeller
from competitor.rollout.shaping import Shaped
from competitor.rollout.watchers import Appraisal, Camera, Watcher
from envfarm.envs.fast import FastEnv
from envfarm.envs.simulator import Simulator, solved
from envfarm.envs.views import task_count
from envfarm.errors import EnvfarmError

VERSION = 2  # of the requests. Those of version 1 name none.
SLICE_SECONDS = 0.25  # a call returns after this long, so that no simulator holds the trainer up

_FLOAT32_MAX = float(np.finfo(np.float32).max)
_STEPS = ("actions", "rewards", "frames")
_FIRST_FIELDS = ("first", "actions", "rewards", "frames", "end", "real_return", "length")

FELL, TIMED_OUT, NOT_FINITE = "fell", "timed out", "not finite"
RAISED = "raised"  # the steps before it are good, and the next call reports the exception


@dataclass(frozen=True)
class Start:
    """How an episode begins."""

    seed: int
    noise: float = 0.0
    noise_correlation: float = 0.0
    exploration: str = ACTIONS  # where the noise is
    appraise: float | None = None  # compare the critic's values with returns at this discount
    film: bool = False


@dataclass(frozen=True)
class Chunk:
    """Consecutive steps of one episode. The arrays are empty unless it was recorded."""

    first: np.ndarray | None  # [features], if the episode began here
    actions: np.ndarray  # [steps, actions], in [-1, 1]
    rewards: np.ndarray  # [steps]
    frames: np.ndarray  # [steps, features], the observation after each action
    end: str  # FELL, TIMED_OUT, NOT_FINITE, RAISED, or empty while the episode goes on
    real_return: float  # of the episode so far
    length: int  # simulator frames in the episode so far
    seconds: dict[str, float] = field(default_factory=dict)  # resetting, simulating and acting
    notes: dict[str, Any] = field(default_factory=dict)  # on the whole episode, once it has ended
    relabels: np.ndarray | None = None  # [steps, goals, width], for hindsight


class Rollout:
    """Keeps its pipeline, policy and episode from call to call; a request names what changes.

    A request's `start` begins an episode; with `carry_on`, only if none is under way. With
    hindsight, an episode's steps are held back until it ends, since their goals come from later.
    """

    def __init__(self, simulator: Simulator) -> None:
        self.in_episode = False
        self._simulator = simulator
        self._policy: Ensemble | None = None  # acts at random
        self._actor: Ensemble | None = None  # the policy, under this episode's parameter noise
        self._kept: dict[str, Any] = {}
        self._raised: Exception | None = None

    def state(self) -> dict[str, Any]:
        return self._kept

    def restore(self, request: dict[str, Any]) -> None:
        if request.get("version", VERSION) > VERSION:
            raise EnvfarmError("The farm has an older competitor than the trainer. Upgrade it.")
        if "stages" in request:
            self._pipeline = pipeline = Pipeline.from_data(request["stages"])
            env: Any = self._simulator
            if request.get("shaping"):
                env = Shaped(env, pipeline.layout, **request["shaping"])
            self._env = FastEnv(
                Simulator(env, request["frame_limit"]), pipeline.skip, pipeline.layout
            )
            self._env.scale = pipeline.scale
            hindsight = request.get("hindsight")
            self._relabel = hindsight and Relabeller(self._simulator, pipeline.layout, **hindsight)
        if "policy" in request:
            self._policy = request["policy"] and Ensemble.from_data(*request["policy"])
            self._actor = None
        lasting = ("version", "stages", "frame_limit", "shaping", "hindsight", "policy")
        self._kept |= {name: request[name] for name in lasting if name in request}

    def __call__(self, request: dict[str, Any]) -> dict[str, Any]:
        if self._raised:
            raise self._raised
        began = time.perf_counter()
        self.restore(request)
        first = None
        if "start" in request and not (request.get("carry_on") and self.in_episode):
            first = self._begin(Start(**request["start"]))
        resetting = time.perf_counter() - began if first is not None else 0.0
        deadline = began + request.get("seconds", SLICE_SECONDS)
        chunk = self._advance(first, request["steps"], request["record"], deadline)
        if self._relabel and request["record"]:
            chunk = self._whole(chunk, self._relabel)
        acting = time.perf_counter() - began - resetting - chunk.seconds["simulating"]
        chunk.seconds.update(resetting=resetting, acting=acting)
        if "version" in self._kept:
            return vars(chunk)
        if self._raised:
            raise self._raised
        return {name: getattr(chunk, name) for name in _FIRST_FIELDS}

    def _begin(self, start: Start) -> np.ndarray:
        self._rng = np.random.default_rng([start.seed, 1])  # not the env's own stream
        on_weights = start.exploration == PARAMETERS
        self._noise = Noise(0 if on_weights else start.noise, start.noise_correlation, self._rng)
        self._nudge = ParameterNoise(start.noise, self._rng) if on_weights else None
        self._epsilon = None if start.exploration in (ACTIONS, NONE) else start.noise
        self._held: list[Chunk] = []
        self._infos: list[dict[str, Any]] = []
        self._actor = None
        self._window = self._pipeline.sight()
        self._return, self._length = 0.0, 0
        self._watchers: list[Watcher] = [Camera(self._simulator)] if start.film else []
        if start.appraise is not None and self._policy and Appraisal.suits(self._policy):
            self._watchers.append(Appraisal(self._policy, start.appraise))
        frame, _ = self._env.reset(seed=start.seed)
        self._seen = self._window.push(frame)
        return self._seen[-1]

    def _advance(
        self, first: np.ndarray | None, steps: int, record: bool, deadline: float
    ) -> Chunk:
        actions, rewards, frames = [], [], []
        simulating = 0.0
        info: dict[str, Any] = {}
        end = "" if first is None or np.isfinite(first).all() else NOT_FINITE
        for _ in range(0 if end else steps):
            action = self._act()
            before = time.perf_counter()
            try:
                frame, reward, terminated, truncated, info = self._env.step(action)
            except Exception as error:
                self._raised, end = error, RAISED
                break
            now = time.perf_counter()
            simulating += now - before
            largest = abs(reward) + abs(info["real_reward"])
            if not (np.isfinite(frame).all() and largest < _FLOAT32_MAX):
                end = NOT_FINITE  # this step is dropped, and those before it bootstrap
                break
            for watcher in self._watchers:
                watcher.see(self._seen, action, reward, info["frames"])
            self._seen = self._window.push(frame)
            self._return += info["real_reward"]
            self._length += info["frames"]
            if record:
                actions.append(action)
                rewards.append(reward)
                frames.append(self._seen[-1])
                if self._relabel:
                    self._infos.append(info)
            end = FELL if terminated else TIMED_OUT if truncated else ""
            if end or now > deadline:
                break
        self.in_episode = end in ("", RAISED)
        return Chunk(
            first,
            np.array(actions, np.float32),
            np.array(rewards, np.float32),
            np.array(frames, self._pipeline.dtype),
            end,
            self._return,
            self._length,
            {"simulating": simulating},
            self._notes(end, info) if end in (FELL, TIMED_OUT) else {},
        )

    def _whole(self, chunk: Chunk, relabel: Relabeller) -> Chunk:
        """No steps while the episode goes on, and then all of them."""
        self._held.append(chunk)
        steps = [part for part in self._held if len(part.rewards)]
        columns: dict[str, Any] = {name: getattr(chunk, name)[:0] for name in _STEPS}
        if not (chunk.end and steps):
            return replace(chunk, first=None, **columns)
        columns = {name: np.concatenate([getattr(s, name) for s in steps]) for name in _STEPS}
        relabels = relabel(columns["frames"], self._infos, chunk.end == FELL, self._rng)
        return replace(chunk, first=self._held[0].first, relabels=relabels, **columns)

    def _act(self) -> np.ndarray:
        if self._policy and self._policy.chooses:
            if self._epsilon is None:
                return self._policy(self._seen)
            return choose(self._policy.members[0], self._seen, self._epsilon, self._rng)
        if self._policy:
            self._actor = self._actor or (
                self._nudge(self._policy) if self._nudge else self._policy
            )
            return self._noise(self._actor(self._seen))
        return self._rng.uniform(-1, 1, self._pipeline.scale.size).astype(np.float32)

    def _notes(self, end: str, info: dict[str, Any]) -> dict[str, Any]:
        notes: dict[str, Any] = {}
        if (verdict := solved(info)) is not None:
            notes["solved"] = verdict
        if task_count(self._pipeline.layout) and type(info.get("task")) is int:
            notes["task"] = info["task"]
        for watcher in self._watchers:
            notes |= watcher.notes(self._seen, end == FELL)
        return notes
