"""One team's pass through a contest's episodes, on a simulator of its own."""

import statistics
import threading
import time
from typing import Any

from competitor.policy.task import Task
from competitor.rollout.bout import Bout, Episode
from envfarm.client.lease import LeasedEnv
from submissions.playing.actions import clipped
from submissions.playing.venue import begin, checked
from submissions.protocols.values import plain
from submissions.rules import Clip


class Refusal(Exception):
    """What to tell the client, with its HTTP status."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Attempt:
    """Hold `lock` for each call."""

    def __init__(
        self, team: str, env: LeasedEnv, task: Task, seeds: range, clip: Clip | None
    ) -> None:
        self.team = team
        self.env = env
        self.lock = threading.Lock()
        self.heard = time.monotonic()
        self.end: str | None = None  # how it ended, once it has
        self.episodes: list[Episode] = []
        self._task, self._seeds, self._clip = task, seeds, clip
        self._bout: Bout | None = None

    @property
    def complete(self) -> bool:
        return len(self.episodes) == len(self._seeds)

    def reset(self) -> Any:
        """The next episode's first observation, or None after the last."""
        if self.complete:
            return None
        if self._bout is None:
            self._bout = begin(self.env, self._task, self._seeds[len(self.episodes)])
        elif self._bout.length:  # or a team could leave an episode that goes badly
            raise Refusal(409, "The episode is not over. Step until `done`, then reset.")
        return plain(self._bout.observation)

    def step(self, action: Any) -> dict[str, Any]:
        if (bout := self._bout) is None:
            raise Refusal(409, "No episode is in progress. Reset before you step.")
        try:
            action = clipped(action, self.env.action_space, self._clip)
        except ValueError as error:
            raise Refusal(400, str(error)) from None
        bout.step(action)
        if done := bool(checked(bout).end):
            self.episodes.append(bout.so_far)
            self._bout = None
        observation, info = plain(bout.observation), plain(bout.info)
        return {"observation": observation, "reward": bout.real_reward, "done": done, "info": info}

    def result(self) -> dict[str, Any]:
        returns = [episode.reward for episode in self.episodes]
        return {
            "score": statistics.fmean(returns) if self.complete else None,
            "returns": returns,
            "lengths": [episode.length for episode in self.episodes],
            "falls": sum(episode.fell for episode in self.episodes),
        }
