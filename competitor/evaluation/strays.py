"""Which features left their usual range as an episode came to its end."""

from typing import Any, NamedTuple

import numpy as np

from competitor.rollout.bout import FELL
from competitor.runs.recording import Recording

TAIL_SECONDS = 1.0
USUAL = 0.5, 99.5  # percentiles
MARGIN = 0.1  # of the usual range, beyond it
MOST_EPISODES, MOST_ROWS = 50, 2000  # that the usual range is taken from, and of each


class Stray(NamedTuple):
    name: str
    left: int  # the observation from which it was outside
    furthest: float
    usual: tuple[float, float]
    course: np.ndarray  # at each observation: 0 and 1 are the ends of its usual range


class Ranges:
    """What is usual is all that was recorded, but for the last second before a fall."""

    def __init__(self, recording: Recording) -> None:
        self._recording, pipeline = recording, recording.pipeline
        self._names = pipeline.features.names if pipeline.features else recording.observation_names
        self._tail = max(round(TAIL_SECONDS * recording.frame_rate / pipeline.skip), 3)
        self._calm = {}
        for episode in recording.episodes[:MOST_EPISODES] if self._names else ():
            seen = self._features(episode)
            self._calm[episode["seed"]] = _thinned(
                seen[: self._start(seen)] if episode["end"] == FELL else seen
            )

    def strays(self, episode: dict[str, Any]) -> list[Stray]:
        """The furthest first."""
        if not self._names:
            return []
        seen = self._features(episode)
        start = self._start(seen)
        calm = self._calm | {episode["seed"]: _thinned(seen[:start])}
        lows, highs = np.percentile(np.concatenate(list(calm.values())), USUAL, axis=0)
        courses = (seen - lows) / np.maximum(highs - lows, 1e-6 * (1 + np.abs(lows)))
        beyond = np.abs(courses - 0.5) - 0.5
        outside = beyond > MARGIN
        outside &= np.abs(seen - lows) > 1e-5 * (1 + np.abs(lows))  # or else it is only rounding
        found = []
        for i in np.argsort(-beyond[start:].max(0)):
            if outside[start:, i].any():
                left = start + int(outside[start:, i].argmax())
                furthest = float(seen[start + beyond[start:, i].argmax(), i])
                found.append(
                    Stray(self._names[i], left, furthest, (lows[i], highs[i]), courses[:, i])
                )
        return found

    def _start(self, seen: np.ndarray) -> int:
        return len(seen) - min(self._tail, len(seen) // 2)

    def _features(self, episode: dict[str, Any]) -> np.ndarray:
        sight = self._recording.pipeline.sight()
        observations = self._recording.arrays(episode)["observations"].astype(np.float32)
        return np.array([sight.push(observation)[-1] for observation in observations])


def _thinned(rows: np.ndarray) -> np.ndarray:
    return rows[:: -(-len(rows) // MOST_ROWS)]
