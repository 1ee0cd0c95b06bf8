"""Chooses a runner's actions by playing them ahead on the twin.

An actor is trained to please its critics, so they can seldom tell its fatal steps from its good
ones. The twin can. A plan is a nudge to each of the agent's next actions. It is carried on
between decisions, and improved by trying variations (predictive sampling, arXiv 2212.00541).
"""

from copy import copy

import numpy as np

from competitor.errors import AgentError
from competitor.policy.ace import Ensemble
from competitor.policy.pipeline import Pipeline
from competitor.policy.task import Task
from competitor.rollout.watchers import Value
from competitor.settings import number
from competitor.tasks.osim.run import CROWDED, NAMES
from competitor.tasks.osim.shadow import Shadow, X
from envfarm.envs import ids
from envfarm.errors import EnvfarmError, SimulatorFault

MOST_TRIES = 1000
# In frames. Variations are compared over NEAR, and none is taken that is in trouble by FAR.
EVERY, NUDGED, LONGEST_NUDGE, NEAR, FAR = 8, 24, 16, 48, 120
NUDGE = 0.3  # its deviation, before the actor's tanh
SETBACK = 0.5  # m. A plan that is worth so much less than usual is in trouble.
HABIT = 0.1  # how quickly the usual follows
RESCUES, BOLDNESS = 100, 4  # the most variations of a plan in trouble, and their size in nudges
HOPE = 0.15  # metres for each unit of value that the critics see where a plan ends
FALL = -1000.0  # m
_WITHIN = 0.99999  # so that a full action has a finite arctanh

Plan = np.ndarray  # [decisions, actions]


def tries_for(task: Task, pipeline: Pipeline, policy: Ensemble, tries: object) -> int:
    """The setting, if the twin can stand in for this task."""
    count = number("--look-ahead", tries, int, 0, MOST_TRIES)
    stock = not (task.wrappers or task.args.get("model_dir")) and pipeline.layout.size == len(NAMES)
    if ids.split(task.id)[1] != "OsimRun-v0" or not stock:
        raise AgentError(
            "--look-ahead needs an agent of OsimRun-v0, with the stock model and no wrapper. "
            "Leave it out."
        )
    if not all(member.critic for member in policy.members):
        raise AgentError(
            "--look-ahead needs a critic, which this agent lacks. Use the run that it came from."
        )
    return count


class Planner:
    """Call `reset` as an episode starts, and then `decide` at each of its decisions."""

    def __init__(self, pipeline: Pipeline, policy: Ensemble, tries: int) -> None:
        self._pipeline, self._policy, self._tries = pipeline, policy, tries
        self._values = [Value(member) for member in policy.members]
        try:
            self._shadow = Shadow()
        except EnvfarmError as error:
            raise AgentError(f"--look-ahead needs the twin, on either engine. {error}") from None
        self.reset()

    def reset(self) -> None:
        self._sight, self._rng = self._pipeline.sight(), np.random.default_rng(0)
        self._plan: Plan | None = None
        self._age, self._usual = 0, 0.0

    def decide(self, frame: np.ndarray) -> np.ndarray:
        """From a flat observation to an action in [-1, 1]."""
        shadow = self._shadow
        if self._plan is None:
            shadow.begin(frame)
            shape = self._decisions(FAR), self._pipeline.scale.size
            self._plan = np.zeros(shape, np.float32)
        self._window, self._x = self._sight.push(frame), float(frame[X])
        surprised = shadow.follow(frame)
        self._now = shadow.twin.save()
        if surprised or self._age % self._decisions(EVERY) == 0:
            self._plan, self._age = self._improve(self._plan), 0
        action = self._act(self._window, self._plan[0])
        self._plan = np.vstack([self._plan[1:], 0 * self._plan[:1]])
        self._age += 1
        shadow.twin.restore(self._now)
        self._advance(action)
        if not shadow.twin.running:  # it blew up
            shadow.twin.restore(self._now)  # its muscles are then a decision behind, but finite
        return action

    def _improve(self, plan: Plan) -> Plan:
        worth, enough = self._play(plan, FAR), self._usual - SETBACK
        if worth < enough:
            plan, worth = self._rescue(plan, worth, enough)
        elif self._tries and self._x > CROWDED:  # no risks where one ball may hide the next
            quicker = self._quicken(plan)
            if quicker is not plan and (value := self._play(quicker, FAR)) >= enough:
                plan, worth = quicker, value
        if worth > FALL / 2:
            self._usual += (worth - self._usual) * HABIT
        return plan

    def _quicken(self, plan: Plan) -> Plan:
        worth = self._play(plan, NEAR)
        for _ in range(self._tries):
            if (value := self._play(varied := self._vary(plan, NUDGE), NEAR)) > worth:
                plan, worth = varied, value
        return plan

    def _rescue(self, plan: Plan, worth: float, enough: float) -> tuple[Plan, float]:
        """First the agent's own way, and then bold variations."""
        for turn in range(RESCUES):
            varied = self._vary(plan, BOLDNESS * NUDGE) if turn else 0 * plan
            if (value := self._play(varied, FAR)) > worth:
                plan, worth = varied, value
            if worth >= enough:
                break
        return plan, worth

    def _vary(self, plan: Plan, deviation: float) -> Plan:
        first = self._rng.integers(self._decisions(NUDGED))
        last = first + self._rng.integers(self._decisions(LONGEST_NUDGE))
        varied = plan.copy()
        varied[first : last + 1] += self._rng.normal(0, deviation, plan.shape[1])
        return varied

    def _play(self, plan: Plan, frames: int) -> float:
        """How far it gets, in metres, and what it then has in prospect. A later fall is better."""
        self._shadow.twin.restore(self._now)
        sight, window = copy(self._sight), self._window
        for step in range(self._decisions(frames)):
            if (frame := self._advance(self._act(window, plan[step]))) is None:
                return FALL + step
            window = sight.push(frame)
        assert frame is not None
        action = self._policy(window)
        hope = sum(value(window, action) for value in self._values) / len(self._values)
        return float(frame[X]) - self._x + HOPE * hope

    def _act(self, window: np.ndarray, nudge: np.ndarray) -> np.ndarray:
        action = self._policy(window)
        return np.tanh(np.arctanh(action * _WITHIN) + nudge) if nudge.any() else action

    def _advance(self, action: np.ndarray) -> np.ndarray | None:
        try:
            return self._shadow.advance(self._pipeline.scale(action), self._pipeline.skip)
        except SimulatorFault:
            return None

    def _decisions(self, frames: int) -> int:
        return max(frames // self._pipeline.skip, 1)
