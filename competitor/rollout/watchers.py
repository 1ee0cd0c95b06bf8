"""What may watch a validation episode, on the farm, and report when it ends."""

import math
from typing import Any, Protocol

import numpy as np

from competitor.policy.ace import Ensemble, Member
from competitor.policy.network import Network
from envfarm.envs.arrays import picture
from envfarm.envs.display import with_advice
from envfarm.envs.simulator import Simulator, frame_rate
from envfarm.errors import summary

PICTURES_A_SECOND = 12
MOST_PICTURES = 96
MOST_PIXELS = 320  # along a picture's longer side
NEAR_BOUND, NEARLY_ALWAYS = 0.95, 0.9


class Watcher(Protocol):
    def see(self, window: np.ndarray, action: np.ndarray, reward: float, frames: int) -> None:
        """One decision: what the agent saw, what it did, and what came of it."""

    def notes(self, last_window: np.ndarray, terminated: bool, /) -> dict[str, Any]: ...


class Value:
    """What a member expects of an action, in the env's reward units."""

    def __init__(self, member: Member) -> None:
        self._member = member
        self._critic = None if member.choice else Network(member.critic)

    @staticmethod
    def suits(member: Member) -> bool:
        """Under a temperature, scores are not plain returns."""
        return not member.choice["temperature"].any() if member.choice else bool(member.critic)

    def __call__(self, window: np.ndarray, action: np.ndarray) -> float:
        if self._critic is None:
            return self._member.scores(window)[action.argmax()].item()
        seen = self._member.see(window)
        return self._critic(np.concatenate([seen, action])[None, None]).item()


class Appraisal:
    """The first critic's mean value along an episode, and the mean return that really followed."""

    def __init__(self, policy: Ensemble, discount: float) -> None:
        self._policy = policy
        self._discount = discount
        self._value = Value(policy.members[0])
        self._values: dict[int, float] = {}
        self._rewards: list[float] = []

    def see(self, window: np.ndarray, action: np.ndarray, reward: float, frames: int) -> None:
        if len(self._rewards) % 10 == 0:  # neighbours say much the same
            self._values[len(self._rewards)] = self._value(window, action)
        self._rewards.append(reward)

    def notes(self, last_window: np.ndarray, terminated: bool) -> dict[str, Any]:
        # Past a time limit there is only the critic's own word for what would have come.
        future = 0.0 if terminated else self._value(last_window, self._policy(last_window))
        returns = []
        for step, reward in reversed(list(enumerate(self._rewards))):
            future = reward + self._discount * future
            if step in self._values:
                returns.append(future)
        return {"q": np.mean([*self._values.values()]), "discounted_return": np.mean(returns)}


class Saturation:
    """The share of the actions that stay at one bound all through an episode."""

    def __init__(self) -> None:
        self._sides: Any = 0
        self._steps = 0

    def see(self, window: np.ndarray, action: np.ndarray, reward: float, frames: int) -> None:
        self._sides = self._sides + np.trunc(action / NEAR_BOUND)
        self._steps += 1

    def notes(self, last_window: np.ndarray, terminated: bool) -> dict[str, Any]:
        return {"stuck": np.mean(np.abs(self._sides) >= NEARLY_ALWAYS * self._steps)}


class Camera:
    """Small pictures of an episode's first seconds. One that cannot be drawn is no fault."""

    def __init__(self, simulator: Simulator) -> None:
        self._simulator = simulator
        self._rate = frame_rate(simulator)
        self._pictures: list[np.ndarray] = []
        self._frames = self._filmed = 0
        self._trouble = ""

    def see(self, window: np.ndarray, action: np.ndarray, reward: float, frames: int) -> None:
        self._frames += frames
        due = len(self._pictures) <= self._frames / self._rate * PICTURES_A_SECOND
        if due and len(self._pictures) < MOST_PICTURES and not self._trouble:
            try:
                drawn = picture(self._simulator.render())
            except Exception as error:
                self._trouble = with_advice(summary(error))
                return
            stride = math.ceil(max(drawn.shape[:2]) / MOST_PIXELS)
            first = self._pictures[0] if self._pictures else drawn[::stride, ::stride]
            self._pictures.append(picture(drawn, (*first.shape[:2], 3)))
            self._filmed = self._frames

    def notes(self, last_window: np.ndarray, fell: bool) -> dict[str, Any]:
        if self._trouble:
            return {"film": self._trouble}
        rate = len(self._pictures) * self._rate / self._filmed
        return {"film": self._pictures, "film_rate": rate}
