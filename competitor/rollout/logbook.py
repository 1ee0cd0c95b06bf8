"""Notes every decision of an episode, for `evaluate --record`."""

import math
import statistics
from collections.abc import Sequence
from typing import Any

import numpy as np

from competitor.policy.ace import Ensemble
from competitor.policy.pipeline import Pipeline
from competitor.rollout.bout import Bout
from competitor.rollout.messages import Chunk
from competitor.rollout.shaping import Shaped
from competitor.rollout.tally import Tally
from competitor.rollout.watchers import Value
from envfarm.envs.actions import numbers_of


class Logbook:
    """Its pages go with each chunk, so that no message has to hold a whole episode."""

    def __init__(
        self, bout: Bout, pipeline: Pipeline, policy: Ensemble, tally: Tally, shaped: Shaped | None
    ) -> None:
        self._bout, self._pipeline, self._tally, self._shaped = bout, pipeline, tally, shaped
        self._values = [Value(member) for member in policy.members if Value.suits(member)]
        self._terms: dict[str, float] = {}
        self._rows: list[dict[str, Any]] = []
        self._observations = [self._observation()]

    def _observation(self) -> np.ndarray:
        frame = self._bout.frame
        if self._pipeline.pixels and np.array_equal(frame, small := frame.astype(np.uint8)):
            return small
        return frame

    def see(self, window: np.ndarray, action: np.ndarray, reward: float, frames: int) -> None:
        row = {
            "decisions": action,
            "actions": numbers_of(self._pipeline.scale(action)),
            "rewards": self._bout.real_reward,
            "env_rewards": reward,
            "frames": frames,
            **self._tally.latest(),
        }
        if self._values:
            row["q"] = statistics.fmean(value(window, action) for value in self._values)
        before, self._terms = self._terms, self._shaped.figures() if self._shaped else {}
        self._rows.append(row | {n: total - before.get(n, 0) for n, total in self._terms.items()})
        self._observations.append(self._observation())

    def notes(self, last_window: np.ndarray, terminated: bool) -> dict[str, Any]:
        return {}

    def page(self) -> dict[str, np.ndarray]:
        """What has happened since the last."""
        rows, observations, self._rows, self._observations = self._rows, self._observations, [], []
        names = dict.fromkeys(name for row in rows for name in row)
        columns = {name: np.array([row.get(name, math.nan) for row in rows]) for name in names}
        return columns | {"observations": np.array(observations)}


def bind(chunks: Sequence[Chunk]) -> dict[str, np.ndarray]:
    """A whole episode's arrays. An info key is NaN until it first appears."""
    pages = [chunk.notes.pop("log") for chunk in chunks]
    pages = [page for page in pages if "rewards" in page]
    return {
        name: np.concatenate([p.get(name, np.full(len(p["rewards"]), np.nan)) for p in pages])
        for name in dict.fromkeys(name for page in pages for name in page)
    }
