"""A run's curves, for TensorBoard. Every one is drawn against steps."""

import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto.event_pb2 import Event, SessionLog
from tensorboardX.proto.summary_pb2 import Summary

from competitor.errors import CompetitorError
from competitor.monitoring.events import Episode, Figures, Turn, Validation
from competitor.rollout.bout import WHOLE

EVERY_STEPS = 250
EVERY_SECONDS = 30.0  # for simulators so slow that the steps would take longer
FLUSH_SECONDS = 10.0


class Curves:
    """Writes on the caller's thread. `SummaryWriter`'s own would die of a full disk, unseen."""

    def __init__(
        self, folder: Path, steps: int, updates: int, say: Callable[[int, str], None]
    ) -> None:
        folder.mkdir(exist_ok=True)
        # TensorBoard reads files in the order of their names, which hold only whole seconds.
        self._writer = EventsWriter(str(folder.absolute() / "events"), f".{time.time_ns()}")
        self._flushed = time.monotonic()
        # It then drops what an earlier process logged after the checkpoint that we start from.
        self._write(steps + 1, session_log=SessionLog(status=SessionLog.START))
        self._last = time.monotonic(), steps, updates
        self._say: Callable[[int, str], None] | None = say  # until a film has failed

    def on_episode(self, episode: Episode) -> None:
        if episode.end in WHOLE:
            task = (
                {}
                if episode.task is None
                else {f"tasks/train_reward_{episode.task}": episode.reward}
            )
            self.scalars(episode.step, {"train/train_reward": episode.reward} | task)

    def on_validation(self, v: Validation) -> None:
        scalars = {"reward": v.score, "ACE_reward": v.ensemble} | v.figures
        self.scalars(v.step, {f"validate/{name}": value for name, value in scalars.items()})
        self.scalars(v.step, {f"tasks/validate_reward_{t}": mean for t, mean in v.by_task.items()})
        try:
            if v.film and isinstance(v.film["film"], str):
                raise CompetitorError(v.film["film"])
            if v.film:
                self._film(v.step, v.film["film"], v.film["film_rate"])
        except (CompetitorError, OSError, RuntimeError) as error:
            if self._say:
                self._say(v.step, f"the validation could not be filmed. {error}")
            self._say = None

    def on_figures(self, event: Figures) -> None:
        self.scalars(event.step, event.figures)

    def on_turn(self, turn: Turn) -> None:
        then, step_then, _ = self._last
        if turn.step - step_then >= EVERY_STEPS or time.monotonic() - then > EVERY_SECONDS:
            self._learning(turn)
        if time.monotonic() - self._flushed > FLUSH_SECONDS:
            self._flush()

    def on_save(self, turn: Turn) -> None:
        self._learning(turn)
        self._flush()

    def _learning(self, turn: Turn) -> None:
        then, step_then, updates_then = self._last
        if turn.step > step_then:
            seconds = time.monotonic() - then
            self._last = time.monotonic(), turn.step, turn.updates
            scalars = {f"train/{name}": value for name, value in turn.figures.items()}
            scalars["throughput/steps_per_second"] = (turn.step - step_then) / seconds
            scalars["throughput/updates_per_second"] = (turn.updates - updates_then) / seconds
            self.scalars(turn.step, scalars)

    def scalars(self, step: int, scalars: dict[str, Any]) -> None:
        known = [Summary.Value(tag=t, simple_value=v) for t, v in scalars.items() if v is not None]
        self._write(step, summary=Summary(value=known))

    def _film(self, step: int, pictures: list[np.ndarray], rate: float) -> None:
        """As a GIF among the images, which is how TensorBoard shows films."""
        from competitor.video import Video  # ffmpeg, which other runs do without

        with tempfile.TemporaryDirectory() as folder:
            with Video(gif := Path(folder, "film.gif")) as video:
                for picture in pictures:
                    video.frame(picture.view, rate)
            height, width, colours = pictures[0].shape
            image = Summary.Image(
                height=height,
                width=width,
                colorspace=colours,
                encoded_image_string=gif.read_bytes(),
            )
        self._write(step, summary=Summary(value=[Summary.Value(tag="validate/film", image=image)]))

    def _write(self, step: int, **content: Any) -> None:
        self._writer.write_event(Event(wall_time=time.time(), step=step, **content))

    def _flush(self) -> None:
        self._writer.flush()
        self._flushed = time.monotonic()

    def on_close(self, turn: Turn | None) -> None:
        with suppress(OSError):  # a save has flushed it, or has failed and will say why
            self._writer.close()
