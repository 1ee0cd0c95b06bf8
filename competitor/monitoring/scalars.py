"""Turns the loop's events into points on named curves. Every one is drawn against steps."""

import time
from collections.abc import Mapping

from competitor import figures
from competitor.monitoring.events import Episode, Figures, Turn, Validation
from competitor.rollout.bout import WHOLE

EVERY_STEPS = 250
EVERY_SECONDS = 30.0  # for simulators so slow that the steps would take longer


class Scalars:
    """A listener, once it has a way to write `scalars`."""

    def __init__(self, steps: int, updates: int) -> None:
        self._last = time.monotonic(), steps, updates
        self._episodes: list[figures.Figures] = []  # since then

    def scalars(self, step: int, scalars: dict[str, float]) -> None:
        raise NotImplementedError

    def on_episode(self, episode: Episode) -> None:
        if episode.end in WHOLE:
            task = (
                {}
                if episode.task is None
                else {f"tasks/train_reward_{episode.task}": episode.reward}
            )
            self.scalars(episode.step, {"train/train_reward": episode.reward} | task)
            self._episodes.append(episode.figures)

    def on_validation(self, v: Validation) -> None:
        scalars = {"reward": v.figures.get(figures.RETURN), "score": v.score}
        scalars |= {"ACE_reward": v.ensemble} | v.figures
        by_task = {f"tasks/validate_reward_{task}": mean for task, mean in v.by_task.items()}
        if v.score is not None:
            self.scalars(v.step, _tagged("validate", scalars) | by_task)

    def on_figures(self, event: Figures) -> None:
        self.scalars(event.step, event.figures)

    def on_turn(self, turn: Turn) -> None:
        then, step_then, _ = self._last
        if turn.step - step_then >= EVERY_STEPS or time.monotonic() - then > EVERY_SECONDS:
            self._learning(turn)

    def on_save(self, turn: Turn) -> None:
        self._learning(turn)

    def _learning(self, turn: Turn) -> None:
        then, step_then, updates_then = self._last
        if turn.step > step_then:
            seconds = time.monotonic() - then
            self._last = time.monotonic(), turn.step, turn.updates
            scalars = _tagged("train", figures.means(self._episodes) | turn.figures)
            scalars["throughput/steps_per_second"] = (turn.step - step_then) / seconds
            scalars["throughput/updates_per_second"] = (turn.updates - updates_then) / seconds
            self._episodes = []
            self.scalars(turn.step, scalars)


def _tagged(part: str, values: Mapping[str, float | None]) -> dict[str, float]:
    """An env's own figures may be many, so they get a section of their own."""
    return {
        f"{part}{'_figures' * name.startswith(figures.KINDS)}/{name}": value
        for name, value in values.items()
        if value is not None and name != figures.RETURN
    }
