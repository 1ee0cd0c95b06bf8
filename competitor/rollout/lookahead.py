"""Chooses a runner's actions by playing them ahead on the twin.

An actor is trained to please its critics, so they can seldom tell its fatal steps from its good
ones. The twin can. A plan is an actor and a nudge to each of its next actions. It is carried on
between decisions, and improved by trying variations (predictive sampling, arXiv 2212.00541).
"""

from copy import copy
from typing import NamedTuple

import numpy as np

from competitor.errors import AgentError
from competitor.policy.ace import Ensemble
from competitor.policy.pipeline import Pipeline
from competitor.policy.task import Task
from competitor.rollout.watchers import Value
from competitor.settings import number
from competitor.tasks.osim.run import NAMES
from competitor.tasks.osim.shadow import Shadow, X
from envfarm.envs import ids
from envfarm.errors import SimulatorFault

MOST_TRIES = 1000
# In frames. Variations are compared over NEAR, and none is taken that falls within FAR.
EVERY, NUDGED, LONGEST_NUDGE, NEAR, FAR = 8, 24, 16, 48, 120
NUDGE = 0.3  # its deviation, before the actor's tanh
RESCUES = 48  # further variations, twice as bold, of a plan that falls
HOPE = 0.15  # metres for each unit of value that the critic sees where a plan ends
FALL = -1000.0  # m


class Plan(NamedTuple):
    actor: int
    nudges: np.ndarray  # [decisions, actions]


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
        self._values, self._shadow = [Value(member) for member in policy.members], Shadow()
        self.reset()

    def reset(self) -> None:
        self._sight, self._rng = self._pipeline.sight(), np.random.default_rng(0)
        self._plan: Plan | None = None
        self._age = 0

    def decide(self, frame: np.ndarray) -> np.ndarray:
        """From a flat observation to an action in [-1, 1]."""
        shadow = self._shadow
        if self._plan is None:
            shadow.begin(frame)
            shape = self._decisions(FAR), self._pipeline.scale.size
            self._plan = Plan(0, np.zeros(shape, np.float32))
        self._window = self._sight.push(frame)
        surprised = shadow.follow(frame)
        self._now = shadow.twin.save()
        if surprised or self._age % self._decisions(EVERY) == 0:
            self._plan, self._age = self._improve(self._plan), 0
        action = self._act(self._plan, 0, self._window)
        nudges = self._plan.nudges
        self._plan = self._plan._replace(nudges=np.vstack([nudges[1:], 0 * nudges[:1]]))
        self._age += 1
        shadow.twin.restore(self._now)
        self._advance(action)
        if not shadow.twin.running:  # it blew up
            shadow.twin.restore(self._now)  # its muscles are then a decision behind, but finite
        return action

    def _improve(self, plan: Plan) -> Plan:
        worth = self._play(plan, FAR)
        if worth > FALL / 2 and self._tries:
            quicker, near = plan, self._play(plan, NEAR)
            for _ in range(self._tries):
                if (value := self._play(varied := self._vary(quicker, NUDGE), NEAR)) > near:
                    quicker, near = varied, value
            return quicker if quicker is not plan and self._play(quicker, FAR) > FALL / 2 else plan
        for turn in range(RESCUES):
            if worth > FALL / 2:
                break
            unaided = Plan(turn, 0 * plan.nudges)
            varied = unaided if turn < self._policy.actors else self._vary(plan, 2 * NUDGE)
            if (value := self._play(varied, FAR)) > worth:
                plan, worth = varied, value
        return plan

    def _vary(self, plan: Plan, deviation: float) -> Plan:
        first = self._rng.integers(self._decisions(NUDGED))
        last = first + self._rng.integers(self._decisions(LONGEST_NUDGE))
        nudges = plan.nudges.copy()
        nudges[first : last + 1] += self._rng.normal(0, deviation, nudges.shape[1])
        return plan._replace(nudges=nudges)

    def _play(self, plan: Plan, frames: int) -> float:
        """How far it gets, in metres, and what it then has in prospect. A later fall is better."""
        self._shadow.twin.restore(self._now)
        sight, window = copy(self._sight), self._window
        for step in range(self._decisions(frames)):
            if (frame := self._advance(self._act(plan, step, window))) is None:
                return FALL + step
            window = sight.push(frame)
        assert frame is not None
        value = self._values[plan.actor]
        hope = value(window, self._act(plan._replace(nudges=0 * plan.nudges), 0, window))
        return float(frame[X]) + HOPE * hope

    def _act(self, plan: Plan, step: int, window: np.ndarray) -> np.ndarray:
        proposed = self._policy.members[plan.actor].propose_each(window[None])[0]
        return np.tanh(proposed + plan.nudges[step])

    def _advance(self, action: np.ndarray) -> np.ndarray | None:
        try:
            return self._shadow.advance(self._pipeline.scale(action), self._pipeline.skip)
        except SimulatorFault:
            return None

    def _decisions(self, frames: int) -> int:
        return max(frames // self._pipeline.skip, 1)
